"""What the API is sent."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, GetJsonSchemaHandler

from latentfit.jobs.spec import Text
from latentfit.kinds.registry import all_kinds
from latentfit.responses.registry import all_responses
from latentfit.simulation.designs import CONTINGENCY, TRIALS, Task

MOST_SIMULATED = 1000
Value = FiniteFloat | Text


class JobRequest(BaseModel):
    """Only `dataset_id` is needed."""

    # The other fields are the job's settings, which its kind checks.
    model_config = ConfigDict(
        extra="allow",
        json_schema_extra={
            "examples": [{"dataset_id": "...", "models": ["one-state", "n-state"], "restarts": 0}]
        },
    )

    dataset_id: Text | None = None
    fit_job_id: Text | None = Field(
        None, description="A finished fit, whose dataset, settings and results this job takes over."
    )
    follow_ups: list[Text] | None = Field(
        None, description="That fit's follow-ups whose results this job may use. By default all."
    )
    shared: bool = Field(False, description="Whether everyone in the lab can see the job.")

    def stated_settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core: Any, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        """Lists every installed kind's settings."""
        schema = handler(core)
        forms: dict[str, list[Any]] = {}
        for kind in all_kinds().values():
            own = handler.resolve_ref_schema(handler(kind.settings.__pydantic_core_schema__))
            for name, form in own["properties"].items():
                if form not in forms.setdefault(name, []):
                    only = {} if kind.name == "fit" else {"title": f"{name}, in a {kind.name} job"}
                    forms[name].append(form | only)
        for response in all_responses().values():
            for name, form in response.options_type.model_json_schema()["properties"].items():
                forms.setdefault(name, [form | {"title": f"{name}, under {response.name}"}])
        listed = handler.resolve_ref_schema(schema)
        listed["additionalProperties"] = False
        listed["properties"] |= {k: v[0] if len(v) == 1 else {"anyOf": v} for k, v in forms.items()}
        listed["properties"]["kind"] = {"enum": list(all_kinds()), "default": "fit"}
        return schema


class Sharing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    shared: bool = Field(description="Whether everyone in the lab can see it.")


class SimulationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: Task | None = Field(None, description="A built-in task, in place of `dataset_id`.")
    dataset_id: Text | None = Field(None, description="A dataset whose schedules are used.")
    model: Text
    parameters: dict[Text, Value | Annotated[list[Value], Field(max_length=MOST_SIMULATED)]] = (
        Field(
            {},
            description="One value for all, or a list with one for each person. Others take the "
            "model's preset, or are drawn from their typical range.",
        )
    )
    participants: int | None = Field(
        None, ge=1, le=MOST_SIMULATED, description="By default those of the lists or dataset, or 1."
    )
    correlation: dict[Text, FiniteFloat] = Field(
        {}, description="Adds a `score`, which correlates so with these parameters."
    )
    difference: dict[Text, FiniteFloat] = Field(
        {}, description="Adds a `group`. B is so many SDs above A in these parameters."
    )
    by: dict[Text, Text] = Field(
        {}, description="Each key becomes one parameter for each label of the column that it names."
    )
    seed: int = Field(0, ge=0)
    response: Text | None = None
    signal: Text | None = Field(None, description="What an amplitude follows.")
    rescale: bool = Field(False, description="Adds the parameters rating_low and rating_high.")
    autocorrelation: float = Field(0, gt=-1, lt=1)
    trials: int | None = Field(None, description=TRIALS)
    contingency: int | None = Field(None, description=CONTINGENCY)
    experiment: Literal[1, 2, 3] = 3
