"""Remembering: each trial gets a context, which tends to persist, and then a cause within it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from latentfit.data.errors import SpecError
from latentfit.data.parameters import LOG, LOGIT, OPEN_UNIT, POSITIVE, Parameter
from latentfit.models.base import checked_values
from latentfit.models.latent_cause import MEAN, NU, STRENGTH, History, LatentCauseModel, Move

if TYPE_CHECKING:
    from latentfit.kernels.contexts import ContextPrior

GAMMA = Parameter("gamma", (1e-12, 1e12), "How readily a new table serves a new cause")
CONTEXT_COUNTS = ("redraws", "all_trials")
"""What makes a context popular: the draws that landed on it, or all of its trials."""


class Remembering(LatentCauseModel):
    name = "remembering"
    description = "A latent-cause learner whose contexts recur: after a break, old fear returns."
    parameters = (
        replace(NU, description="How readily a context opens a new table", weak=True),
        STRENGTH,
        MEAN,
        Parameter(
            "alpha",
            (0.1, 30),
            "How readily a draw opens a new context",
            scale=LOG,
            limits=POSITIVE,
            typical=(2, 20),
            weak=True,
        ),
        Parameter(
            "eta",
            (0.5, 0.995),
            "The probability of staying in the context without a draw",
            scale=LOGIT,
            limits=OPEN_UNIT,
            typical=(0.8, 0.98),
            weak=True,
        ),
    )
    preset = MappingProxyType(
        {
            "nu": 0.5,
            "alpha": 5.0,
            "eta": 0.8,
            "gamma": 1.0,
            "a_cue": 1e-7,
            "b_cue": 1e-7,
            "a_outcome": 0.005,
            "b_outcome": 1e-7,
        }
    )
    hidden = ("cause", "context")
    closed_limits = MappingProxyType({"alpha": (0, POSITIVE[1]), "eta": (0, 1)})
    particles = 200
    search_seconds = 4.0
    restart_seconds = 1.4

    def moves(self, values: Mapping[str, Any], history: History) -> Iterator[tuple[Move, float]]:
        for context, drawn, p_context in _context_moves(values, history):
            for cause, new_table, p_cause in _cause_moves(values, history, context):
                yield Move(cause, context, drawn, new_table), p_context * p_cause

    def compiled_prior(self, values: Mapping[str, Any]) -> "ContextPrior":
        from latentfit.kernels.contexts import ContextPrior

        stays_count = values["context_counts"] == "all_trials"
        return ContextPrior(
            values["nu"], values["alpha"], values["eta"], values["gamma"], stays_count
        )

    def accept(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Also takes `gamma` and `context_counts`, which a fit leaves at their defaults."""
        counts = given.get("context_counts", "redraws")
        if counts not in CONTEXT_COUNTS:
            message = f"must be 'redraws' or 'all_trials', not {counts!r}."
            raise SpecError(message, field="context_counts")
        gamma = given.get("gamma")
        # In a table of fits, another model's parameter of this name leaves an empty cell.
        if gamma is None or (isinstance(gamma, float) and math.isnan(gamma)):
            gamma = 1.0
        values = super().accept(given) | checked_values((GAMMA,), {"gamma": gamma})
        return values | {"context_counts": counts}


def _context_moves(
    values: Mapping[str, Any], history: History
) -> Iterator[tuple[int, bool, float]]:
    """Each context, whether it is reached by a draw, and the probability."""
    if not history:
        yield 0, True, 1.0
        return
    eta, alpha = values["eta"], values["alpha"]
    stays_count = values["context_counts"] == "all_trials"
    draws = Counter(move.context for move in history if move.drawn or stays_count)
    yield history[-1].context, False, eta
    for context, n in draws.items():
        yield context, True, (1 - eta) * n / (draws.total() + alpha)
    yield len(draws), True, (1 - eta) * alpha / (draws.total() + alpha)


def _cause_moves(
    values: Mapping[str, Any], history: History, context: int
) -> Iterator[tuple[int, bool, float]]:
    """Each cause, whether it is reached by a new table, and the probability."""
    nu, gamma = values["nu"], values["gamma"]
    seated = Counter(move.cause for move in history if move.context == context)
    tables = Counter(move.cause for move in history if move.new_table)
    for cause, n in seated.items():
        yield cause, False, n / (seated.total() + nu)
    new_table = nu / (seated.total() + nu)
    for cause, m in tables.items():
        yield cause, True, new_table * m / (tables.total() + gamma)
    yield len(tables), True, new_table * gamma / (tables.total() + gamma)
