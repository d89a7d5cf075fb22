"""A target's log likelihood at many points of probit space, where the prior is standard normal."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.special import ndtr, ndtri

from latentfit.data.arrays import Floats, Ints
from latentfit.data.errors import ImpossibleError
from latentfit.data.prediction import Prediction
from latentfit.inference.objective import BATCHED_ROWS
from latentfit.inference.request import Checkpoint
from latentfit.inference.sampling.importance import log_prior
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.target import Target
from latentfit.kernels.forecast import Forecast
from latentfit.models.base import Model, SampledModel

# Candidates times rows between two checkpoints, for a model in plain Python.
PLAIN_ROWS = 12_000
INNER_DRAWS = 96
"""The values of the response's parameters under which one slow prediction is scored."""
INNER_BATCH = 512


def to_values(target: Target, z: Floats) -> Floats:
    """The free parameters' values."""
    return target.prior.to_values(ndtr(z))


def to_probit(target: Target, values: Floats, limit: float = 8.0) -> Floats:
    return np.asarray(np.clip(ndtri(target.prior.to_unit(values)), -limit, limit))


class Likelihood:
    """Exact, with an axis for each free parameter. What is impossible gets minus infinity."""

    def __init__(self, target: Target, checkpoint: Checkpoint) -> None:
        self.target, self._checkpoint = target, checkpoint
        self.evaluations = 0
        self.particles: int | None = None
        self.axes: Ints = np.arange(len(target.free))
        """The free parameters that a sampler moves."""

    @property
    def dimensions(self) -> int:
        """With nothing to move there is one idle axis, which spares samplers a special case."""
        return max(1, len(self.axes))

    def __call__(self, z: Floats) -> Floats:
        target = self.target
        candidates = target.completed(to_values(target, z[:, self.axes]))
        self.evaluations += len(z)
        chunk = max(1, (BATCHED_ROWS if target.is_batched else PLAIN_ROWS) // len(target.series))
        scores = np.empty(len(z))
        for first in range(0, len(z), chunk):
            self._checkpoint()
            scores[first : first + chunk] = -target.nll_batch(candidates[first : first + chunk]).nll
        return scores

    @contextmanager
    def at_precision(self, factor: float) -> Iterator[None]:
        """For a while, a sampled model has so many times its particles."""
        usual = self.particles
        self.particles = usual and math.ceil(usual * factor)
        try:
            yield
        finally:
            self.particles = usual

    def whole(self, z: Floats) -> tuple[Floats, Ints]:
        """For points that it has scored: every free parameter, and the seed of the model's run."""
        return z[:, self.axes], np.zeros(len(z), np.int64)


class NestedLikelihood(Likelihood):
    """For slow predictions: a sampler moves only the model's parameters.

    The response's are integrated out by importance sampling, which needs no new prediction. The
    estimate is unbiased, as is a sampled model's from a fresh seed. So a sampler that keeps each
    point's value is exact (Andrieu & Roberts, 2009).
    """

    def __init__(
        self,
        target: Target,
        checkpoint: Checkpoint,
        rng: np.random.Generator,
        particles: int | None = None,
    ) -> None:
        super().__init__(target, checkpoint)
        self._rng, self.particles = rng, particles
        own = {target.tie.get(p.name, p.name) for p in target.model.parameters}
        moved = [p.name in own or not target.response.is_compiled for p in target.free]
        self.axes, self._inner = np.flatnonzero(moved), np.flatnonzero(np.logical_not(moved))
        self._scorer = target.response.scorer(target.series)
        self._proposal = Mixture.standard(len(self._inner))
        self._kept: dict[bytes, tuple[Floats, int]] = {}

    def __call__(self, z: Floats) -> Floats:
        batches = range(0, len(z), INNER_BATCH)
        return np.concatenate([self._batch(z[first : first + INNER_BATCH]) for first in batches])

    def whole(self, z: Floats) -> tuple[Floats, Ints]:
        points, seeds = zip(*(self._kept[row.tobytes()] for row in z), strict=True)
        return np.array(points), np.array(seeds)

    def _batch(self, z: Floats) -> Floats:
        target, rng = self.target, self._rng
        shape = len(z), INNER_DRAWS if len(self._inner) else 1
        points, log_weights = np.empty((*shape, len(target.free))), np.zeros(shape)
        points[..., self.axes] = z[:, None, : len(self.axes)]
        if len(self._inner):
            inner = self._proposal.draw(math.prod(shape), rng)
            points[..., self._inner] = inner.reshape(*shape, -1)
            log_weights += (log_prior(inner) - self._proposal.log_density(inner)).reshape(shape)
        values = to_values(target, points.reshape(math.prod(shape), len(target.free)))
        candidates = target.completed(values).reshape(*shape, -1)
        seeds = rng.integers(2**32, size=len(z)).tolist()
        for own, rows, seed in zip(log_weights, candidates, seeds, strict=True):
            own += self._scores(rows, seed)

        picks = (log_weights + rng.gumbel(size=shape)).argmax(axis=1)
        picked = points[np.arange(len(z)), picks]
        self._kept |= zip(map(np.ndarray.tobytes, z), zip(picked, seeds, strict=True), strict=True)
        scores = np.logaddexp.reduce(log_weights, axis=1) - math.log(shape[1])
        self._adapt(picked[np.isfinite(scores) & (scores >= np.median(scores))][:, self._inner])
        return np.asarray(scores)

    def _scores(self, candidates: Floats, seed: int) -> Floats:
        """Of candidates that share the model's parameters."""
        self._checkpoint()
        self.evaluations += 1
        target = self.target
        point = dict(zip((p.name for p in target.parameters), candidates[0].tolist(), strict=True))
        with np.errstate(all="ignore"):
            try:
                prediction = predicted(target, point, self.particles, seed)
            except ImpossibleError:
                return np.full(len(candidates), -np.inf)
            forecast = Forecast.repeating(prediction, len(candidates))
            nll = self._scorer(forecast, candidates[:, len(target.model.parameters) :])
        return np.where(np.isfinite(nll), -nll, -np.inf)

    def _adapt(self, inner: Floats) -> None:
        """Only later batches use it, so no estimate is biased."""
        count, axes = inner.shape
        if axes and count >= 5 * axes:
            fitted = Mixture.fit(inner, self._rng, components=1, iterations=2).widened(0.3)
            self._proposal = Mixture.pooled([fitted, Mixture.standard(axes)], [0.85, 0.15])


def predicted(
    target: Target, point: dict[str, float], particles: int | None, seed: int
) -> Prediction:
    if isinstance(target.model, SampledModel):
        return target.sample(point, particles or target.model.particles, seed)
    return target.predict(point)


def likelihood_of(
    target: Target, checkpoint: Checkpoint, rng: np.random.Generator, particles: int | None = None
) -> Likelihood:
    # A model with a `score` of its own may not be scoring its prediction.
    plain = not target.is_batched and type(target.model).score is Model.score
    if target.is_sampled or (plain and target.response.is_compiled):
        return NestedLikelihood(target, checkpoint, rng, particles)
    return Likelihood(target, checkpoint)
