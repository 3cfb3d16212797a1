"""A picture of a run. It imports Matplotlib, so import it only when one is asked for."""

import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from agentsim.log.events import Event
from agentsim.log.values import shorten
from agentsim.repeats.findings import findings
from agentsim.repeats.rules import Finding
from agentsim.views.lanes import Bar, Swimlane, lay_out

# A saved image cannot know its reader's theme. So a picture has no background, its lines and text
# are midway between white and black in contrast, and its fills are translucent.
INK, BLUE, AMBER = "#797979", "#2577e8", "#b06a00"
_RED, _PURPLE, _TEAL = "#de383e", "#9556ec", "#0c8690"
_STYLES: dict[str, dict[str, Any]] = {
    "message": {"facecolor": INK, "edgecolor": INK},
    "reply": {"facecolor": (INK, 0.25), "edgecolor": INK},
    "handoff": {"facecolor": (_TEAL, 0.3), "edgecolor": _TEAL, "hatch": "||||"},
    "call": {"facecolor": (BLUE, 0.75), "edgecolor": BLUE},
    "error": {"facecolor": (_RED, 0.25), "edgecolor": _RED},
    "blocked": {"facecolor": (AMBER, 0.15), "edgecolor": AMBER, "hatch": "//////"},
    "no output": {"facecolor": "none", "edgecolor": BLUE, "linestyle": "--"},
}
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_TALLEST_LANE = 4
_MOST_LOOPS_NAMED = 30


class Picture(Figure):
    """A figure that shows as an image in a notebook, and is saved with it, without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110, transparent=True, facecolor="none")
        return image.getvalue()


def canvas(width: float, height: float) -> tuple[Picture, Axes]:
    """Return an empty chart that reads on a light or a dark page, whatever pyplot's style is."""
    figure = Picture(figsize=(width, height), layout="constrained", facecolor="none")
    axes = figure.add_subplot(facecolor="none")
    axes.tick_params(colors=INK, grid_color=INK)
    axes.spines[:].set_color(INK)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in axes.xaxis, axes.yaxis:
        axis.label.set_color(INK)
    return figure, axes


def add_legend(figure: Picture) -> None:
    figure.legend(loc="outside upper center", ncols=10, frameon=False, fontsize=9, labelcolor=INK)


class _Box(NamedTuple):
    bar: Bar
    left: float
    right: float
    top: float
    bottom: float


def picture(events: Sequence[Event], by: str = "order") -> Picture:
    lanes = lay_out(events, by)
    heights = [min(0.4 + 0.6 * lane.rows, _TALLEST_LANE) for lane in lanes]
    figure, axes = canvas(10, 1.3 + 0.27 * max(sum(heights), 1))
    length = max((bar.end for lane in lanes for bar in lane.bars), default=0) or 1
    # Even an instant gets a width that can be seen.
    margin = max(0.35 if by == "order" else 0, length / 700)
    boxes = _draw_lanes(axes, lanes, heights, margin)
    _draw_bars(axes, boxes)
    _draw_loops(axes, findings(events), boxes)
    axes.set_xlim(-2 * margin, length + 2 * margin)
    axes.set_ylim(max(sum(heights), 1), -0.7)
    axes.set_xlabel("row of the timeline" if by == "order" else "seconds")
    axes.xaxis.set_major_locator(MaxNLocator(integer=by == "order"))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if boxes:
        add_legend(figure)
    return figure


def _draw_lanes(
    axes: Axes, lanes: list[Swimlane], heights: list[float], margin: float
) -> list[_Box]:
    boxes, middles, labels, top = [], [], [], 0.0
    agent = None
    for index, (lane, height) in enumerate(zip(lanes, heights, strict=True)):
        is_new_agent, agent = agent != (lane.depth, lane.agent), (lane.depth, lane.agent)
        if index % 2 == 0:
            axes.axhspan(top, top + height, color=INK, alpha=0.09, linewidth=0)
        if is_new_agent:
            axes.axhline(top, color=INK, linewidth=0.5)
        row = (height - 0.3) / lane.rows
        for bar in lane.bars:
            above = top + 0.15 + bar.row * row
            sides = bar.start - margin, bar.end + margin
            boxes.append(_Box(bar, *sides, above + row * 0.06, above + row * 0.94))
        names = ["↳ " * min(lane.depth, 4) + lane.agent] if is_new_agent else []
        labels.append(_drawable(": ".join(names if lane.tool is None else [*names, lane.tool])))
        middles.append(top + height / 2)
        top += height
    axes.set_yticks(middles, labels, fontsize=10, **_PLAIN_TEXT)
    for label, lane in zip(axes.get_yticklabels(), lanes, strict=True):
        label.set_fontweight("bold" if lane.tool is None else "normal")
    return boxes


def _draw_bars(axes: Axes, boxes: list[_Box]) -> None:
    by_style = defaultdict(list)
    for box in boxes:
        by_style[box.bar.style].append(_corners(box))
    for style, look in _STYLES.items():
        if style in by_style:
            axes.add_collection(PolyCollection(by_style[style], label=style, linewidth=0.8, **look))
    # Signs as well as colours, and of a size that does not shrink in a long run.
    mocked = [box for box in boxes if box.bar.is_mocked]
    _mark(axes, mocked, marker="D", facecolor="#e6d8fc", edgecolor=_PURPLE, s=48, label="mocked")
    errors = [box for box in boxes if box.bar.style == "error"]
    _mark(axes, errors, marker="x", color=_RED, s=26)


def _mark(axes: Axes, boxes: list[_Box], **look: Any) -> None:
    if boxes:
        across = [(box.left + box.right) / 2 for box in boxes]
        axes.scatter(across, [(box.top + box.bottom) / 2 for box in boxes], zorder=4, **look)


def _draw_loops(axes: Axes, loops: list[Finding], boxes: list[_Box]) -> None:
    by_step = {box.bar.step: box for box in boxes}
    groups = [[by_step[step] for step in loop.steps if step in by_step] for loop in loops]
    spans = sorted(
        (min(box.left for box in group), max(box.right for box in group), loop.rule)
        for loop, group in zip(loops, groups, strict=True)
        if group
    )
    if not spans:
        return
    outlines = [_corners(box) for group in groups for box in group]
    axes.add_collection(
        PolyCollection(outlines, facecolor="none", edgecolor=AMBER, lw=1.6, label="in a loop")
    )
    # Loops that overlap share one band and one caption.
    bands: list[tuple[float, float, dict[str, None]]] = []
    for left, right, rule in spans:
        rules = {rule: None}
        if bands and left <= bands[-1][1]:
            left, end, earlier = bands.pop()
            right, rules = max(right, end), earlier | rules
        bands.append((left, right, rules))
    for left, right, rules in bands[:_MOST_LOOPS_NAMED]:
        axes.axvspan(left, right, color="#f0a000", alpha=0.1, linewidth=0, zorder=0)
        caption = _drawable("↻ " + ", ".join(rules))
        axes.text(
            (left + right) / 2, -0.2, caption, color=AMBER, fontsize=9, ha="center", **_PLAIN_TEXT
        )


def _corners(box: _Box) -> list[tuple[float, float]]:
    _, left, right, top, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _drawable(text: str) -> str:
    """Return `text` on a short line, with an escape for each character that the font lacks."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    spelt = (c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in shorten(text, 40))
    return shorten("".join(spelt), 40)
