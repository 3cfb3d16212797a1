"""Rates with their intervals, as a picture. It imports Matplotlib."""

import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from agentsim.log.values import shorten
from agentsim.views.picture import AMBER, BLUE, Picture, add_legend, canvas


def rates(summary: pd.DataFrame) -> Picture:
    figure, axes = canvas(6.5, 1.1 + 0.45 * len(summary))
    places = range(len(summary))
    axes.hlines(places, summary["low"], summary["high"], color=BLUE, linewidth=5, alpha=0.55)
    axes.plot(summary["rate"], places, "o", color=BLUE, clip_on=False)
    labels = [
        f"{shorten(str(name), 30)}\n{row['successes']:.0f} of {row['runs']:.0f}"
        for name, row in summary.iterrows()
    ]
    axes.set_yticks(places, labels, parse_math=False)
    axes.set(xlim=(0, 1), ylim=(len(summary) - 0.4, -0.6), xlabel="Success, with its 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.3)
    return figure


def by_step(table: pd.DataFrame, cause: int | None) -> Picture:
    figure, axes = canvas(6.5, 2.6)
    axes.vlines(table["step"], table["low"], table["high"], color=BLUE, linewidth=4, alpha=0.55)
    axes.plot(table["step"], table["rate"], "o", color=BLUE, clip_on=False)
    if cause is not None:
        axes.axvline(cause + 0.5, color=AMBER, linestyle="--", label=f"after step {cause}")
        add_legend(figure)
    axes.set(ylim=(0, 1), xlabel="Forked before step", ylabel="Success")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
