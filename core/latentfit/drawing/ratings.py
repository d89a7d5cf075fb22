"""A panel of one series: its schedule, and its ratings, answers or amplitudes from 0 to 1."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from latentfit.data.series import Answers
from latentfit.data.trials import BREAK, Trials
from latentfit.data.units import answers_in
from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, INK, PALE, PALETTE, WARM, WASH
from latentfit.drawing.lettering import SMALL, literal, plain
from latentfit.responses.base import Response
from latentfit.wording import series_names, with_minus_signs

RUNNING_ANSWERS = 7
NAMES = {"graded": "Rating", "binary": "Answer", "amplitude": "Scored amplitude"}
# Heights on the ratings' axis.
SHOCK_ROW, NO_SHOCK_ROW, FIRST_STRIP, STRIP_HEIGHT = 1.13, -0.13, -0.22, 0.12


@dataclass(frozen=True)
class RatingAxis:
    answers: Answers
    title: str
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, trials: Trials, response: Response, shown: Any) -> Self:
        """`shown` holds every value to be drawn, so that a figure's panels share one scale."""
        answers = answers_in(trials)
        if answers == "amplitude":
            values = np.asarray(shown, dtype=float)
            low, high = np.nanmin(values, initial=-1), np.nanmax(values, initial=1)
            return cls(answers, "Amplitude, in SDs", math.floor(low), math.ceil(high))
        return cls(answers, "Expectancy" if "graded" in response.takes else "Chance of a yes")

    def height(self, values: Any) -> Any:
        return (values - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> dict[float, str]:
        values = np.array([1, 0.5, 0])
        if self.answers == "amplitude":
            values = np.asarray(MaxNLocator(4, integer=True).tick_values(self.low, self.high))
        return {
            self.height(value): with_minus_signs(f"{value + 0.0:g}")
            for value in values.tolist()
            if self.low <= value <= self.high
        }

    def legend(self) -> dict[str, Artist]:
        keys: dict[str, Artist] = {NAMES[self.answers]: canvas.marker_key(INK, markersize=3)}
        if self.answers == "binary":
            keys[f"Share of yes in {RUNNING_ANSWERS} answers"] = canvas.line_key(INK, linewidth=0.9)
        return keys

    def draw(self, axes: Axes, trials: Any, scored: Any) -> None:
        values = pd.Series(self.height(np.asarray(scored, dtype=float)), index=trials)
        canvas.dots(axes, values.index, values, INK, markersize=3, alpha=0.75, zorder=4)
        if self.answers == "binary":
            share = values.dropna().rolling(RUNNING_ANSWERS, center=True, min_periods=1).mean()
            axes.plot(share.index, share, color=INK, linewidth=0.9, zorder=4)

    def finish(self, axes: Axes, strips: Mapping[float, str], floor: float) -> None:
        """Once the models are drawn, with any named strips below the ratings, down to `floor`."""
        ticks = {SHOCK_ROW: "shock", **self.ticks, NO_SHOCK_ROW: "no shock", **strips}
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.set_ylim(floor, 1.2 if axes.get_autoscaley_on() else None)
        axes.spines["left"].set_bounds(0, 1)


def series_panels(
    participant: str,
    trials: Trials,
    scale: RatingAxis,
    series: Mapping[Any, pd.DataFrame],
    keys: Mapping[str, Artist],
) -> tuple[Figure, list[Axes]]:
    """A panel for each of one person's series, with its schedule and its `scored` ratings.

    Each key of `series` begins with the session and the cue. `keys` join the legend.
    """
    tables = list(series.values())
    legend = scale.legend() | dict(keys) | _schedule_legend(tables)
    if any(breaks := [_breaks_between(trials.table, rows) for rows in tables]):
        legend["Break"] = canvas.line_key(GREY, linestyle=":")
    figure, panels = canvas.panels(
        f"Participant {plain(participant, 60)}",
        len(tables),
        height=2.8 if len(tables) == 1 else 2.1,
        left=0.92,
        below=0.45,
        legend=legend,
    )
    for axes, (session, cue, *_), rows, pauses in zip(panels, series, tables, breaks, strict=False):
        _draw_schedule(axes, rows)
        scale.draw(axes, np.arange(1, len(rows) + 1), rows["scored"])
        for position in pauses:
            axes.axvline(position, color=GREY, linestyle=":", zorder=1)
        probes = ", probes included" if rows["outcome"].isna().any() else ""
        across = f"Trial of this cue{probes}" if cue else f"Trial{probes}"
        canvas.label(axes, canvas.heading(*series_names(session, cue)), across, scale.title)
        axes.yaxis.set_label_coords(-0.075, 0.6)
    return figure, panels


def _breaks_between(table: pd.DataFrame, rows: pd.DataFrame) -> list[float]:
    """Between which of these rows time passed: break trials, or the end of a joined session."""
    elapsed = (table["cue"] == BREAK).cumsum().loc[rows.index].to_numpy()
    sessions = rows["session"].to_numpy()
    after = np.flatnonzero((np.diff(elapsed) != 0) | (sessions[1:] != sessions[:-1]))
    return [position + 1.5 for position in after.tolist()]


def _reverses(rows: pd.DataFrame) -> bool:
    return {"high", "low"} <= set(rows["state"])


def _draw_schedule(axes: Axes, rows: pd.DataFrame) -> None:
    trials = np.arange(1, len(rows) + 1)
    axes.set_xlim(0.5, len(rows) + 0.5)
    canvas.whole_ticks(axes.xaxis)
    if _reverses(rows):
        high = [
            (start, length) for state, start, length in stretches(rows["state"]) if state == "high"
        ]
        axes.broken_barh(high, (0, 1), color=WASH, linewidth=0, zorder=0)
    if rows["phase"].nunique() > 1:
        _draw_phases(axes, rows["phase"])
    outcomes = rows["outcome"].to_numpy()
    for outcome, height, colour in ((1, SHOCK_ROW, INK), (0, NO_SHOCK_ROW, GREY)):
        at = trials[np.sign(outcomes) == outcome]
        axes.plot(at, np.full(len(at), height), "|", color=colour, markersize=5)
    if ((outcomes > 0) & (outcomes < 1)).any():
        axes.plot(trials[outcomes > 0], outcomes[outcomes > 0], "x", color=WARM, markersize=3.5)
    for name, shade in _context_colours(rows).items():
        runs = [
            (start, length) for each, start, length in stretches(rows["context"]) if each == name
        ]
        axes.broken_barh(runs, (NO_SHOCK_ROW - 0.06, 0.12), color=shade, linewidth=0, zorder=0)


def _context_colours(rows: pd.DataFrame) -> dict[str, tuple[str, float]]:
    """The design's own contexts, which are not those that a model infers."""
    names = sorted(filter(None, rows["context"].cat.categories)) if "context" in rows else []
    return {name: (colour, 0.3) for name, colour in zip(names, PALETTE, strict=False)}


def _schedule_legend(tables: list[pd.DataFrame]) -> dict[str, Artist]:
    keys: dict[str, Artist] = {}
    if any(map(_reverses, tables)):
        keys["True state is high"] = Patch(facecolor=WASH, edgecolor=PALE, linewidth=0.5)
    keys |= {
        f"In context {plain(name, 14)}": Patch(color=colour, linewidth=0)
        for name, colour in _context_colours(tables[0]).items()
    }
    if any(rows["outcome"].between(0, 1, inclusive="neither").any() for rows in tables):
        keys["Outcome's magnitude"] = canvas.marker_key(WARM, "x")
    return keys


def _draw_phases(axes: Axes, phases: pd.Series) -> None:
    for phase, start, length in stretches(phases):
        if start > 1:
            axes.axvline(start, color=PALE, linewidth=0.8, zorder=1)
        if (room := int(110 * length / len(phases))) >= 4:
            name = plain(phase, room)
            axes.text(start + length / 2, 1.22, name, ha="center", color=GREY, **literal(SMALL - 1))
    axes.set_ylim(top=1.34)


def stretches(column: pd.Series) -> Iterator[tuple[Any, float, int]]:
    """Each stretch of one value, with its left edge on the axis of trials and its length."""
    values = column.to_numpy()
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1)]
    for start, end in zip(starts, [*starts[1:], len(values)], strict=True):
        yield values[start], start + 0.5, end - start
