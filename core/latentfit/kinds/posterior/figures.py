"""Figures of the posteriors: everyone's together, and then one person's."""

import math
from itertools import combinations, cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from latentfit.data.arrays import Floats
from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, INK, PALE, PALETTE, WASH
from latentfit.drawing.contrasts import MOST_NAMED
from latentfit.drawing.lettering import SMALL, literal, plain, width_of
from latentfit.drawing.ratings import (
    FIRST_STRIP,
    RatingAxis,
    series_panels,
)
from latentfit.inference.records import Output
from latentfit.jobs.evidence.predictive import IMPLIED_RATES, STATISTICS
from latentfit.jobs.evidence.sampling import (
    EXPECTED_BAND,
    PREDICTION_BAND,
    PRIOR_GRID,
    UNINFORMED,
    UNSETTLED,
)
from latentfit.jobs.evidence.verdicts import ODDS, UNDECIDED, flagged
from latentfit.jobs.fits import job_response
from latentfit.kinds.posterior.outputs import trajectory_parts
from latentfit.wording import capitalised, series_names, with_minus_signs

if TYPE_CHECKING:
    from latentfit.kinds.posterior.kind import PosteriorSection

# Beyond this, an axis of log odds turns logarithmic, so that one clear case cannot hide the rest.
LINEAR_UP_TO = 3
ODDS_TICKS = [1, 3, 10, 30, 100, 300, 1000, 3000, 10_000]

SWITCH_HEIGHT = 0.22
BINS, PAIRED_DRAWS = 40, 500
Outputs = dict[str, dict[tuple[str, str], Output]]
"""By model, and by session and cue."""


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


def posterior_predictions(section: "PosteriorSection", participant: str) -> Figure:
    views: dict[tuple[str, str], dict[str, pd.DataFrame]] = {}
    trials, response = section.job.trials, job_response(section.spec)
    assert trials is not None
    band = EXPECTED_BAND if "expected" in response.columns else PREDICTION_BAND
    for record, rows in trajectory_parts(section.job, section.sampled(participant)):
        for cue in rows.dropna(subset="scored")["cue"].unique():
            views.setdefault((record.session, cue), {})[record.model] = rows[rows["cue"] == cue]
    shown = pd.concat(rows[["scored", *band]] for own in views.values() for rows in own.values())
    scale, colours = RatingAxis.of(trials, response, shown), section.whole.colours
    keys = _model_keys(section, participant)
    keys["95% band"] = Patch(color=GREY, alpha=0.3, linewidth=0)
    series = {key: next(iter(curves.values())) for key, curves in views.items()}
    figure, panels = series_panels(participant, trials, scale, series, keys)
    for axes, curves in zip(panels, views.values(), strict=False):
        _draw_bands(axes, curves, colours, scale, band)
    return figure


def _draw_bands(
    axes: Axes,
    curves: dict[str, pd.DataFrame],
    colours: dict[str, str],
    scale: RatingAxis,
    band: list[str],
) -> None:
    floor, strips = FIRST_STRIP, {}
    for width, (title, curve) in zip(np.linspace(1.8, 1, len(curves)), curves.items(), strict=True):
        trials, colour = np.arange(1, len(curve) + 1), colours[title]
        mean, lower, upper = scale.height(curve[band].to_numpy().T)
        axes.fill_between(trials, lower, upper, color=colour, alpha=0.22, linewidth=0)
        axes.plot(trials, mean, color=colour, linewidth=width, zorder=3)
        if curve["p_switch"].notna().all():
            floor -= SWITCH_HEIGHT
            axes.axhspan(floor, floor + SWITCH_HEIGHT, color=colour, alpha=0.07, linewidth=0)
            some = (curve["p_switch"] > 0).to_numpy()
            tops = floor + SWITCH_HEIGHT * curve["p_switch"][some]
            axes.vlines(trials[some], floor, tops, colour, linewidth=1.6)
            strips[floor + SWITCH_HEIGHT / 2] = "P(switch),\n0 to 1"
            floor -= 0.03
    scale.finish(axes, strips, floor)


