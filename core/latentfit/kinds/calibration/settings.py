"""A calibration's settings, and its choice of the pair to test."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from latentfit.data.errors import SpecError
from latentfit.data.selection import require_known
from latentfit.jobs.contents import infers_structure
from latentfit.jobs.spec import JobSpec, Text

USUAL_SIMULATIONS = 99


class CalibrationSpec(JobSpec):
    # A hundred simulations per series are affordable only with the search alone.
    quick = True

    simulations: int | None = Field(
        None,
        ge=1,
        le=100_000,
        title="Simulations per series",
        description="It takes 19 to reach p = 0.05, and 99, the default, for 0.01.",
    )
    null_model: Text | None = Field(
        None,
        title="Null model",
        description="People are simulated from it. By default the simplest.",
        json_schema_extra={"choices": "models"},
    )
    rival_model: Text | None = Field(
        None,
        title="Rival model",
        description="Its wins are tested. By default the one that leads the fit.",
        json_schema_extra={"choices": "models"},
    )

    @property
    def n_simulations(self) -> int:
        return self.simulations or USUAL_SIMULATIONS


def chosen_pair(
    spec: CalibrationSpec, sizes: Mapping[str, float], standings: Mapping[str, Any]
) -> dict[str, str]:
    """The leading model against the simplest, as far as the settings leave them open.

    `sizes` counts parameters, and a higher standing leads. A model that has no fit yet is sized
    by its declaration, and the most flexible then stands in for the leader.
    """
    flexibility = {}
    for entry in spec.models:
        model = entry.model
        declared = sum(parameter.name not in entry.held for parameter in model.parameters)
        flexibility[entry.title] = (infers_structure(model), sizes.get(entry.title, declared))
    if len(flexibility) < 2:
        raise SpecError("calibration needs two models: a null and a rival.", field="models")

    def options(stated: str | None, field: str, taken: str | None) -> list[str]:
        titles = [title for title in flexibility if title != taken]
        require_known([] if stated is None else [stated], titles, field, "other model")
        return [stated] if stated else titles

    null = min(
        options(spec.null_model, "null_model", spec.rival_model), key=flexibility.__getitem__
    )
    rivals = options(spec.rival_model, "rival_model", null)
    rival = max(rivals, key=lambda title: (standings.get(title, ()), flexibility[title]))
    return {"null_model": null, "rival_model": rival}
