"""The log likelihoods of many series at once, each at its own points."""

from collections.abc import Callable, Sequence

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.inference.population.emulator import Emulator
from latentfit.inference.target import Target
from latentfit.kernels.forecast import WIDTH, KernelForecast, KernelScorer, from_lanes
from latentfit.models.base import Model


class CohortLikelihood:
    """The targets differ in their series alone. A sampled model needs an emulator for each.

    It gives what their `nll_batch` gives, from the same forecasts and scorers. Where each of those
    is one kernel, all the series take one compiled call.
    """

    def __init__(self, targets: Sequence[Target], emulators: Sequence[Emulator] = ()) -> None:
        self._targets, self._emulators, first = targets, emulators, targets[0]
        model, response = first.model, first.response
        self._forecast, self._own = model.forecast, len(model.parameters)
        self._scorers, self._compiled = [], None
        direct = type(model).score_batch is Model.score_batch and model.forecasts_for(response)
        if direct and not emulators:
            self._scorers = [[(p, response.scorer(p)) for _, p in each.parts] for each in targets]
            self._compiled = self._in_one_call()

    def __call__(self, z: Floats, wanted: Bools | None = None) -> Floats:
        """`[series, point]`, from z as `[series, parameter, point]`.

        It is -inf where the ratings are impossible, and for the series that are not `wanted`.
        """
        count, points = len(z), z.shape[2]
        wanted = np.ones(count, bool) if wanted is None else wanted
        learners, raters = self._values(z)
        if self._compiled:
            nll = self._compiled(learners, raters, wanted).reshape(count, -1)[:, :points]
        else:
            nll = np.zeros((count, points))
            with np.errstate(all="ignore"):
                for s in np.flatnonzero(wanted).tolist():
                    rows = from_lanes(learners[s], points), from_lanes(raters[s], points)
                    nll[s] = self._score(s, z[s].T, *rows)
        return np.where(np.isfinite(nll) & wanted[:, None], -nll, -np.inf)

    def _values(self, z: Floats) -> tuple[Floats, Floats]:
        """The model's parameters and the response's, each `[series, block, parameter, lane]`."""
        from latentfit.kernels.many import to_units

        first, (count, size, points) = self._targets[0], z.shape
        if spare := -points % WIDTH:
            z = np.pad(z, [(0, 0), (0, 0), (0, spare)], mode="edge")
        blocks = z.reshape(count, size, -1, WIDTH).swapaxes(1, 2)
        units = to_units(np.ascontiguousarray(blocks, dtype=np.float64))
        priors, (constants, places, sources) = first.prior.by_name.values(), first.layout
        free = [prior.to_value(unit) for prior, unit in zip(priors, units, strict=True)]
        values = np.empty((*blocks.shape[:2], len(constants), WIDTH))
        values[:] = constants[:, None]
        for place, source in zip(places.tolist(), sources.tolist(), strict=True):
            values[:, :, place] = free[source]
        return values[:, :, : self._own].copy(), values[:, :, self._own :].copy()

    def _score(self, s: int, z: Floats, learner: Floats, rater: Floats) -> Floats:
        if self._scorers:
            # `nll_batch` without its checks, which would cost more than the kernels do.
            (part, score), *more = self._scorers[s]
            nll = score(self._forecast(learner, part), rater)
            for part, score in more:
                nll = nll + score(self._forecast(learner, part), rater)
            return nll
        candidates = np.hstack([learner, rater])
        if self._emulators:
            return self._emulators[s].nll(self._emulators[s].predictions(z), candidates)
        return self._targets[s].nll_batch(candidates).nll

    def _in_one_call(self) -> Callable[[Floats, Floats, Bools], Floats] | None:
        from latentfit.kernels.many import in_one_call

        first, found = self._targets[0], []
        middle = first.prior.to_values(np.full((1, len(first.free)), 0.5))
        learner = first.completed(middle)[:, : self._own]
        for s, parts in enumerate(self._scorers):
            for part, scorer in parts:
                find = self._forecast(learner, part).find_expectancy
                if not (isinstance(find, KernelForecast) and isinstance(scorer, KernelScorer)):
                    return None
                # A subclass may hand its parent's kernel other values than its own.
                if find.candidates is not learner:
                    return None
                found.append((s, find, scorer))
        return in_one_call(found)
