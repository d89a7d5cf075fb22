"""Every model on offer: the built-in ones, and those of installed packages."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points

from latentfit.data.errors import LatentfitError, SpecError
from latentfit.models.base import Model
from latentfit.models.forgetting import Forgetting
from latentfit.models.n_state import NState
from latentfit.models.one_state import OneState
from latentfit.models.pearce_hall import PearceHall
from latentfit.models.remembering import Remembering
from latentfit.models.rescorla_wagner import RescorlaWagner
from latentfit.models.updating import Updating

ENTRY_POINT_GROUP = "latentfit.models"
BUILT_IN: tuple[type[Model], ...] = (
    OneState,
    NState,
    RescorlaWagner,
    PearceHall,
    Updating,
    Forgetting,
    Remembering,
)


@cache
def all_models() -> Mapping[str, Model]:
    models = {kind.name: kind() for kind in BUILT_IN}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            model = entry.load()()
            name = model.name
        except Exception as error:
            raise LatentfitError(
                f"The installed model {entry.value} cannot be loaded ({error!r}). "
                "Mend or uninstall its package."
            ) from error
        if name in models:
            raise LatentfitError(
                f"The installed model {entry.value} takes the name {name!r}, which is in use."
            )
        models[name] = model
    return models


def get_model(name: str) -> Model:
    if name not in all_models():
        known = ", ".join(all_models())
        raise SpecError(f"there is no model {name!r}. Choose from {known}.", field="models")
    return all_models()[name]
