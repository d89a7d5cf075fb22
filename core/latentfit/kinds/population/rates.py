"""The learning rates that a typical person's parameters imply, on the study's own schedules.

Every cell meets the same schedules, so that two cells differ only by their parameters.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import combinations_with_replacement, compress
from math import comb

import numpy as np
from scipy.special import ndtr

from latentfit.analysis.hypotheses import LEARNING_RATES
from latentfit.data.arrays import Floats
from latentfit.data.errors import ImpossibleError
from latentfit.inference.records import Output, Rounds
from latentfit.inference.request import Checkpoint, random_stream
from latentfit.inference.sampling.likelihood import predicted, to_values
from latentfit.inference.step import REFERENCE_ROWS, Step
from latentfit.inference.target import Target
from latentfit.jobs.evidence.predictive import ImpliedRates
from latentfit.jobs.fits import Planned
from latentfit.kernels.forecast import from_lanes
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws, of_stage

SCHEDULES, POINTS = 12, 256
MOST_MISFIT = 0.04
"""Of the polynomial, as a share of the rate's SD."""


class RateStep(Step):
    """One schedule's implied rates, at each row of `z`."""

    name = "population-rates"

    @property
    def seconds(self) -> float:
        (target,) = self.targets
        return (0.02 if target.is_batched else 0.4) * len(target.series) / REFERENCE_ROWS

    def run(self, checkpoint: Checkpoint) -> Output:
        (target,) = self.targets
        return {"z": self.request["z"], "rates": _rates_at(target, self.request["z"], checkpoint)}


def _rates_at(target: Target, z: Floats, checkpoint: Checkpoint = lambda: None) -> Floats:
    """`[point, rate]`, and NaN where the model cannot run."""
    values, model = to_values(target, z), target.model
    expectancies = np.full((len(values), len(target.series)), np.nan)
    if model.forecasts_for(target.response) and not target.is_sampled:
        own = target.completed(values)[:, : len(model.parameters)]
        for rows, part in target.parts:
            expectancies[:, rows] = from_lanes(model.forecast(own, part).expectancy, len(own))
    else:
        for seed, point in enumerate(map(target.point, values)):
            checkpoint()
            with suppress(ImpossibleError):
                expectancies[seed] = predicted(target, point, None, seed).expectancy
    return ImpliedRates(target.series)(expectancies)


def implied(cohort: Cohort) -> list[str]:
    """Those of the rates that some schedule has trials for."""
    known = np.any([_defined(target) for target in cohort.targets], axis=0)
    return list(compress(LEARNING_RATES, known)) if cohort.learned else []


def _defined(target: Target) -> Floats:
    """Which of the three rates its schedule has trials for."""
    return np.isfinite(ImpliedRates(target.series)(np.full(len(target.series), 0.5)))


def rate_steps(cohort: Cohort, draws: Draws, seed: int) -> Iterator[Planned]:
    """The points cover the typical people of all cells."""
    rng = random_stream(seed, "rates")
    coefficients = draws.coefficients.reshape(*draws.coefficients.shape[:2], -1)
    rows = cohort.hierarchy.matrix[:, rng.integers(len(cohort.targets), size=POINTS)]
    picked = coefficients[..., rng.integers(coefficients.shape[2], size=POINTS)]
    z = np.einsum("pnk,pkn->np", rows, picked)
    for target in _schedules(cohort):
        step = RateStep([target], {"z": z})
        yield Planned(model=cohort.model, tag={"stage": step.name}, step=step)


def _schedules(cohort: Cohort) -> list[Target]:
    order = random_stream("schedules").permutation(len(cohort.targets))
    shuffled = (cohort.targets[s] for s in order)
    return sorted(shuffled, key=lambda each: -_defined(each).sum())[:SCHEDULES]


class Rates:
    """From the learner's z, `[parameter, draw]`, to `[rate, draw]`.

    A polynomial through the steps' points serves every draw, and averages out a filter's noise.
    It is exact for Rescorla-Wagner's two rates. Where it misses, as it does for the beta models
    with their jumps, the model is run at each draw instead.
    """

    def __init__(self, cohort: Cohort, rounds: Rounds) -> None:
        outputs = [record.load_output() for record in of_stage(rounds, cohort.model, RateStep.name)]
        rates = np.ma.masked_invalid([output["rates"] for output in outputs]).mean(axis=0)
        size, self._cohort = len(cohort.learned), cohort
        known = ndtr(outputs[0]["z"].T[:size])
        self._centre, self._scale = known.mean(axis=1)[:, None], known.std(axis=1)[:, None] + 1e-12
        degree = max(d for d in (1, 2, 3) if d == 1 or comb(size + d, d) <= POINTS / 3)
        self._powers = np.array([*combinations_with_replacement(range(size + 1), degree)])
        features, is_rough = self._features(known).T, False
        self._weights = np.full((rates.shape[1], len(self._powers)), np.nan)
        for own, values in zip(self._weights, rates.T, strict=True):
            if (found := ~np.ma.getmaskarray(values)).sum() > len(self._powers):
                x, y = features[found], values.data[found]
                own[:] = np.linalg.lstsq(x, y)[0]
                is_rough |= bool((y - x @ own).std() > MOST_MISFIT * y.std() + 1e-9)
        self.runs_the_model = is_rough and not cohort.targets[0].is_sampled
        self._run: dict[bytes, Floats] = {}

    def _features(self, unit: Floats) -> Floats:
        factors = np.vstack([np.ones(unit.shape[1]), (unit - self._centre) / self._scale])
        return np.asarray(factors[self._powers].prod(axis=1))

    @cached_property
    def _targets(self) -> list[Target]:
        return _schedules(self._cohort)

    def __call__(self, z: Floats) -> Floats:
        if (key := z.tobytes()) in self._run:
            return self._run[key]
        smooth = np.asarray(self._weights @ self._features(ndtr(z)))
        if not self.runs_the_model:
            return smooth
        # The response's parameters make no difference to a prediction.
        points = np.pad(z.T, ((0, 0), (0, len(self._cohort.designs) - len(z))))
        each = np.ma.masked_invalid([_rates_at(target, points).T for target in self._targets])
        self._run[key] = each.mean(axis=0).filled(smooth)
        return self._run[key]