def prior_and_posterior(section: "PosteriorSection", participant: str) -> Figure:
    outputs = _outputs(section, participant)
    views = [(model, name) for model, own in outputs.items() for name in _first(own)["units"]]
    colours, keys = _series_colours(section, participant, outputs)
    figure, panels = canvas.panels(
        _title("Priors and posteriors of participant", participant),
        len(views),
        columns=4,
        height=0.75,
        left=0.3,
        between=0.4,
        above=0.42,
        below=0.25,
        legend={"Prior": Patch(color=PALE), **keys},
    )
    for axes, (model, name) in zip(panels, views, strict=False):
        axes.stairs([1], [0, 1], color=PALE, fill=True)
        for series, output in outputs[model].items():
            units = output["units"][name]
            # Bins span the draws, so that a narrow posterior keeps its shape.
            count = int(np.clip(3 * BINS * np.ptp(units), 1, BINS / 2))
            heights, edges = np.histogram(units, count, density=True)
            axes.stairs(heights, edges, color=colours[model, series], linewidth=1.2)
        marks = [0, 0.5, 1]
        axes.set_xticks(marks, _values_at(marks, _first(outputs[model]), name))
        axes.set(xlim=(0, 1), yticks=[])
        axes.set_ylim(0, max(2.5, axes.get_ylim()[1]))
        axes.spines["left"].set_visible(False)
        canvas.label(axes, canvas.stacked(model, name, most=22))
    return figure


def pairs(section: "PosteriorSection", participant: str) -> Figure:
    """One panel holds a model's whole triangle: dozens of axes would take seconds to draw."""
    outputs = _outputs(section, participant)
    colours, keys = _series_colours(section, participant, outputs)
    views = {model: own for model, own in outputs.items() if len(_first(own)["units"]) > 1}
    most = max(len(_first(own)["units"]) for own in views.values()) - 1
    figure, panels = canvas.panels(
        _title("Pairs of parameters of participant", participant),
        len(views),
        height=min(6.2, 1.1 * most),
        left=0.95,
        below=0.55,
        legend=keys,
    )
    for axes, (model, own) in zip(panels, views.items(), strict=False):
        _draw_triangle(axes, own, [colours[model, series] for series in own])
        axes.set_aspect("equal", anchor="W")
        axes.spines[["left", "bottom"]].set_visible(False)
        canvas.label(axes, plain(model))
    return figure


def _draw_triangle(axes: Axes, own: dict[tuple[str, str], Output], colours: list[str]) -> None:
    names, marks = list(_first(own)["units"]), np.array([0.22, 0.78])
    units = np.array(
        [[output["units"][n][:PAIRED_DRAWS] for n in names] for output in own.values()]
    )
    low, span = units.min(axis=(0, 2)), np.maximum(np.ptp(units, axis=(0, 2)), 1e-9)
    inside = 0.08 + 0.84 * (units - low[:, None]) / span[:, None]
    top, cells = len(names) - 1, list(combinations(range(len(names)), 2))
    axes.set(xlim=(0, top), ylim=(0, top))
    for places, colour in zip(inside, colours, strict=True):
        x = np.concatenate([across + places[across] for across, _ in cells])
        y = np.concatenate([top - down + places[down] for _, down in cells])
        canvas.dots(axes, x, y, colour, markersize=1.4, alpha=0.45)
    for across, down in cells:
        corner = across + 0.04, top - down + 0.04
        axes.add_patch(Rectangle(corner, 0.92, 0.92, fill=False, edgecolor=PALE, linewidth=0.6))
    shown = [
        _values_at(low[k] + span[k] * (marks - 0.08) / 0.84, _first(own), name)
        for k, name in enumerate(names)
    ]
    style = {"ha": "center", "va": "center", "color": INK, **literal(SMALL)}
    for axis, starts in (
        (axes.xaxis, {k: k for k in range(top)}),
        (axes.yaxis, {k: top - k for k in range(1, top + 1)}),
    ):
        ticks = np.concatenate([start + marks for start in starts.values()])
        axis.set_ticks(ticks, [text for k in starts for text in shown[k]], fontsize=SMALL - 2)
        for k, start in starts.items():
            at, away, turn = ((start + 0.5, 0.0), (0, -24), 0)
            if axis is axes.yaxis:
                at, away, turn = ((0.0, start + 0.5), (-40, 0), 90)
            axes.annotate(
                plain(names[k], 12), at, away, textcoords="offset points", rotation=turn, **style
            )


