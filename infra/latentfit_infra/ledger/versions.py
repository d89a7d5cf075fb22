"""Which workers may run which jobs."""

from collections.abc import Iterable, Mapping

from latentfit.inference.request import PROCEDURE_VERSION
from latentfit.models.registry import all_models


def installed_versions(models: Iterable[str] | None = None) -> dict[str, int]:
    installed = all_models()
    versions = {name: installed[name].version for name in (installed if models is None else models)}
    return {"(fitting procedure)": PROCEDURE_VERSION, **versions}


def can_run(offers: Mapping[str, int], requires: Mapping[str, int]) -> bool:
    return requires.items() <= offers.items()
