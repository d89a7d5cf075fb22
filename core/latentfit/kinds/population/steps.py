"""A population's steps: each series' start, stretches of the chains, and each series' checks."""

from collections.abc import Sequence

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.inference.population import chains
from latentfit.inference.population.emulator import (
    CHECKED_POINTS,
    CHECKING_RUNS,
    RUNS,
    Emulator,
    emulate,
    places,
)
from latentfit.inference.population.hierarchy import Hierarchy
from latentfit.inference.population.likelihood import CohortLikelihood
from latentfit.inference.population.sites import Sites
from latentfit.inference.records import Output
from latentfit.inference.request import Checkpoint, random_stream
from latentfit.inference.sampling.likelihood import Likelihood, to_probit
from latentfit.inference.sampling.sampler import FARTHEST_START, sample_posterior
from latentfit.inference.sampling.tempering import Schedule, temper
from latentfit.inference.step import REFERENCE_ROWS, Step
from latentfit.inference.target import Target
from latentfit.jobs.evidence.predictive import REPEATS, replays, statistics

PLACES = 128
_SWARM = Schedule(384, 0.4, 1, 1, 3)
_FILTER_SECONDS = 1e-3
_SCORINGS_PER_SWEEP = 9


def start_effort(target: Target) -> float:
    """Of a series' own posterior. The chains seldom find a narrow mode that it has missed."""
    return 1.0 if target.is_piecewise else 0.2


def sweep_seconds(targets: Sequence[Target]) -> float:
    """A rough CPU cost. It sets the length of a step, and so reads nothing but the targets."""
    first, rows = targets[0], sum(len(target.series) for target in targets)
    per_series = 2e-4 if first.is_sampled else 1e-5
    # A search's cost tells the cheap learners from the dear ones.
    compiled = 2.5e-7 * min(1, 0.1 + first.model.search_seconds)
    per_row = compiled if first.is_batched or first.is_sampled else 2.5e-5
    return 0.002 + _SCORINGS_PER_SWEEP * (per_series * len(targets) + per_row * rows)


class StartStep(Step):
    """One series on its own. The request has `seed`, `effort` and the separate fit as `start`."""

    name = "population-start"
    version = 2

    @property
    def seconds(self) -> float:
        (target,) = self.targets
        exact = (2 if target.is_piecewise else 0.15) if target.is_batched else 3
        searches = RUNS * _FILTER_SECONDS if target.is_sampled else exact
        return 0.01 + searches * target.model.search_seconds * len(target.series) / REFERENCE_ROWS

    def run(self, checkpoint: Checkpoint) -> Output:
        (target,), asked = self.targets, self.request
        rng = random_stream(target.content(), asked["seed"], "start")
        emulator = emulate(target, rng, checkpoint) if target.is_sampled else None
        z = places(emulator, rng) if emulator else self._draws(target, rng, checkpoint)
        size = len(target.free)
        return {
            "places": z[:PLACES].T.astype(np.float32),
            "sites": Sites.fit(z.T, np.zeros(size), np.ones(size), rng),
            "emulator": emulator and emulator.to_json(),
        }

    def _draws(self, target: Target, rng: np.random.Generator, checkpoint: Checkpoint) -> Floats:
        """One swarm is enough for a smooth likelihood, unless it misses the separate fit's peak."""
        asked, size = self.request, len(target.free)
        starts = [] if asked["start"] is None else [asked["start"]]
        if starts and target.is_batched and not target.is_piecewise:
            score = Likelihood(target, checkpoint)
            z = rng.permutation(temper(score, size, _SWARM, rng))
            if score(z).max() > score(to_probit(target, starts[0][None], FARTHEST_START))[0] - size:
                return z
        points = [target.point(start) for start in starts]
        return sample_posterior(
            target, asked["seed"], effort=asked["effort"], starts=points, checkpoint=checkpoint
        ).z


class ChainStep(Step):
    """So many more `sweeps` of one group of chains, from its `state` or from the `starts`."""

    name = "population-chains"
    version = 2

    @property
    def seconds(self) -> float:
        return float(self.request["sweeps"] * sweep_seconds(self.targets))

    def run(self, checkpoint: Checkpoint) -> Output:
        asked = self.request
        hierarchy, starts = Hierarchy(**asked["hierarchy"]), asked["starts"]
        pairs = zip(self.targets, asked["emulators"], strict=False)
        likelihood = CohortLikelihood(
            self.targets, [Emulator(target, **each) for target, each in pairs]
        )
        own = Sites(*asked["sites"])
        if starts is None:
            state = chains.State.from_json(asked["state"], hierarchy)
        else:
            state = chains.start(hierarchy, likelihood, starts, asked["key"])
        state, stretch = chains.advance(
            hierarchy, likelihood, own, state, asked["sweeps"], checkpoint
        )
        return {"state": state.to_json(), **stretch._asdict()}


class CheckStep(Step):
    """One series' simulated repeats under the draws `z`, and the error of its `emulator`."""

    name = "population-check"
    version = 2

    @property
    def seconds(self) -> float:
        (target,) = self.targets
        filters = (REPEATS + CHECKED_POINTS * CHECKING_RUNS) * _FILTER_SECONDS * target.is_sampled
        return (
            ((0.03 if target.is_batched else 0.4) + filters) * len(target.series) / REFERENCE_ROWS
        )

    def run(self, checkpoint: Checkpoint) -> Output:
        (target,), asked = self.targets, self.request
        series, z = target.series, asked["z"].astype(np.float64)
        rng, ratings = random_stream(self.identity), [series.ratings]
        seeds = rng.integers(2**32, size=len(z))
        for point, prediction, _ in replays(target, z, seeds, None, checkpoint):
            noise = rng.standard_normal(len(series))
            ratings.append(target.response.draw(prediction, series, point, noise))
        emulator = asked["emulator"] and Emulator(target, **asked["emulator"])
        return {
            "statistics": list(statistics(series, np.array(ratings), asked["states"])),
            "errors": emulator and emulator.errors(z, rng, checkpoint),
        }
