"""A target's log likelihood at many points of probit space."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from latentfit.data.arrays import Floats
from latentfit.data.forecast import Forecast, to_lanes
from latentfit.data.prediction import Prediction
from latentfit.inference.objective import BATCHED_ROWS
from latentfit.inference.request import Checkpoint
from latentfit.inference.target import Target

# Candidates times rows between two checkpoints, for a model in plain Python.
PLAIN_ROWS = 12_000


def to_values(target: Target, z: Floats) -> Floats:
    """The free parameters' values."""
    return target.prior.to_values(ndtr(z))


def to_probit(target: Target, values: Floats, limit: float = 8.0) -> Floats:
    return np.asarray(np.clip(ndtri(target.prior.to_unit(values)), -limit, limit))


def gathered(predictions: Sequence[Prediction]) -> Forecast:
    """Plain predictions, laid out for a compiled scorer."""
    expectancy = np.array([each.expectancy for each in predictions], dtype=np.float64)
    belief = None
    if predictions[0].belief is not None:
        both = np.array([each.belief for each in predictions], dtype=np.float64)
        belief = to_lanes(both[:, 0]), to_lanes(both[:, 1])
    return Forecast(len(predictions), lambda: to_lanes(expectancy), belief)


class Likelihood:
    """For a model whose likelihood is exact. What it holds impossible gets minus infinity."""

    def __init__(self, target: Target, checkpoint: Checkpoint) -> None:
        self.target, self._checkpoint = target, checkpoint
        self.evaluations = 0
        rows = BATCHED_ROWS if target.is_batched else PLAIN_ROWS
        self._chunk = max(1, rows // len(target.series))

    def __call__(self, z: Floats) -> Floats:
        candidates = self.target.completed(to_values(self.target, z))
        self.evaluations += len(z)
        scores = np.empty(len(z))
        for first in range(0, len(z), self._chunk):
            self._checkpoint()
            rows = slice(first, first + self._chunk)
            scores[rows] = -self.target.nll_batch(candidates[rows]).nll
        return scores
