"""Every picture reads on a light page and on a dark one."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import colors, image, style
from matplotlib.text import Text

from agentsim import Simulator
from agentsim.demos import support_agent
from agentsim.views.rates import by_step, rates

PAGES = ["#ffffff", "#111111"]  # JupyterLab's
COUNTS = pd.DataFrame(
    {"step": [1], "runs": [4], "successes": [2], "rate": [0.5], "low": [0.2], "high": [0.8]}
)


def lanes():
    with Simulator(support_agent()) as sim:
        sim.mocks["track_parcel"] = TimeoutError()
        sim.run("Where is my order A17?")
    return sim.plot()


each_picture = pytest.mark.parametrize(
    "draw",
    [lanes, lambda: rates(COUNTS), lambda: by_step(COUNTS, 1)],
    ids=["lanes", "rates", "steps"],
)


def contrast(*pair):
    """The ratio as WCAG defines it. Against both pages at once, 4.35 is the most there is."""
    rgb = np.array([colors.to_rgb(colour) for colour in pair])
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    darker, lighter = sorted(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return lighter / darker


@each_picture
def test_the_page_shows_through_and_all_text_stands_out_from_it(draw):
    figure, saved = draw(), io.BytesIO()
    figure.savefig(saved, format="png")  # As Jupyter shows a figure once pyplot is in use.

    for png in saved.getvalue(), figure._repr_png_():
        opacity = image.imread(io.BytesIO(png))[..., 3]
        assert opacity[0, 0] == 0
        assert (opacity > 0.5).mean() < 0.15
    inks = [text.get_color() for text in figure.findobj(Text) if text.get_text()]
    assert min(contrast(ink, page) for ink in inks for page in PAGES) > 4.2


@each_picture
def test_a_dark_style_of_pyplot_changes_nothing(draw):
    with style.context(["dark_background", {"savefig.facecolor": "black"}]):
        dark = draw()._repr_png_()
    assert dark == draw()._repr_png_()
