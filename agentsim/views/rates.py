"""Rates with their intervals, as a picture. It imports Matplotlib."""

import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from agentsim.log.values import shorten
from agentsim.views.picture import Picture, on_white


@on_white()
def rates(summary: pd.DataFrame) -> Picture:
    figure = Picture(figsize=(6.5, 1.1 + 0.45 * len(summary)), layout="constrained")
    axes, places = figure.subplots(), range(len(summary))
    axes.hlines(places, summary["low"], summary["high"], color="#4c8fe8", linewidth=5, alpha=0.45)
    axes.plot(summary["rate"], places, "o", color="#1f5fbf", clip_on=False)
    labels = [
        f"{shorten(str(name), 30)}\n{row['successes']:.0f} of {row['runs']:.0f}"
        for name, row in summary.iterrows()
    ]
    axes.set_yticks(places, labels, parse_math=False)
    axes.set(xlim=(0, 1), ylim=(len(summary) - 0.4, -0.6), xlabel="Success, with its 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


@on_white()
def by_step(table: pd.DataFrame, cause: int | None) -> Picture:
    figure = Picture(figsize=(6.5, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.vlines(table["step"], table["low"], table["high"], color="#4c8fe8", linewidth=4, alpha=0.4)
    axes.plot(table["step"], table["rate"], "o", color="#1f5fbf", clip_on=False)
    if cause is not None:
        axes.axvline(cause + 0.5, color="#b86e00", linestyle="--", label=f"after step {cause}")
        axes.legend(loc="upper right", frameon=False)
    axes.set(ylim=(0, 1), xlabel="Forked before step", ylabel="Success")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure
