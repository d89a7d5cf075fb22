"""What the API is sent."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from latentfit.jobs.spec import JobSpec, Task, Text


class JobRequest(JobSpec):
    """Only `dataset_id` is needed."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"dataset_id": "...", "models": ["one-state", "n-state"], "restarts": 0}]
        }
    )

    dataset_id: Text | None = None
    fit_job_id: Text | None = Field(
        None, description="A finished fit, whose dataset, settings and results this job takes over."
    )
    shared: bool = Field(False, description="Whether everyone in the lab can see the job.")

    def stated_settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(JobSpec.model_fields), exclude_unset=True)


class Sharing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    shared: bool = Field(description="Whether everyone in the lab can see it.")


class SimulationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: Task
    model: Text
    parameters: dict[Text, FiniteFloat | Text] = Field(
        {}, description="Others take the model's preset, or are drawn from their typical range."
    )
    participants: int = Field(1, ge=1, le=1000)
    seed: int = Field(0, ge=0)
    response: Text | None = None
    autocorrelation: float = Field(0, gt=-1, lt=1)
    contingency: Literal[60, 75, 90] = 75
    experiment: Literal[1, 2, 3] = 3
