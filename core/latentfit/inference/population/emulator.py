"""A smooth stand-in for a model whose predictions are sampled.

One run of a particle filter can be off by several units of log likelihood, on which chains stick,
and it costs a thousand exact evaluations. So a spline is laid through a few hundred runs, placed
where the series' posterior lies. It estimates their mean prediction, and `errors` says how well.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy.special import ndtr

from latentfit.data.arrays import Floats
from latentfit.data.errors import LatentfitError
from latentfit.inference.request import Checkpoint
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.sampling.tempering import NOTHING_POSSIBLE, Schedule, temper
from latentfit.inference.target import Target
from latentfit.kernels.forecast import Forecast, to_lanes
from latentfit.models.base import SampledModel

FIRST_RUNS, LATER_RUNS = 128, 80
POWERS = (0.2, 0.4, 0.6, 0.8)
"""Of the likelihood, for each later batch of runs. A population may pull a series off its peak."""
RUNS = FIRST_RUNS + len(POWERS) * LATER_RUNS
CHECKED_POINTS, CHECKING_RUNS = 16, 8
_SMOOTHINGS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_SCHEDULE = Schedule(256, 0.5, 1, 1, 3)


class Emulator:
    def __init__(self, target: Target, z: Floats, runs: Floats, smoothing: float) -> None:
        """`runs` holds the predictions on the rated rows, at each row of z."""
        self.target, self.z, self.runs, self.smoothing = target, z, runs, smoothing
        leaders = {target.tie.get(p.name, p.name) for p in target.model.parameters}
        self._learned = np.array([p.name in leaders for p in target.free])
        self._rated = target.series.rated
        self._scorers = [(rows, target.response.scorer(part)) for rows, part in target.parts]

    def to_json(self) -> dict[str, Any]:
        return {"z": self.z, "runs": self.runs, "smoothing": self.smoothing}

    @cached_property
    def _spline(self) -> Callable[[Floats], Floats]:
        runs = self.runs.astype(np.float64)
        if not self._learned.any():
            return lambda u: np.tile(runs.mean(axis=0), (len(u), 1))
        u = ndtr(self.z[:, self._learned])
        spline: Callable[[Floats], Floats]
        spline = scipy.interpolate.RBFInterpolator(
            u, runs, kernel="cubic", smoothing=self.smoothing
        )
        return spline

    def predictions(self, z: Floats) -> Floats:
        return np.clip(self._spline(ndtr(z[:, self._learned])), 0, 1)

    def nll(self, predictions: Floats, candidates: Floats) -> Floats:
        every_row = np.zeros((len(predictions), len(self._rated)))
        every_row[:, self._rated] = predictions
        raters = candidates[:, len(self.target.model.parameters) :]
        forecasts = (
            (score, Forecast(len(raters), to_lanes(every_row[:, rows]).view))
            for rows, score in self._scorers
        )
        return np.asarray(sum(score(forecast, raters) for score, forecast in forecasts))

    def log_likelihood(self, z: Floats) -> Floats:
        return -self.nll(self.predictions(z), self.target.completed(to_values(self.target, z)))

    def errors(
        self, z: Floats, rng: np.random.Generator, checkpoint: Checkpoint
    ) -> tuple[float, float]:
        """As SDs of the log likelihood over z: its own error, and that of one fresh run."""
        z = z[rng.permutation(len(z))[:CHECKED_POINTS]]
        runs = np.array([_runs(self.target, z, rng, checkpoint) for _ in range(CHECKING_RUNS)])
        candidates = self.target.completed(to_values(self.target, z))
        noise = np.var([self.nll(run, candidates) for run in runs], axis=0, ddof=1).mean()
        gap = np.var(self.nll(runs.mean(axis=0), candidates) + self.log_likelihood(z), ddof=1)
        return float(np.sqrt(np.maximum(gap - noise / CHECKING_RUNS, 0))), float(np.sqrt(noise))


def emulate(target: Target, rng: np.random.Generator, checkpoint: Checkpoint) -> Emulator:
    z, runs = _possible(
        target, rng.standard_normal((FIRST_RUNS, len(target.free))), rng, checkpoint
    )
    if len(z) < FIRST_RUNS / 4:
        raise LatentfitError(NOTHING_POSSIBLE)
    emulator = Emulator(target, z, runs, _SMOOTHINGS[2])
    for power in POWERS:
        new = places(emulator, rng, power)[:LATER_RUNS]
        new, its_runs = _possible(target, new, rng, checkpoint)
        rivals = [Emulator(target, z, runs, smoothing) for smoothing in _SMOOTHINGS]
        best = min(rivals, key=lambda rival: ((rival.predictions(new) - its_runs) ** 2).sum())
        z, runs = np.concatenate([z, new]), np.concatenate([runs, its_runs])
        emulator = Emulator(target, z, runs, best.smoothing)
    return emulator


def places(emulator: Emulator, rng: np.random.Generator, power: float = 1.0) -> Floats:
    """Rough draws from the posterior that has this power of the likelihood."""
    size = len(emulator.target.free)
    return rng.permutation(
        temper(lambda z: power * emulator.log_likelihood(z), size, _SCHEDULE, rng)
    )


def _possible(
    target: Target, z: Floats, rng: np.random.Generator, checkpoint: Checkpoint
) -> tuple[Floats, Floats]:
    runs = _runs(target, z, rng, checkpoint)
    kept = np.isfinite(runs).all(axis=1)
    # Far finer than a filter's noise, and every step of the chains carries them.
    return z[kept], runs[kept].astype(np.float16)


def _runs(target: Target, z: Floats, rng: np.random.Generator, checkpoint: Checkpoint) -> Floats:
    model, rated = target.model, target.series.rated
    assert isinstance(model, SampledModel)
    runs = np.full((len(z), rated.sum()), np.nan)
    for run, values in zip(runs, to_values(target, z), strict=True):
        checkpoint()
        seed = int(rng.integers(2**32))
        # Where the filter underflows, the outcomes are impossible.
        with suppress(LatentfitError):
            run[:] = target.sample(target.point(values), model.particles, seed).expectancy[rated]
    return runs
