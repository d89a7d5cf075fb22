"""Figures of a study. Each function returns a matplotlib `Figure`, to restyle or to `savefig`.

A figure with nothing to show raises a `SpecError` that says why.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentfit.figures.behaviour import relation as relation
    from latentfit.figures.behaviour import reversal_curves as reversal_curves
    from latentfit.figures.differences import bic_differences as bic_differences
    from latentfit.figures.differences import cross_validation as cross_validation
    from latentfit.figures.estimates import parameters as parameters
    from latentfit.figures.estimates import restarts as restarts
    from latentfit.figures.recovery import parameter_recovery as parameter_recovery
    from latentfit.figures.recovery import recovery_matrices as recovery_matrices
    from latentfit.figures.structure import posteriors as posteriors
    from latentfit.figures.trajectories import participant as participant

# Loaded on first use, so that the figures can be listed without loading matplotlib.
_HOMES = {
    "bic_differences": "differences",
    "cross_validation": "differences",
    "parameter_recovery": "recovery",
    "parameters": "estimates",
    "participant": "trajectories",
    "posteriors": "structure",
    "recovery_matrices": "recovery",
    "relation": "behaviour",
    "restarts": "estimates",
    "reversal_curves": "behaviour",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
