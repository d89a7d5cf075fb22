"""Fit learning models to trial-by-trial expectancy ratings.

The names here, `latentfit.figures` and `latentfit.testing` are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentfit.data.errors import ImpossibleError as ImpossibleError
    from latentfit.data.errors import InputError as InputError
    from latentfit.data.errors import LatentfitError as LatentfitError
    from latentfit.data.parameters import LOG as LOG
    from latentfit.data.parameters import LOGIT as LOGIT
    from latentfit.data.parameters import Parameter as Parameter
    from latentfit.data.prediction import Prediction as Prediction
    from latentfit.data.series import Series as Series
    from latentfit.data.trials import Trials as Trials
    from latentfit.library import calibrate as calibrate
    from latentfit.library import cross_validate as cross_validate
    from latentfit.library import dry_run as dry_run
    from latentfit.library import fit as fit
    from latentfit.library import measures as measures
    from latentfit.library import predict as predict
    from latentfit.library import recover as recover
    from latentfit.library import relate as relate
    from latentfit.models.base import Model as Model
    from latentfit.reading import read_trials as read_trials
    from latentfit.result import Result as Result
    from latentfit.simulation.people import simulate as simulate

# Loaded on first use, so that a worker or `latentfit --help` pays only for what it needs.
_HOMES = {
    "ImpossibleError": "data.errors",
    "InputError": "data.errors",
    "LatentfitError": "data.errors",
    "calibrate": "library",
    "cross_validate": "library",
    "dry_run": "library",
    "fit": "library",
    "measures": "library",
    "predict": "library",
    "recover": "library",
    "relate": "library",
    "Model": "models.base",
    "LOG": "data.parameters",
    "LOGIT": "data.parameters",
    "Parameter": "data.parameters",
    "Prediction": "data.prediction",
    "read_trials": "reading",
    "Result": "result",
    "Series": "data.series",
    "simulate": "simulation.people",
    "Trials": "data.trials",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "figures":
        return import_module("latentfit.figures")
    if name not in _HOMES:
        raise AttributeError(f"module 'latentfit' has no attribute {name!r}")
    return getattr(import_module(f"latentfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
