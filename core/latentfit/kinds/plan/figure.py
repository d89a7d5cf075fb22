"""Power against the number of people."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from latentfit.analysis.power import WANTED
from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, PALETTE
from latentfit.drawing.lettering import plain

MARKERS = "os^Dv<>PX*hp"


def power_curves(power: pd.DataFrame) -> Figure:
    looks: dict[str, dict[str, Any]] = {
        design: {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.4}
        for design, colour, marker in zip(power["design"].unique(), cycle(PALETTE), cycle(MARKERS))
    }
    legend: dict[str, Artist] = {
        plain(design, 60): canvas.line_key(look["color"], marker=look["marker"], markersize=4)
        for design, look in looks.items()
    }
    legend["perfect measurement"] = canvas.line_key(GREY, linestyle="--", linewidth=1.2)
    by_question = list(power.groupby("question", sort=False))
    figure, made = canvas.panels(
        "Power against the number of people",
        len(by_question),
        columns=2,
        height=3.0 if len(by_question) == 1 else 2.1,
        legend=legend,
    )
    for axes, (question, rows) in zip(made, by_question, strict=False):
        axes.axhline(WANTED, color=GREY, linestyle=":", linewidth=0.9)
        exact = rows.groupby("participants")["power_if_exact"].mean()
        alone: dict[str, Any] = {"marker": "_", "markersize": 14} if len(exact) == 1 else {}
        axes.plot(exact.index, exact, color=GREY, linestyle="--", linewidth=1.2, **alone)
        for design, own in rows.groupby("design", sort=False):
            look, sizes = looks[str(design)], own["participants"]
            band = axes.vlines if alone else axes.fill_between
            shade: dict[str, Any] = {"alpha": 0.5} if alone else {"alpha": 0.16, "linewidth": 0}
            band(sizes, own["lower"], own["upper"], color=look["color"], **shade)
            axes.plot(sizes, own["power"], clip_on=False, **look)
        axes.set_xscale("log")
        axes.set_xticks(ticks := _spaced(list(exact.index), 12 if len(made) == 1 else 7))
        axes.set_xticklabels([f"{size:,}" for size in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_ylim(0, 1.02)
        axes.set_yticks([0, 0.2, 0.4, 0.6, 0.8, 1])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        title = plain(str(question), 100 if len(made) == 1 else 52)
        canvas.label(axes, title, x="Participants", y="Studies that find it")
    return figure


def _spaced(sizes: list[int], room: int) -> list[int]:
    """Those whose labels do not touch on a logarithmic axis."""
    least, kept = (sizes[-1] / sizes[0]) ** (1 / (2 * room)), sizes[:1]
    for size in sizes[1:]:
        if size >= least * kept[-1]:
            kept.append(size)
    return kept
