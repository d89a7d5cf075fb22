"""Figures of the fits: their parameters and restarts, and one person's predictions and causes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.data.arrays import Floats
from latentfit.data.trials import BREAK
from latentfit.data.units import INSERTED
from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, INK, PALE
from latentfit.drawing.lettering import SMALL, plain, width_of
from latentfit.drawing.ratings import (
    FIRST_STRIP,
    STRIP_HEIGHT,
    RatingAxis,
    series_panels,
    stretches,
)
from latentfit.jobs.contents import (
    declared_parameters,
    free_estimates,
    predictable_records,
    restarted_records,
    structured_records,
)
from latentfit.jobs.fits import job_response
from latentfit.jobs.fitted import FittedPart
from latentfit.jobs.job_result import JobResult
from latentfit.models.base import InfersStructure, SampledModel
from latentfit.wording import series_names

FEWEST_FOR_QUARTILES = 5

MODELS_PER_PANEL = 4

Curves = dict[str, pd.DataFrame]
"""By model: `expected`, `scored`, and any `sd` and `state`, indexed as the trial table is."""

MOST_CAUSES_DRAWN = 9
# A value that is never this probable gets no row of its own.
LEAST_SHARE_DRAWN = 0.02


def parameters(result: JobResult) -> Figure:
    """Each free parameter's estimates between its bounds, by session and cue."""
    estimates = free_estimates(result)
    series = sorted(set(zip(estimates["session"], estimates["cue"], strict=True)))
    estimates["strip"] = pd.MultiIndex.from_tuples(series).get_indexer(
        pd.MultiIndex.from_frame(estimates[["session", "cue"]])
    )
    names = [canvas.stacked(*series_names(*key), most=24) or "all fits" for key in series]
    colours, entries = result.colours, result.entries
    views = [
        (title, str(name), own)
        for title in entries
        for name, own in estimates[estimates["model"] == title].groupby("parameter", sort=False)
    ]
    legend = {"Bounds": canvas.line_key(GREY, linestyle=":", linewidth=1)}
    if any(own["strip"].value_counts().max() >= FEWEST_FOR_QUARTILES for _, _, own in views):
        legend["Median and quartiles"] = canvas.line_key(INK, marker="|", markersize=9)
    figure, panels = canvas.panels(
        "Fitted parameters",
        len(views),
        columns=3,
        height=0.2 + 0.36 * len(series),
        left=0.25 + width_of(line for name in names for line in name.splitlines()),
        between=0.35,
        legend=legend,
    )
    for number, (axes, (title, name, own)) in enumerate(zip(panels, views, strict=False)):
        parameter = declared_parameters(result, title).get(name)
        bounds = entries[title].bounds.get(name, parameter.bounds if parameter else ())
        for bound in bounds:
            axes.axvline(bound, color=GREY, linestyle=":", linewidth=1)
        if canvas.logarithmic(parameter, np.array([*bounds, *own["value"]])):
            axes.set_xscale("log")
            canvas.log_ticks(axes.xaxis)
        for strip in own["strip"].unique():
            _draw_strip(axes, strip, own.loc[own["strip"] == strip, "value"], colours[title])
        canvas.name_ticks(axes.yaxis, names if number % 3 == 0 else [])
        axes.spines["left"].set_visible(False)
        axes.set_ylim(len(series) - 0.5, -0.5)
        doubt = " (poorly recoverable)" if parameter and parameter.weak else ""
        canvas.label(axes, plain(title, 24), plain(name, 20) + doubt)
    return figure


def _draw_strip(axes: Axes, strip: int, values: pd.Series, colour: str) -> None:
    canvas.dots(axes, values, strip + canvas.spread(len(values)), colour)
    if len(values) >= FEWEST_FOR_QUARTILES:
        low, median, high = values.quantile([0.25, 0.5, 0.75])
        axes.plot([low, median, high], [strip] * 3, "|-", color=INK, markersize=9, markevery=[1])


