"""Updating: a cause is as likely as it has been frequent, however long ago that was."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from latentfit.models.latent_cause import MEAN, NU, STRENGTH, History, LatentCauseModel, Move

if TYPE_CHECKING:
    from latentfit.kernels.particle_filter import RecencyPrior


class Updating(LatentCauseModel):
    name = "updating"
    description = "A latent-cause learner whose causes never fade: slow extinction, no recovery."
    parameters = (replace(NU, weak=True), replace(STRENGTH, weak=True), MEAN)
    preset = MappingProxyType(
        {"nu": 0.2, "a_cue": 0.001, "b_cue": 0.001, "a_outcome": 0.001, "b_outcome": 0.001}
    )
    particles = 50
    search_seconds = 0.8
    restart_seconds = 0.6

    def moves(self, values: Mapping[str, Any], history: History) -> Iterator[tuple[Move, float]]:
        nu = values["nu"]
        trials = Counter(move.cause for move in history)
        for cause, n in trials.items():
            yield Move(cause), n / (len(history) + nu)
        yield Move(cause=len(trials)), nu / (len(history) + nu)

    def compiled_prior(self, values: Mapping[str, Any]) -> "RecencyPrior":
        from latentfit.kernels.particle_filter import RecencyPrior

        return RecencyPrior(values["nu"], retention=1.0)
