"""The hidden causes and contexts that a model inferred for one person."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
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
from latentfit.drawing.lettering import plain, width_of
from latentfit.jobs.contents import structured_records
from latentfit.jobs.fitted import FittedPart
from latentfit.jobs.job_result import JobResult
from latentfit.models.base import InfersStructure, SampledModel
from latentfit.wording import series_names

MOST_ROWS = 9
# A value that is never this probable gets no row of its own.
NEGLIGIBLE = 0.02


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
            _draw_schedule(axes, view)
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


def _draw_schedule(axes: Axes, schedule: _Schedule) -> None:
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
    probable = np.flatnonzero(shares.max(axis=0, initial=0) >= NEGLIGIBLE)
    count = min(MOST_ROWS - 1, probable.max(initial=0) + 1)
    names = [str(number + 1) for number in range(count)]
    rows, rest = shares[:, :count].T, shares[:, count:].sum(axis=1)
    if rest.max(initial=0) >= NEGLIGIBLE:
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
