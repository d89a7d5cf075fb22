"""Every model on offer: the built-in ones, and those of installed packages."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from latentfit.data.errors import SpecError
from latentfit.models.base import Model
from latentfit.models.compound_kalman import CompoundKalman
from latentfit.models.constant import Constant
from latentfit.models.elemental import Elemental
from latentfit.models.forgetting import Forgetting
from latentfit.models.generalising import Generalising
from latentfit.models.hgf import HierarchicalGaussianFilter
from latentfit.models.n_state import NState
from latentfit.models.one_state import OneState
from latentfit.models.pearce_hall import PearceHall
from latentfit.models.remembering import Remembering
from latentfit.models.rescorla_wagner import RescorlaWagner
from latentfit.models.updating import Updating
from latentfit.models.volatile_kalman import VolatileKalman
from latentfit.plugins import gather
from latentfit.responses.base import Response
from latentfit.responses.registry import get_response

BUILT_IN: tuple[type[Model], ...] = (
    OneState,
    NState,
    RescorlaWagner,
    PearceHall,
    Updating,
    Forgetting,
    Remembering,
    Constant,
    VolatileKalman,
    HierarchicalGaussianFilter,
    Elemental,
    Generalising,
    CompoundKalman,
)


@cache
def all_models() -> Mapping[str, Model]:
    return gather(BUILT_IN, "latentfit.models", "model", lambda kind: kind())


def get_model(name: str) -> Model:
    if name not in all_models():
        known = ", ".join(all_models())
        raise SpecError(f"there is no model {name!r}. Choose from {known}.", field="models")
    return all_models()[name]


def response_for(
    model: Model, name: str | None, options: Mapping[str, Any] | None = None
) -> Response:
    """The named response if it can score this model, or else the model's own."""
    response = model.adapt(get_response(name or model.responses[0], options))
    if objection := model.objection_to(response):
        raise SpecError(objection, field="response")
    return response
