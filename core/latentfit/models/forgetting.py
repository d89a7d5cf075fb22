"""Forgetting: a cause is as likely as it has been frequent of late."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from latentfit.data.parameters import LOGIT, OPEN_UNIT, Parameter
from latentfit.models.latent_cause import MEAN, NU, STRENGTH, History, LatentCauseModel, Move

if TYPE_CHECKING:
    from latentfit.kernels.particle_filter import RecencyPrior


class Forgetting(LatentCauseModel):
    name = "forgetting"
    description = "A latent-cause learner whose causes fade: after a break, every cue is feared."
    parameters = (
        NU,
        STRENGTH,
        MEAN,
        Parameter(
            "retention",
            (0.3, 0.99),
            "The share of a cause's weight that outlasts one trial",
            scale=LOGIT,
            limits=OPEN_UNIT,
            typical=(0.5, 0.92),
        ),
    )
    preset = MappingProxyType(
        {
            "nu": 0.2,
            "retention": 0.85,
            "a_cue": 0.001,
            "b_cue": 0.001,
            "a_outcome": 0.001,
            "b_outcome": 0.001,
        }
    )
    closed_limits = MappingProxyType({"retention": (0, 1)})
    particles = 100
    search_seconds = 1.5
    restart_seconds = 0.8

    def moves(self, values: Mapping[str, Any], history: History) -> Iterator[tuple[Move, float]]:
        nu, retention = values["nu"], values["retention"]
        weights: defaultdict[int, float] = defaultdict(float)
        for trial, move in enumerate(history):
            weights[move.cause] += retention ** (len(history) - trial)
        total = sum(weights.values()) + nu
        for cause, weight in weights.items():
            yield Move(cause), weight / total
        yield Move(cause=len(weights)), nu / total

    def compiled_prior(self, values: Mapping[str, Any]) -> "RecencyPrior":
        from latentfit.kernels.particle_filter import RecencyPrior

        return RecencyPrior(values["nu"], values["retention"])
