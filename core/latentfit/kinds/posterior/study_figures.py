"""Figures of everyone's evidence, intervals and predictive checks."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, INK, PALE, WASH
from latentfit.drawing.contrasts import MOST_NAMED
from latentfit.drawing.lettering import plain, width_of
from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.jobs.evidence.replay import IMPLIED_RATES
from latentfit.jobs.evidence.sampling import UNINFORMED, UNSETTLED
from latentfit.jobs.evidence.verdicts import ODDS, UNDECIDED, flagged
from latentfit.wording import capitalised, series_names, with_minus_signs

if TYPE_CHECKING:
    from latentfit.kinds.posterior.kind import PosteriorSection

# Beyond this, an axis of log odds turns logarithmic, so that one clear case cannot hide the rest.
LINEAR_UP_TO = 3
ODDS_TICKS = [1, 3, 10, 30, 100, 300, 1000, 3000, 10_000]


def bayes_factors(section: "PosteriorSection") -> Figure:
    """The first model against each other one, by session and cue."""
    table, colours = section.tables["bayes_factors"], section.whole.colours
    table = table[table["against"] == table["against"].iloc[0]]
    views = list(table.groupby(["model", "against", "session", "cue"], sort=False))
    most = max(len(rows) for _, rows in views)
    names = [plain(name, 16) for name in table["participant"]] if most <= MOST_NAMED else []
    titles = dict.fromkeys([table["against"].iloc[0], *table["model"]])
    keys = {f"Favours {plain(title, 20)}": canvas.marker_key(colours[title]) for title in titles}
    undecided = {"Undecided": canvas.marker_key(GREY), "Odds under 3 to 1": Patch(color=WASH)}
    figure, panels = canvas.panels(
        "Evidence beside BIC",
        2 * len(views),
        columns=2,
        height=min(3.6, 0.25 + 0.14 * most),
        left=0.45 + width_of(names),
        between=0.3,
        legend={**keys, **undecided, **_unsettled_key(table)},
    )
    for left, right, (key, rows) in zip(panels[::2], panels[1::2], views, strict=False):
        model, against, session, cue = map(str, key)
        rows = rows.sort_values("log_bayes_factor", kind="stable")
        ranks, odds = np.arange(len(rows)), rows["log_bayes_factor"].to_numpy()
        error, halves = 2 * rows["log_bayes_factor_se"], rows["bic_difference"].to_numpy(float) / 2
        left.axvspan(-math.log(ODDS), math.log(ODDS), color=WASH, linewidth=0)
        left.hlines(ranks, odds - error, odds + error, INK, linewidth=0.8)
        for verdict, colour in ((UNDECIDED, GREY), *((t, colours[t]) for t in (model, against))):
            own = (rows["verdict"] == verdict).to_numpy()
            _marks(left, odds[own], ranks[own], rows[own], colour, len(rows))
        for side, title in ((halves > 0, model), (halves < 0, against)):
            canvas.dots(right, halves[side], ranks[side], colours[title], len(rows), alpha=1)
        reach = 1.4 * np.nanmax(np.abs([*(odds - error), *(odds + error), *halves, LINEAR_UP_TO]))
        for axes in (left, right):
            _odds_axis(axes, reach, len(rows))
        if names:
            canvas.name_ticks(left.yaxis, [plain(name, 16) for name in rows["participant"]])
        pair = f"← {plain(against, 16)}     {plain(model, 16)} →"
        heading = canvas.heading(*series_names(session, cue), most=44)
        people = "Participant" if names else "Participants, in order"
        canvas.label(left, heading, f"Log Bayes factor ({section.subject})\n{pair}", people)
        response = rows["bic_response"].iloc[0]
        canvas.label(right, "", f"Half the BIC difference ({response} response)\n{pair}")
    return figure


def _odds_axis(axes: Axes, reach: float, count: int) -> None:
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    axes.set_xscale("symlog", linthresh=LINEAR_UP_TO, linscale=0.8)
    steps = [tick for tick in ODDS_TICKS if tick <= reach]
    steps = steps if len(steps) <= 5 else steps[1::2]
    ticks = [*(-tick for tick in reversed(steps)), 0, *steps]
    axes.set_xticks(ticks, [with_minus_signs(f"{tick:g}") for tick in ticks])
    axes.set_xticks([], minor=True)
    margin = max(0.7, count / 50)
    axes.set(xlim=(-reach, reach), ylim=(-margin, count - 1 + margin), yticks=[])
    if count <= MOST_NAMED:
        axes.hlines(range(count), -reach, reach, PALE, linewidth=0.3, zorder=1)


def intervals(section: "PosteriorSection") -> Figure:
    """A panel for each model and parameter. Sessions and cues stand side by side in it."""
    table, colours = section.tables["posterior"], section.whole.colours
    table = table[~table["parameter"].isin(IMPLIED_RATES[1:])]
    views = list(table.groupby(["model", "parameter"], sort=False))
    keys = {plain(t, 24): canvas.marker_key(colours[t]) for t in table["model"].unique()}
    several = len(table.drop_duplicates(["session", "cue"])) > 1
    figure, panels = canvas.panels(
        "Posterior medians and 95% intervals",
        len(views),
        columns=3,
        height=0.95,
        left=0.5,
        between=0.5,
        below=0.35 if several else 0.12,
        legend={**keys, "The ratings tell little": canvas.line_key(PALE), **_unsettled_key(table)},
    )
    for axes, ((model, name), rows) in zip(panels, views, strict=False):
        middles = {}
        for number, (series, own) in enumerate(rows.groupby(["session", "cue"], sort=True)):
            own = own.sort_values("median", kind="stable")
            places = number + 0.9 * ((np.arange(len(own)) + 0.5) / len(own) - 0.5)
            lines = np.where(flagged(own, UNINFORMED), PALE, colours[str(model)]).tolist()
            width, crowded = min(1.1, 70 / len(rows)), len(rows) > canvas.MOST_VECTOR_POINTS
            axes.vlines(places, own["lower"], own["upper"], lines, lw=width, rasterized=crowded)
            _marks(axes, places, own["median"], own, colours[str(model)], 3 * len(rows))
            middles[canvas.stacked(*map(str, series), most=10)] = number
        canvas.name_ticks(axes.xaxis, list(middles) if several else [])
        axes.set_xlim(-0.52, len(middles) - 0.48)
        canvas.label(axes, plain(f"{model} · {name}", 36))
    return figure


def predictive_checks(section: "PosteriorSection") -> Figure:
    table, colours = section.tables["predictive_checks"], section.whole.colours
    views = {name: table[table["statistic"] == name] for name in STATISTICS}
    views = {name: rows for name, rows in views.items() if len(rows)}
    models = list(table["model"].unique())
    keys = {plain(title, 24): canvas.marker_key(colours[title]) for title in models}
    figure, panels = canvas.panels(
        "Predictive checks", len(views), columns=3, height=1.8, legend=keys | _unsettled_key(table)
    )
    for axes, (name, rows) in zip(panels, views.items(), strict=True):
        figures = rows[["observed", "lower", "upper"]].to_numpy(float)
        low, high = figures.min(), figures.max()
        margin, crowded = 0.05 * (high - low) or 0.05, len(rows) > canvas.MOST_VECTOR_POINTS
        ends = low - margin, high + margin
        axes.plot(ends, ends, color=GREY, linewidth=0.8)
        for model, own in rows.groupby("model", sort=False):
            # The models share each observed value, and would hide one another.
            x = own["observed"] + 0.15 * margin * (models.index(model) - (len(models) - 1) / 2)
            colour = colours[str(model)]
            axes.vlines(
                x, own["lower"], own["upper"], colour, lw=0.7, alpha=0.6, rasterized=crowded
            )
            _marks(axes, x, own["predicted"], own, colour, 2 * len(rows))
        axes.set(xlim=ends, ylim=ends)
        title = STATISTICS[name]
        canvas.label(axes, capitalised(title), "Observed", "Simulated")
    return figure


def _marks(axes: Axes, x: Any, y: Any, rows: pd.DataFrame, colour: str, crowd: int) -> None:
    x, y, hollow = np.asarray(x), np.asarray(y), flagged(rows, UNSETTLED).to_numpy()
    canvas.dots(axes, x[~hollow], y[~hollow], colour, crowd, alpha=1, zorder=3)
    ring = {"markerfacecolor": "white", "markeredgewidth": 0.9, "markersize": 4.5}
    canvas.dots(axes, x[hollow], y[hollow], colour, crowd, alpha=1, zorder=4, **ring)


def _unsettled_key(table: pd.DataFrame) -> dict[str, Artist]:
    key = canvas.marker_key(INK, markerfacecolor="white")
    return {"Did not settle": key} if flagged(table, UNSETTLED).any() else {}
