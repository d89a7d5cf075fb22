"""One person's ratings, with each model's prediction, uncertainty and inferred states."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.data.trials import BREAK
from latentfit.data.units import INSERTED
from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, INK, PALE, WASH
from latentfit.drawing.lettering import SMALL, plain
from latentfit.drawing.ratings import (
    FIRST_STRIP,
    NO_SHOCK_ROW,
    SHOCK_ROW,
    STRIP_HEIGHT,
    RatingAxis,
    breaks_between,
    draw_schedule,
    reverses,
    schedule_legend,
    stretches,
)
from latentfit.jobs.contents import predictable_records
from latentfit.jobs.fits import job_response
from latentfit.jobs.job_result import JobResult
from latentfit.wording import series_names

MODELS_PER_PANEL = 4

Curves = dict[str, pd.DataFrame]
"""By model: `expected`, `scored`, and any `sd` and `state`, indexed as the trial table is."""


def participant(result: JobResult, participant: str) -> Figure:
    """A panel per session and cue."""
    views = [
        (key, part)
        for key, curves in _curves(result, participant).items()
        for part in _shared_out(curves)
    ]
    assert result.trials is not None
    colours = result.colours
    tables = [result.trials.table.iloc[next(iter(curves.values())).index] for _, curves in views]
    everything = pd.concat(curve for _, curves in views for curve in curves.values())
    scale = RatingAxis.of(
        result.trials, job_response(result.spec), everything[["scored", "expected"]]
    )
    legend = scale.legend() | _legend([curves for _, curves in views], tables, colours)
    if any(breaks := [breaks_between(result.trials.table, rows) for rows in tables]):
        legend["Break"] = canvas.line_key(GREY, linestyle=":")
    figure, panels = canvas.panels(
        f"Participant {plain(participant, 60)}",
        len(views),
        height=2.6 if len(views) == 1 else 1.9,
        left=0.92,
        below=0.45,
        legend=legend,
    )
    for axes, (key, curves), rows, pauses in zip(panels, views, tables, breaks, strict=False):
        draw_schedule(axes, rows)
        scale.draw(axes, np.arange(1, len(rows) + 1), next(iter(curves.values()))["scored"])
        for position in pauses:
            axes.axvline(position, color=GREY, linestyle=":", zorder=1)
        _draw_models(axes, curves, colours, scale)
        probes = ", probes included" if rows["outcome"].isna().any() else ""
        across = f"Trial of this cue{probes}" if key[1] else f"Trial{probes}"
        canvas.label(axes, canvas.heading(*series_names(*key)), across, scale.title)
        axes.yaxis.set_label_coords(-0.065, 0.55)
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


def _legend(
    views: list[Curves], tables: list[pd.DataFrame], colours: dict[str, str]
) -> dict[str, Artist]:
    keys: dict[str, Artist] = {}
    for title, colour in colours.items():
        if any(title in curves for curves in views):
            keys[plain(title, 24)] = canvas.line_key(colour, linewidth=2)
    if any("sd" in curve for curves in views for curve in curves.values()):
        keys["Belief ± 1 SD"] = Patch(color=next(iter(colours.values())), alpha=0.25, lw=0)
    if any(reverses(rows) for rows in tables):
        keys["True state is high"] = Patch(facecolor=WASH, edgecolor=PALE, linewidth=0.5)
    return keys | schedule_legend(tables)


def _draw_models(axes: Axes, curves: Curves, colours: dict[str, str], scale: RatingAxis) -> None:
    ticks = {SHOCK_ROW: "shock", **scale.ticks, NO_SHOCK_ROW: "no shock"}
    floor = FIRST_STRIP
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
            ticks[floor - STRIP_HEIGHT / 2] = "model state"
            floor -= STRIP_HEIGHT + 0.02
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylim(floor, 1.2 if axes.get_autoscaley_on() else None)
    axes.spines["left"].set_bounds(0, 1)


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
