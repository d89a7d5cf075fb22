"""The model's predictions under each draw, and the predictive checks that follow from them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentfit.analysis.switches import CURVE_TRIALS, Reversals, cue_trials
from latentfit.data.arrays import Floats, Ints
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.data.trials import Trials
from latentfit.data.units import INSERTED, Unit
from latentfit.inference.records import Point
from latentfit.inference.request import Checkpoint
from latentfit.inference.sampling.likelihood import predicted, to_values
from latentfit.inference.target import Target

# Draws times rows in one forecast, and in the runs that are kept. They bound the memory.
FORECAST_ROWS, KEPT_ROWS = 200_000, 1_000_000
IMPLIED_RATES = (
    "implied_learning_rate",
    "implied_learning_rate_shock",
    "implied_learning_rate_noshock",
)

REPEATS = 200
STATISTICS = {
    "mean": "mean rating",
    "sd": "SD of the ratings",
    "lag_1_correlation": "lag-1 correlation",
    "share_repeated": "share equal to the one before",
    "change_after_shock": "mean change after a shock",
    "change_after_none": "mean change after none",
}
CHECK_COLUMNS = [
    "statistic", "observed", "lower", "upper", "p_value", "predicted", "new_state", "curve_trial",
]  # fmt: skip
TIE = 1e-9


class Replay(NamedTuple):
    point: Point
    prediction: Prediction
    states: Ints | None
    """For a model that creates states."""


def replays(
    target: Target, z: Floats, seeds: Ints, particles: int | None, checkpoint: Checkpoint
) -> Iterator[Replay]:
    """One for each draw, in order. The seeds and particles are those of a sampled model."""
    names, model = [p.name for p in target.parameters], target.model
    candidates = target.completed(to_values(target, z))
    compiled = model.forecasts_for(target.response) and not target.is_sampled
    size = max(16, FORECAST_ROWS // len(target.series)) if compiled else 1

    # Slow models are sampled sparingly, so most of their draws are copies.
    @lru_cache(maxsize=KEPT_ROWS // len(target.series))
    def run(seed: int, *values: float) -> Prediction:
        return predicted(target, dict(zip(names, values, strict=True)), particles, seed)

    by_piece: dict[object, Ints | None] = {}
    for first in range(0, len(candidates), size):
        checkpoint()
        chunk = candidates[first : first + size]
        points = [dict(zip(names, row, strict=True)) for row in chunk.tolist()]
        if not compiled:
            plain = run(int(seeds[first]), *points[0].values())
            yield Replay(points[0], plain, plain.state if model.creates_states else None)
            continue
        for point, (prediction, piece) in zip(points, _forecasts(target, chunk), strict=True):
            # Kernels give no states. But draws in one piece make the same switches.
            if model.creates_states and (piece is None or piece not in by_piece):
                checkpoint()
                states = target.predict(point).state
                by_piece[piece] = None if states is None else states.astype(np.int16)
            yield Replay(point, prediction, by_piece.get(piece))


def _forecasts(target: Target, candidates: Floats) -> Iterator[tuple[Prediction, object]]:
    own = candidates[:, : len(target.model.parameters)]
    rows = [rows for rows, _ in target.parts]
    forecasts = [target.model.forecast(own, part) for _, part in target.parts]
    pieces = [each.pieces for each in forecasts if each.pieces is not None]
    for k, parts in enumerate(zip(*(each.predictions() for each in forecasts), strict=True)):
        whole = (
            Prediction.interleaved(list(zip(rows, parts, strict=True))) if rows[1:] else parts[0]
        )
        yield whole, tuple(int(keys[k]) for keys in pieces) or None


def successive(series: Series, rows: Ints) -> tuple[Ints, Ints]:
    """Of these rows, each that has a later one of its cue, and the first such."""
    order = rows[np.argsort(series.cues[rows], kind="stable")]
    same = np.diff(series.cues[order]) == 0
    return order[:-1][same], order[1:][same]


class ImpliedRates:
    """Slopes through the origin of a prediction's change on its error, within the rated cues."""

    def __init__(self, series: Series) -> None:
        rows = np.flatnonzero(np.isin(series.cues, series.cues[series.rated]))
        now, then = successive(series, rows)
        taught = ~np.isnan(series.outcomes[now])
        self._now, self._then = now[taught], then[taught]
        self._outcomes = series.outcomes[self._now]

    def __call__(self, expectancy: Floats) -> Floats:
        """In the order of IMPLIED_RATES. NaN where there was no error to learn from.

        Given several predictions, it gives a row for each.
        """
        before = np.asarray(expectancy)[..., self._now]
        error, change = self._outcomes - before, np.asarray(expectancy)[..., self._then] - before
        parts = error, np.maximum(error, 0), np.minimum(error, 0)
        with np.errstate(invalid="ignore"):
            return np.array([np.vecdot(e, change) / np.vecdot(e, e) for e in parts]).T


