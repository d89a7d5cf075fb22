"""A plan's steps: how well simulated series are measured, and one question's power."""

from dataclasses import fields, replace
from functools import partial

import numpy as np

from latentfit.analysis.power import (
    Correlation,
    Difference,
    Leadership,
    Question,
    power_of,
    size_needed,
)
from latentfit.data.arrays import Floats
from latentfit.inference.population.emulator import emulate
from latentfit.inference.procedure import fit_whole
from latentfit.inference.records import Output
from latentfit.inference.request import Checkpoint, FitRequest, random_stream
from latentfit.inference.sampling.importance import clipped, log_prior
from latentfit.inference.sampling.likelihood import Likelihood, predicted, to_values
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.sampling.sampler import sample_posterior
from latentfit.inference.sampling.tempering import Schedule, temper
from latentfit.inference.step import REFERENCE_ROWS, Step, fit_seconds
from latentfit.inference.target import Target
from latentfit.jobs.evidence.sampling import SEARCH_SHARE, PosteriorStep
from latentfit.simulation.people import until_possible

SECONDS_PER_DRAWN_PERSON, SECONDS_PER_VERDICT = 1.5e-6, 3e-3
"""Per cohort that is asked for, and so with its bootstrap."""
USUAL_SIZE, SIZES_PER_SEARCH = 200, 2.5
_SWARM, _WEIGHED = Schedule(256, 0.4, 1, 1, 2), 1536


class PrecisionStep(Step):
    """How precisely simulated ratings measure z, on each target's schedule.

    Each z is drawn around one of the `centres`, with the `covariance`. As in expectation
    propagation (Minka, 2001), the precision is the posterior's less that prior's.
    """

    name = "plan-precisions"

    @property
    def seconds(self) -> float:
        first, rows = self.targets[0], sum(len(target.series) for target in self.targets)
        search = (0.05 if first.is_batched else 1) * first.model.search_seconds
        return 0.008 * len(self.targets) + search * rows / REFERENCE_ROWS

    def run(self, checkpoint: Checkpoint) -> Output:
        rng = random_stream(*self.request["seed"], "precisions")
        pairs = zip(self.targets, self.request["centres"], strict=True)
        return {"precisions": np.array([self._of(*pair, rng, checkpoint) for pair in pairs])}

    def _of(
        self, schedule: Target, centre: Floats, rng: np.random.Generator, checkpoint: Checkpoint
    ) -> Floats:
        factor, size = np.linalg.cholesky(self.request["covariance"]), len(centre)
        target = until_possible(
            lambda: rated(schedule, rng.normal(size=size) @ factor.T + centre, rng)
        )
        of_z = (
            emulate(target, rng, checkpoint).log_likelihood
            if target.is_sampled
            else Likelihood(target, checkpoint)
        )

        def score(white: Floats) -> Floats:
            return of_z(centre + white @ factor.T)

        swarm = temper(score, size, _SWARM, rng)
        proposal = Mixture.fit(swarm, rng, components=_SWARM.components, iterations=3).widened()
        white = proposal.draw(_WEIGHED, rng)
        weights = clipped(score(white) + log_prior(white) - proposal.log_density(white))
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(white.T, aweights=weights)))
        axes = np.linalg.solve(factor.T, axes)
        return np.asarray(axes * np.maximum(1 / variances.clip(1e-6) - 1, 0) @ axes.T)


def rated(schedule: Target, z: Floats, rng: np.random.Generator) -> Target:
    """With the ratings of a person at z."""
    point, series = schedule.point(to_values(schedule, z[None])[0]), schedule.series
    prediction = predicted(schedule, point, None, int(rng.integers(2**32)))
    ratings = schedule.response.draw(prediction, series, point, rng.standard_normal(len(series)))
    return replace(schedule, series=series.with_ratings(ratings))


class MeansStep(Step):
    """A posterior job's search and sampling, of which only the means and the evidence are kept.

    The request has the `seed`, `effort`, `search` and `restarts`.
    """

    name = "posterior-means"

    @property
    def _search(self) -> FitRequest:
        stated = {each.name: getattr(self.targets[0], each.name) for each in fields(Target)}
        effort = self.request["effort"] * SEARCH_SHARE
        return FitRequest(**{**stated, **self.request, "effort": effort})

    @property
    def seconds(self) -> float:
        return fit_seconds(self._search) + PosteriorStep(self.targets, self.request).seconds

    def run(self, checkpoint: Checkpoint) -> Output:
        (target,), (best, _) = self.targets, fit_whole(self._search, checkpoint)
        posterior = sample_posterior(
            target,
            self.request["seed"],
            effort=self.request["effort"],
            starts=[target.point(target.free_values(best.parameters))],
            checkpoint=checkpoint,
        )
        means = to_values(target, posterior.z).mean(axis=0).tolist()
        return {
            "means": dict(zip((p.name for p in target.free), means, strict=True)),
            "log_evidence": posterior.log_evidence,
            "settled": bool(posterior.settled),
        }


class PowerStep(Step):
    """The request has the `test`, what its question holds, and `size`, `cohorts` and `seed`.

    With no size, it searches for the one that has the wanted power.
    """

    name = "power"
    version = 2

    @property
    def seconds(self) -> float:
        asked = self.request
        verdict = SECONDS_PER_VERDICT * (asked["test"] == "model")
        size, repeats = (asked["size"], 1) if asked["size"] else (USUAL_SIZE, SIZES_PER_SEARCH)
        return float(repeats * asked["cohorts"] * (verdict + size * SECONDS_PER_DRAWN_PERSON))

    def run(self, checkpoint: Checkpoint) -> Output:
        asked = self.request
        # The same for every design and effect, so that chance does not decide between them.
        stream = partial(random_stream, asked["seed"], "power", asked["test"], asked["size"])
        if asked["size"] is None:
            return size_needed(self._question, asked["cohorts"], stream, checkpoint)._asdict()
        return power_of(
            self._question, asked["size"], asked["cohorts"], stream, checkpoint
        )._asdict()

    @property
    def _question(self) -> Question:
        asked = self.request
        if asked["test"] == "model":
            return Leadership(asked["evidence"], np.array(asked["shares"]), asked["leader"])
        test = Correlation if asked["test"] == "correlation" else Difference
        return test(asked["true"], asked["estimates"], asked["effect"])
