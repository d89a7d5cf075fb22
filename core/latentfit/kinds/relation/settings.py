"""A relation's settings."""

from typing import Literal, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.variables import Variable
from latentfit.jobs.spec import JobSpec, Text

Transform = Literal["log", "logit"]


class RelationOptions(MeasureSettings):
    transform: Transform | None = Field(None, description="Of the result, before any averaging.")
    covariate_transform: Transform | None = None
    factors: list[Literal["session", "cue", "state"]] | None = Field(
        None, description="Of the mixed model. By default those that vary."
    )
    grouping: Text | None = Field(None, description="A covariate with a second random intercept.")
    permutations: int = Field(9999, ge=1, le=100_000)
    seed: int = Field(0, ge=0)


class RelationSettings(RelationOptions):
    result: Text = Field(
        description="Such as bic_difference, bic_difference:A:B (A minus B), calibrated_score, "
        "n-state.eta or steepness."
    )
    covariate: Text = Field(description="A covariate, a group label or another result.")
    reference: dict[Text, Text] = Field(
        {}, description="The base level of the covariate, `session`, `cue` or `state`, by name."
    )

    @property
    def names(self) -> dict[str, str]:
        """The variables, by the setting that names each."""
        grouping = {"grouping": self.grouping} if self.grouping else {}
        return {"result": self.result, "covariate": self.covariate, **grouping}


class Taken(BaseModel):
    """A variable of the job that is followed up, as it stood when the relation was asked for."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    title: str = ""
    short: str = ""
    notes: tuple[str, ...] = ()
    rows: list[tuple[str, str, str, FiniteFloat | None, str]] = Field(
        [], description="Participant, session, cue, value and flags."
    )
    refittable: bool = Field(False, description="Whether these settings' own fits would give it.")

    def variable(self) -> Variable:
        def load() -> pd.DataFrame:
            columns = ["participant", "session", "cue", "value", "flags"]
            return pd.DataFrame(self.rows, columns=columns).astype({"value": float})

        return Variable(self.name, "fit", load, self.title, self.short, self.notes)


class RelationSpec(JobSpec, RelationSettings):
    name: Text | None = Field(None, description="Its name in the results, such as a hypothesis.")
    taken_over: list[Taken] | None = Field(
        None, description="Filled in from the job that is followed up, so that nothing is fitted."
    )

    @property
    def named_scores(self) -> set[str]:
        return {n for name in self.names.values() for n in (name, name.removeprefix("score."))}

    def to_repeat(self) -> Self:
        if all(each.refittable for each in self.taken_over or ()):
            return self.model_copy(update={"taken_over": None})
        return self
