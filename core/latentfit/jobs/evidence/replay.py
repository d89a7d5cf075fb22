"""The model's predictions under each draw, and what follows from them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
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
