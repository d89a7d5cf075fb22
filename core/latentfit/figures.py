"""Figures of a study. Each function returns a matplotlib `Figure`, to restyle or to `savefig`.

A figure with nothing to show raises a `SpecError` that says why.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from latentfit.drawing.behaviour import (
    gradient,
    learning_curves,
    relation,
    renewal,
    reversal_curves,
)
from latentfit.report import catalogue
from latentfit.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "bic_differences", "cross_validation", "draw", "gradient", "learning_curves", "names",
    "parameter_recovery", "parameters", "participant", "posteriors", "recovery_matrices",
    "relation", "renewal", "restarts", "reversal_curves",
]  # fmt: skip


def names(result: Result, participant: str | None = None) -> list[str]:
    """The figures that this result has: of the study, or else of one participant."""
    return [figure.name for figure in catalogue.available(result, participant)]


def draw(result: Result, name: str, participant: str | None = None) -> "Figure":
    """Any of the figures in `names`."""
    return catalogue.draw(result, name, participant)


def bic_differences(result: Result, pair: Sequence[str] | None = None) -> "Figure":
    """The first model's BIC minus each other's, or that of a pair, with any calibration."""
    return catalogue.draw(result, "bic_differences", pair=pair)


def cross_validation(result: Result) -> "Figure":
    """The first model's negative log likelihood of held-out ratings, minus each other's."""
    return draw(result, "cross_validation")


def parameters(result: Result) -> "Figure":
    """Each free parameter's estimates between its bounds, by session and cue."""
    return draw(result, "parameters")


def recovery_matrices(result: Result) -> "Figure":
    """The confusion matrix, its inversion, and the mean BICs."""
    return draw(result, "recovery_matrices")


def parameter_recovery(result: Result) -> "Figure":
    """True against recovered values, each model fitted to its own simulations."""
    return draw(result, "parameter_recovery")


def participant(result: Result, participant: str) -> "Figure":
    """One person's ratings, with each model's prediction, uncertainty and inferred states."""
    return draw(result, "participant", participant)


def posteriors(result: Result, participant: str) -> "Figure":
    """The hidden causes and contexts that a model inferred for one person."""
    return draw(result, "posteriors", participant)


def restarts(result: Result, participant: str) -> "Figure":
    """Each fit's runs of BADS, sorted by likelihood, against the fit that is reported."""
    return draw(result, "restarts", participant)
