"""Independent runs of importance sampling, and what they say together."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.forecast import to_lanes
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.sampling.weights import effective_size, log_mean, log_prior, relative


class Run(NamedTuple):
    """Draws from a proposal that was settled before any of them was made."""

    proposal: Mixture
    z: Floats
    log_likelihood: Floats

    def log_weights(self) -> Floats:
        return self.log_likelihood + log_prior(self.z) - self.proposal.log_density(self.z)


class Pool:
    """The runs' draws, weighed as if all came from the mean of their proposals.

    So a mode that only one run found counts in full. The error is the jackknife's over whole
    runs, proposal and all, which is large in just that case.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.z = np.concatenate([run.z for run in runs])
        sizes, lanes = np.array([len(run.z) for run in runs]), to_lanes(self.z)
        intensities = np.empty((len(runs), len(self.z)))
        for row, run in zip(intensities, runs, strict=True):
            row[:] = len(run.z) * np.exp(run.proposal.log_density_of_lanes(lanes)[: len(row)])
        total = intensities.sum(axis=0)
        self.log_joint = np.concatenate([run.log_likelihood for run in runs]) + log_prior(self.z)
        self.log_weights = self.log_joint - np.log(total / len(total))
        self.log_evidence = log_mean(self.log_weights)
        self.weights = relative(self.log_weights)
        self.weights /= self.weights.sum()
        self.effective_draws = effective_size(self.weights)

        owner, without = np.repeat(np.arange(len(runs)), sizes), []
        for number, own in enumerate(intensities):
            others = owner != number
            rest = np.maximum(total - own, 1e-15 * total)[others]
            without.append((self.weights * total)[others] @ (1 / rest))
        between = float(np.log(np.maximum(without, 1e-300)).std()) * math.sqrt(len(runs) - 1)
        # A few runs can agree by luck, but not more closely than their weights allow.
        within = math.sqrt(max(0.0, 1 / self.effective_draws - 1 / len(total)))
        self.error = max(between, within)

    @cached_property
    def pareto_k(self) -> float:
        """The shape of the weights' tail (Vehtari et al., 2024). NaN where they have none."""
        # It takes over a second to import.
        from arviz_stats.base import array_stats

        with np.errstate(all="ignore"):
            weights = relative(self.log_weights)[None]
            return float(array_stats.pareto_khat(weights, r_eff=1, tail="right"))