def restarts(result: JobResult, participant: str) -> Figure:
    """Each fit's runs of BADS, sorted by likelihood, against the fit that is reported."""
    records = restarted_records(result, participant)
    colours = result.colours
    columns = 3 if len({record.model for record in records}) % 3 == 0 else 2
    titles = [
        canvas.stacked(record.model, *series_names(record.session, record.cue), most=70 // columns)
        for record in records
    ]
    figure, panels = canvas.panels(
        f"Restarts for participant {plain(participant, 50)}",
        len(records),
        columns=columns,
        height=1.4,
        left=0.8,
        above=canvas.room_for(titles),
        legend={
            "From a random start": canvas.marker_key(GREY),
            "From a point that the search found": canvas.marker_key(GREY, "D", mfc="white"),
            "The reported fit": canvas.line_key(INK, linestyle="--", linewidth=0.8),
        },
    )
    for axes, record, title in zip(panels, records, titles, strict=False):
        assert record.estimate is not None
        runs, colour = result.load_restarts(record), colours[record.model]
        ended = sorted((run.nll, run.from_search) for run in runs if run.nll is not None)
        nll, searched = (
            np.array([run[0] for run in ended]),
            np.array([run[1] for run in ended], bool),
        )
        ranks = np.arange(1, len(ended) + 1)
        axes.axhline(record.estimate.nll, color=INK, linestyle="--", linewidth=0.8)
        canvas.dots(axes, ranks[~searched], nll[~searched], colour, len(ended), alpha=1)
        axes.plot(ranks[searched], nll[searched], "D", color=colour, mfc="white", markersize=4)
        # Without a least range, differences in the sixth decimal would look like disagreement.
        low, high = min([record.estimate.nll, *nll]), max([record.estimate.nll + 1, *nll])
        axes.set_ylim(low - (high - low) / 12, high + (high - low) / 12)
        axes.set_xlim(0.4, max(1, len(ended)) + 0.6)
        axes.ticklabel_format(axis="y", useOffset=False)
        canvas.whole_ticks(axes.xaxis, 6)
        crashed = f" ({len(runs) - len(ended)} crashed)" if len(ended) < len(runs) else ""
        canvas.label(axes, title, f"Restart, best first{crashed}", "Negative log likelihood")
    return figure


def participant(result: JobResult, participant: str) -> Figure:
    """A panel per session and cue."""
    views = {
        (*key, number): part
        for key, curves in _curves(result, participant).items()
        for number, part in enumerate(_shared_out(curves))
    }
    assert result.trials is not None
    firsts = {key: next(iter(curves.values())) for key, curves in views.items()}
    series = {
        key: result.trials.table.iloc[curve.index].assign(scored=curve["scored"].to_numpy())
        for key, curve in firsts.items()
    }
    everything = pd.concat(curve for curves in views.values() for curve in curves.values())
    shown = everything[["scored", "expected"]]
    scale, colours = RatingAxis.of(result.trials, job_response(result.spec), shown), result.colours
    keys = _legend(list(views.values()), colours)
    figure, panels = series_panels(participant, result.trials, scale, series, keys)
    for axes, curves in zip(panels, views.values(), strict=False):
        _draw_models(axes, curves, colours, scale)
    return figure


def _curves(result: JobResult, participant: str) -> dict[tuple[str, str], Curves]:
    wanted = {record.key for record in predictable_records(result, participant)}
    found: dict[tuple[str, str], Curves] = defaultdict(dict)
    for record, part in result.fitted_parts(participant):
        if record.key not in wanted:
            continue
        assert result.trials is not None
        columns = pd.DataFrame(part.prediction.columns(), index=part.unit.rows)
        columns = columns.assign(expected=part.expected(), scored=part.unit.series.ratings)
        if "expected" in part.request.response.columns:  # The belief is on another scale.
            columns = columns.drop(columns="sd", errors="ignore")
        if not part.request.model.creates_states:
            columns = columns.drop(columns="state", errors="ignore")
        real = part.unit.rows != INSERTED
        cues = result.trials.table["cue"].iloc[part.unit.rows[real]].to_numpy()
        for cue in pd.unique(cues[part.unit.series.rated[real]]):
            if cue != BREAK:
                found[record.session, cue][record.model] = columns[real][cues == cue]
    return dict(sorted(found.items(), key=lambda item: item[0]))


def _shared_out(curves: Curves) -> Iterator[Curves]:
    titles = list(curves)
    size = math.ceil(len(titles) / math.ceil(len(titles) / MODELS_PER_PANEL))
    for start in range(0, len(titles), size):
        yield {title: curves[title] for title in titles[start : start + size]}


def _legend(views: list[Curves], colours: dict[str, str]) -> dict[str, Artist]:
    keys: dict[str, Artist] = {}
    for title, colour in colours.items():
        if any(title in curves for curves in views):
            keys[plain(title, 24)] = canvas.line_key(colour, linewidth=2)
    if any("sd" in curve for curves in views for curve in curves.values()):
        keys["Belief ± 1 SD"] = Patch(color=next(iter(colours.values())), alpha=0.25, lw=0)
    return keys


def _draw_models(axes: Axes, curves: Curves, colours: dict[str, str], scale: RatingAxis) -> None:
    floor, strips = FIRST_STRIP, {}
    # Each line is thinner than the last, so that models which agree are all still seen.
    widths = np.linspace(2.4, 1.2, len(curves))
    for width, (title, curve) in zip(widths, curves.items(), strict=True):
        trials, colour = np.arange(1, len(curve) + 1), colours[title]
        mean = scale.height(curve["expected"])
        axes.plot(trials, mean, "-" if len(curve) > 1 else "_", color=colour, lw=width, zorder=3)
        if "sd" in curve:
            low, high = (mean - curve["sd"]).clip(0, 1), (mean + curve["sd"]).clip(0, 1)
            axes.fill_between(trials, low, high, color=colour, alpha=0.14, linewidth=0)
        if "state" in curve:
            _draw_states(axes, curve["state"], floor, colour)
            strips[floor - STRIP_HEIGHT / 2] = "model state"
            floor -= STRIP_HEIGHT + 0.02
    scale.finish(axes, strips, floor)


def _draw_states(axes: Axes, states: pd.Series, top: float, colour: str) -> None:
    runs = list(stretches(states))
    shades = np.linspace(0.15, 0.7, max(2, states.max()))
    axes.broken_barh(
        [(start, length) for _, start, length in runs],
        (top - STRIP_HEIGHT, STRIP_HEIGHT),
        facecolors=[(colour, shades[state - 1]) for state, _, _ in runs],
        edgecolor="white",
        linewidth=0.5,
    )
    for state, start, length in runs:
        if length / len(states) > 0.012 * len(str(state)):
            middle = start + length / 2, top - STRIP_HEIGHT * 0.55
            axes.text(*middle, str(state), ha="center", va="center", color=INK, size=SMALL - 1)


class _Posterior(NamedTuple):
    model: str
    variable: str
    shares: Floats


class _Schedule(NamedTuple):
    cues: list[str]
    outcomes: Floats


def posteriors(result: JobResult, participant: str) -> Figure:
    """Per series: its trials, then each model's posterior over each hidden variable."""
    views = list(_views(result, participant))
    colours = result.colours
    cues = {cue for _, view in views if isinstance(view, _Schedule) for cue in view.cues}
    legend: dict[str, Artist] = {
        "Shock": canvas.marker_key(INK),
        "No shock": canvas.marker_key(GREY, markerfacecolor="white"),
    }
    for share in (0.1, 0.5, 1):
        legend[f"Probability {share:g}"] = Patch(color=GREY, alpha=share, linewidth=0)
    figure, panels = canvas.panels(
        f"Hidden structure inferred for participant {plain(participant)}",
        len(views),
        height=1.15,
        left=max(0.75, 0.35 + width_of(plain(cue, 14) for cue in cues)),
        below=0.42,
        legend=legend,
    )
    for axes, (series, view) in zip(panels, views, strict=False):
        canvas.whole_ticks(axes.xaxis)
        if isinstance(view, _Schedule):
            _draw_trials(axes, view)
            canvas.label(axes, canvas.heading("The trials", *series), "Trial", "Cue")
        else:
            _draw_posterior(axes, view.shares, colours[view.model])
            name = plain(view.variable, 16).capitalize()
            canvas.label(
                axes, canvas.heading(view.model, f"inferred {view.variable}s"), "Trial", name
            )
    return figure


def _views(
    result: JobResult, participant: str
) -> Iterator[tuple[tuple[str, str], _Schedule | _Posterior]]:
    wanted = {record.key for record in structured_records(result, participant)}
    shown = None
    for record, part in result.fitted_parts(participant):
        model, series = part.request.model, part.unit.series
        if record.key not in wanted or not isinstance(model, InfersStructure):
            continue
        name, trials = series_names(record.session, record.cue), ~np.isnan(series.outcomes)
        if shown != part.unit.key:
            shown = part.unit.key
            yield name, _schedule(result, part)
        particles = model.particles if isinstance(model, SampledModel) else 1
        inferred = model.posteriors(part.parameters, series, particles, result.spec.seed)
        for variable, shares in inferred.items():
            yield name, _Posterior(record.model, variable, shares[trials])


def _schedule(result: JobResult, part: FittedPart) -> _Schedule:
    assert result.trials is not None
    outcomes = part.unit.series.outcomes
    trials = ~np.isnan(outcomes)
    rows = part.unit.rows[trials]
    cues = np.where(rows == INSERTED, BREAK, result.trials.table["cue"].iloc[rows].to_numpy())
    return _Schedule(cues.tolist(), outcomes[trials])


def _draw_trials(axes: Axes, schedule: _Schedule) -> None:
    names = sorted(set(schedule.cues), key=lambda cue: (cue == BREAK, cue))
    heights = np.array([names.index(cue) for cue in schedule.cues])
    trials = np.arange(1, len(heights) + 1)
    size = float(np.clip(450 / max(1, len(trials)), 2, 5))
    for outcome, edge, face in ((0, GREY, "white"), (1, INK, INK)):
        at = schedule.outcomes == outcome
        axes.plot(trials[at], heights[at], "o", color=edge, mfc=face, ms=size, mew=0.7)
    canvas.name_ticks(axes.yaxis, [plain(name, 14) for name in names])
    axes.set(xlim=(0.5, max(1, len(trials)) + 0.5), ylim=(max(1, len(names)) - 0.5, -0.5))


def _draw_posterior(axes: Axes, shares: Floats, colour: str) -> None:
    probable = np.flatnonzero(shares.max(axis=0, initial=0) >= LEAST_SHARE_DRAWN)
    count = min(MOST_CAUSES_DRAWN - 1, probable.max(initial=0) + 1)
    names = [str(number + 1) for number in range(count)]
    rows, rest = shares[:, :count].T, shares[:, count:].sum(axis=1)
    if rest.max(initial=0) >= LEAST_SHARE_DRAWN:
        rows, names = np.vstack([rows, rest]), [*names, "later"]
    axes.imshow(
        rows,
        cmap=LinearSegmentedColormap.from_list("share", ["white", colour]),
        vmin=0,
        vmax=1,
        aspect="auto",
        origin="upper",
        interpolation="nearest",
        extent=(0.5, max(1, len(shares)) + 0.5, len(names) - 0.5, -0.5),
    )
    for edge in np.arange(len(names)) - 0.5:
        axes.axhline(edge, color=PALE, linewidth=0.4)
    canvas.name_ticks(axes.yaxis, names)