def checks(series: Series, repeats: Floats, states: Sequence[str] | None) -> Iterator[list[Any]]:
    """A row of CHECK_COLUMNS for each statistic that these ratings have."""
    for name, values, *curve in statistics(series, np.vstack([series.ratings, repeats]), states):
        if figures := compared(values):
            yield [name, *figures, *curve]


def statistics(
    series: Series, ratings: Floats, states: Sequence[str] | None
) -> Iterator[tuple[str, Floats, str, int | None]]:
    """Each with a value per row of `ratings`, and for a point of a curve its state and trial."""
    for name, values in _statistics(series, ratings):
        yield name, values, "", None
    for state, trial, rows in _around_reversals(series, states) if states else ():
        yield f"reversal_to_{state}[{trial}]", ratings[:, rows].mean(axis=1), state, trial


def variance_explained(series: Series, expected: Floats) -> float:
    """R squared, which for yes-or-no answers is Efron's (1978).

    It is negative where the mean rating does better, and NaN where the ratings do not vary.
    """
    ratings = series.ratings[series.rated]
    unexplained = np.mean((ratings - expected[series.rated]) ** 2)
    return float(1 - unexplained / ratings.var()) if np.ptp(ratings) > TIE else np.nan


def changing_states(trials: Trials, part: Unit) -> list[str] | None:
    """The true states, where they change."""
    stated = trials.table["state"].iloc[part.rows].tolist()
    states = ["" if row == INSERTED else str(s) for row, s in zip(part.rows, stated, strict=True)]
    return states if len(set(states) - {""}) > 1 else None


def compared(values: Floats) -> list[float]:
    """The first is the observed one. The tail probability is two-sided, and counts that one."""
    observed, simulated = values[0], values[1:][np.isfinite(values[1:])]
    if not (np.isfinite(observed) and len(simulated)):
        return []
    beyond = min((simulated >= observed - TIE).sum(), (simulated <= observed + TIE).sum())
    lower, median, upper = np.quantile(simulated, [0.025, 0.5, 0.975])
    return [observed, lower, upper, min(1.0, 2 * (beyond + 1) / (len(simulated) + 1)), median]


def _statistics(series: Series, ratings: Floats) -> Iterator[tuple[str, Floats]]:
    """Ratings follow one another within a cue, whatever lies unrated between them."""
    rated = np.flatnonzero(series.rated)
    yield "mean", ratings[:, rated].mean(axis=1)
    now, then = successive(series, rated)
    if not len(now):
        return
    yield "sd", ratings[:, rated].std(axis=1, ddof=1)
    centred = ratings.copy()
    for cue in np.unique(series.cues[rated]):
        own = rated[series.cues[rated] == cue]
        centred[:, own] -= ratings[:, own].mean(axis=1, keepdims=True)
    squares = (centred[:, rated] ** 2).sum(axis=1)
    products = (centred[:, now] * centred[:, then]).sum(axis=1)
    yield "lag_1_correlation", products / np.where(squares > TIE, squares, np.nan)
    changes = ratings[:, then] - ratings[:, now]
    yield "share_repeated", (np.abs(changes) < TIE).mean(axis=1)
    between = np.sign(_last_outcomes(series, now, then))
    for name, outcome in (("change_after_shock", 1), ("change_after_none", 0)):
        if (between == outcome).any():
            yield name, changes[:, between == outcome].mean(axis=1)


def _last_outcomes(series: Series, now: Ints, then: Ints) -> Floats:
    """The cue's last outcome between two ratings, or NaN if it had none."""
    taught = pd.Series(np.where(np.isnan(series.outcomes), np.nan, np.arange(len(series))))
    latest = taught.groupby(series.cues).ffill().groupby(series.cues).shift().to_numpy()[then]
    return np.where(latest >= now, series.outcomes[np.nan_to_num(latest).astype(int)], np.nan)


def _around_reversals(series: Series, states: Sequence[str]) -> Iterator[tuple[str, int, Ints]]:
    """The rated rows of each point of the reversal-locked curves, as the measures choose them."""
    places = np.arange(len(series), dtype=np.float64)
    table = pd.DataFrame({
        "participant": "", "session": "", "cue": series.cues, "state": states, "trial": places,
        "outcome": series.outcomes, "rating": np.where(series.rated, places, np.nan),
    })[series.cues < series.n_cues]  # fmt: skip
    trials, _ = cue_trials(table)
    if trials.empty:
        return
    reversals = Reversals(trials)
    windows, new_states = (
        reversals.ratings(CURVE_TRIALS),
        reversals.first_trials["state"].to_numpy(),
    )
    for state in sorted(set(new_states)):
        for trial, rows in zip(CURVE_TRIALS.tolist(), windows[new_states == state].T, strict=True):
            if np.isfinite(rows).any():
                yield state, trial, rows[np.isfinite(rows)].astype(np.int64)
