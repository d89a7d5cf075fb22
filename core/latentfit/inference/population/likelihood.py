"""The log likelihoods of many series at once, each at its own points."""

from collections.abc import Sequence

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.inference.population.emulator import Emulator
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.target import Target
from latentfit.models.base import Model


class Likelihood:
    """The targets differ in their series alone. A sampled model needs an emulator for each."""

    def __init__(self, targets: Sequence[Target], emulators: Sequence[Emulator] = ()) -> None:
        self._targets, self._emulators = targets, emulators
        model, response = targets[0].model, targets[0].response
        self._forecast, self._own = model.forecast, len(model.parameters)
        self._scorers = []
        if type(model).score_batch is Model.score_batch and model.forecasts_for(response):
            self._scorers = [[(p, response.scorer(p)) for _, p in each.parts] for each in targets]

    def __call__(self, z: Floats, wanted: Bools | None = None) -> Floats:
        """`[series, point]`, from z as `[series, parameter, point]`.

        It is -inf where the ratings are impossible, and for the series that are not `wanted`.
        """
        series = list(range(len(z))) if wanted is None else np.flatnonzero(wanted).tolist()
        nll, first = np.full((len(z), z.shape[2]), np.inf), self._targets[0]
        points = z[series].transpose(0, 2, 1)
        free = to_values(first, points).reshape(-1, z.shape[1])
        values = first.completed(free).reshape(*points.shape[:2], -1)
        with np.errstate(all="ignore"):
            if self._emulators:
                for s, its_z, candidates in zip(series, points, values, strict=True):
                    emulator = self._emulators[s]
                    nll[s] = emulator.nll(emulator.predictions(its_z), candidates)
            elif self._scorers:
                # `nll_batch` without its checks, which would cost more than the kernels do.
                learners, raters = map(_in_lanes, np.split(values, [self._own], axis=2))
                for s, learner, rater in zip(series, learners, raters, strict=True):
                    (part, score), *more = self._scorers[s]
                    nll[s] = score(self._forecast(learner, part), rater)
                    for part, score in more:
                        nll[s] += score(self._forecast(learner, part), rater)
            else:
                for s, candidates in zip(series, values, strict=True):
                    nll[s] = self._targets[s].nll_batch(candidates).nll
        return np.where(np.isfinite(nll), -nll, -np.inf)


def _in_lanes(values: Floats) -> Floats:
    """The same array, laid out so that the kernels need no copy of it."""
    return np.ascontiguousarray(values.transpose(0, 2, 1)).transpose(0, 2, 1)