def reversal_checks(section: "PosteriorSection", participant: str) -> Figure:
    table = section.rows("predictive_checks", participant).dropna(subset="curve_trial")
    views, colours = list(table.groupby(["session", "cue", "new_state"])), section.whole.colours
    figure, panels = canvas.panels(
        _title("Reversals of participant", participant),
        len(views),
        columns=2,
        height=1.8,
        legend={"Observed": canvas.marker_key(INK), **_model_keys(section, participant)},
    )
    for axes, ((session, cue, state), rows) in zip(panels, views, strict=False):
        axes.axvline(0.5, color=PALE, linewidth=0.8)
        for model, own in rows.groupby("model", sort=False):
            trials, colour = own["curve_trial"].to_numpy(float), colours[str(model)]
            axes.fill_between(trials, own["lower"], own["upper"], color=colour, alpha=0.16, lw=0)
            axes.plot(trials, own["predicted"], color=colour, linewidth=1.2)
        canvas.dots(axes, trials, own["observed"], INK, markersize=3.5, zorder=3)
        canvas.whole_ticks(axes.xaxis, 5)
        title = canvas.heading(*series_names(session, cue), f"to {state}", most=48)
        canvas.label(axes, title, "Trial from the reversal", "Mean rating")
    return figure


def _title(opening: str, participant: str) -> str:
    return f"{opening} {plain(participant, 40)}"


def _model_keys(section: "PosteriorSection", participant: str) -> dict[str, Artist]:
    evidence = section.rows("evidence", participant).dropna(subset="log_evidence")
    rough = set(evidence.loc[flagged(evidence, UNSETTLED), "model"])
    return {
        plain(title, 24) + " (did not settle)" * (title in rough): canvas.line_key(
            section.whole.colours[title], linewidth=2
        )
        for title in evidence["model"].unique()
    }


def _outputs(section: "PosteriorSection", participant: str) -> Outputs:
    found: Outputs = {}
    for record in section.sampled(participant):
        found.setdefault(record.model, {})[record.session, record.cue] = record.load_output()
    return found


def _first(own: dict[tuple[str, str], Output]) -> Output:
    """A model's series all have the same parameters and priors."""
    return next(iter(own.values()))


def _series_colours(
    section: "PosteriorSection", participant: str, outputs: Outputs
) -> tuple[dict[tuple[str, tuple[str, str]], str], dict[str, Artist]]:
    """By model, unless series share a panel and must be told apart. With their legend."""
    fits = [(model, series) for model, own in outputs.items() for series in own]
    if len(fits) == len(outputs):
        colours = {fit: section.whole.colours[fit[0]] for fit in fits}
        return colours, _model_keys(section, participant)
    own = dict(zip(dict.fromkeys(series for _, series in fits), cycle(PALETTE[2:])))
    rough = {s for m, s in fits if UNSETTLED in outputs[m][s]["evidence"]["flags"].split()}
    keys: dict[str, Artist] = {
        canvas.heading(*series_names(*series), most=40) + " (did not settle)" * (series in rough): (
            canvas.line_key(colour, linewidth=2)
        )
        for series, colour in own.items()
    }
    return {fit: own[fit[1]] for fit in fits}, keys


def _values_at(units: Floats | list[float], output: Output, name: str) -> list[str]:
    """With as few digits as tell them apart, and keep them off a bound."""
    values = np.interp(units, PRIOR_GRID, output["prior_quantiles"][name])
    for digits in range(2, 7):
        written = [f"{value:.{digits}g}" for value in values]
        if np.abs(np.array(written, dtype=float) - values).max() <= 0.03 * np.ptp(values):
            break
    return [with_minus_signs(f"{float(text):g}") for text in written]
