"""A study's figures: which model, the effects, how robust they are, and what can be recovered."""

import json
from collections.abc import Mapping
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentfit.analysis.hypotheses import read_hypothesis, side
from latentfit.drawing import canvas
from latentfit.drawing.colours import DARK, INK, PALE, PALETTE
from latentfit.drawing.lettering import plain, width_of
from latentfit.kinds.study.prose import Prose
from latentfit.kinds.study.robustness import analyses_of
from latentfit.wording import capitalised

ROW_HEIGHT = 0.22


def models(prose: Prose, colours: Mapping[str, str]) -> Figure:
    table, evidence = prose.tables["models"], prose.tables["evidence_by_participant"]
    names = [plain(prose.name_of(title), 28) for title in table["model"]]
    figure, (shares, people) = canvas.panels(
        "Which model describes people best",
        2,
        columns=2,
        height=max(0.9, 1.2 * ROW_HEIGHT * len(names)),
        left=0.25 + width_of(names),
        between=0.35,
    )
    wide = evidence.pivot(index="participant", columns="model", values="log_evidence")
    behind = wide.sub(wide.max(axis=1), axis=0)
    for row, title in enumerate(table["model"]):
        shares.barh(row, table["expected_frequency"].iloc[row], 0.65, color=colours[title])
        canvas.dots(people, behind[title], row + canvas.spread(len(behind)), colours[title])
    for axes, ticks in ((shares, names), (people, [""] * len(names))):
        canvas.name_ticks(axes.yaxis, ticks)
        axes.set_ylim(len(names) - 0.5, -0.5)
    shares.set_xlim(0, 1)
    canvas.label(shares, "In the population", "Estimated share who follow it")
    canvas.label(people, "Each participant", "Log evidence, against their best model")
    return figure


def effects(prose: Prose, colours: Mapping[str, str]) -> Figure:
    views = list(prose.tables["cells"].groupby("hypothesis", sort=False))
    words = prose.tables["hypotheses"].groupby("hypothesis")["quantity_words"].first()
    figure, panels = canvas.panels(
        "The effects", len(views), columns=2, height=2.1, left=0.85, above=0.5, below=0.6
    )
    for axes, (hypothesis, cells) in zip(panels, views, strict=False):
        across = _draw_cells(axes, cells)
        if not across:  # The value itself is set against 0.
            axes.axhline(0, color=INK, linewidth=0.8)
        title = plain(words[hypothesis].removeprefix("the "), 120)
        canvas.label(axes, fill(capitalised(title), 48), across, "Typical participant")
    return figure


def _draw_cells(axes: Axes, cells: pd.DataFrame) -> str:
    """The term's last column runs across, and its others tell the lines apart."""
    levels = pd.DataFrame([json.loads(text) for text in cells["levels"]], index=cells.index)
    levels = levels.map(lambda x: plain(x, 16) if isinstance(x, str) else f"{x:.3g}")
    *apart, across = levels.columns if len(levels.columns) else [""]
    levels = levels.reindex(columns=[*apart, across], fill_value="")
    places = {level: place for place, level in enumerate(levels[across].unique())}
    lines = list(
        cells.groupby(levels[apart].agg(", ".join, axis=1) if apart else lambda _: "", sort=False)
    )
    keys: dict[str, Artist] = {}
    for number, (name, rows) in enumerate(lines):
        colour = PALETTE[number % len(PALETTE)] if apart else DARK
        x = levels.loc[rows.index, across].map(places) + (number - (len(lines) - 1) / 2) * 0.08
        axes.vlines(x, rows["lower"], rows["upper"], color=colour)
        axes.plot(x, rows["mean"], "o-" if apart else "o", color=colour, markersize=5)
        keys[str(name)] = canvas.marker_key(colour)
    canvas.name_ticks(axes.xaxis, list(places))
    axes.set_xlim(-0.5, len(places) - 0.5 + 0.25 * len(places) * bool(apart))
    if apart:
        canvas.key_inside(axes, keys, plain(", ".join(apart), 24))
    return plain(across)


def robustness(prose: Prose, colours: Mapping[str, str]) -> Figure:
    table = prose.tables["robustness"]
    leading = prose.leading_answers(canvas.MOST_PANELS // 8)
    views = [analyses_of(row, table) for row in leading]
    legend: dict[str, Artist] = {
        "Excludes 0": canvas.marker_key(DARK),
        "Includes 0": canvas.marker_key(DARK, markerfacecolor="white"),
    }
    figure, panels = canvas.panels(
        "Does the answer depend on the analysis?",
        len(views),
        height=ROW_HEIGHT * max(map(len, views)),
        left=0.3 + width_of(plain(name, 36) for name in table["alternative"]),
        above=0.36,
        below=0.62,
        legend=legend,
    )
    for axes, row, rows in zip(panels, leading, views, strict=True):
        y = np.arange(len(rows))
        axes.axvspan(row["lower"], row["upper"], color=PALE, alpha=0.3, linewidth=0)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.hlines(y, rows["lower"], rows["upper"], color=DARK)
        faces = np.where(side(rows) != 0, DARK, "white").tolist()
        axes.scatter(rows["mean"], y, 28, faces, edgecolors=DARK, zorder=3)
        canvas.name_ticks(axes.yaxis, [plain(name, 36) for name in rows["alternative"]])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        name = _fitting(row["quantity_words"], read_hypothesis(row["hypothesis"]).quantity, 68)
        title = f"{row['verdict'].capitalize()}: {name}"
        across = row["contrast_words"].removeprefix("the ")
        canvas.label(axes, plain(title, 80), fill(plain(capitalised(across), 170), 90))
    return figure


def recovery(prose: Prose, colours: Mapping[str, str]) -> Figure:
    points, colour = prose.tables["simulated_and_recovered"], colours[prose.main["model"]]
    shown = [row for row in prose.rows("parameter_recovery") if row["of_learner"] or row["tested"]]
    figure, panels = canvas.panels(
        "Can this design recover the parameters?",
        len(shown),
        columns=4,
        height=1.25,
        between=0.65,
        above=0.62,
    )
    for axes, row in zip(panels, shown, strict=False):
        own = points[points["parameter"] == row["parameter"]]
        canvas.true_and_recovered(axes, own, colour)
        words = capitalised(row["parameter_words"].removeprefix("the "))
        title = plain(_fitting(words, row["parameter"], 48), 48)
        agreement: str = "" if pd.isna(row["pearson"]) else f" (r = {row['pearson']:.2f})"
        canvas.label(axes, fill(title + agreement, 24), "True", "Recovered")
    return figure


def _fitting(words: str, name: str, most: int) -> str:
    """A name says more than words that have lost their middle."""
    return words if len(words) <= most else name
