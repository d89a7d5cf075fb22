"""A plan's steps: one simulated series' posterior means, and one question's power at one size."""

from dataclasses import fields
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
from latentfit.inference.procedure import fit_whole
from latentfit.inference.records import Output
from latentfit.inference.request import Checkpoint, FitRequest, random_stream
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.sampling.sampler import sample_posterior
from latentfit.inference.step import Step, fit_seconds
from latentfit.inference.target import Target
from latentfit.jobs.evidence.sampling import SEARCH_SHARE, PosteriorStep

SECONDS_PER_DRAWN_PERSON, SECONDS_PER_VERDICT = 1.5e-6, 3e-3
"""Per cohort that is asked for, and so with its bootstrap."""
USUAL_SIZE, SIZES_PER_SEARCH = 200, 2.5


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
