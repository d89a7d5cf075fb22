"""A membership job's settings."""

from typing import Literal

from pydantic import Field

from latentfit.inference.formula import read_formula
from latentfit.jobs.regression import References, WholeNumbers
from latentfit.jobs.spec import JobSpec, Text


class MembershipSpec(JobSpec):
    formula: Text = Field(
        "1",
        title="Formula",
        description="What a person's model may depend on, such as `anxiety + group`.",
        json_schema_extra={"format": "formula", "choices": "covariates"},
    )
    reference: References = Field({})
    whole_numbers: WholeNumbers = Field("ask")
    evidence: Literal["posterior", "bic"] | None = Field(
        None, description="By default the evidence that has been weighed, or else -BIC/2."
    )
    particles: int | None = Field(None, ge=1, le=10_000, description="As in the posterior job.")

    @property
    def named_scores(self) -> set[str]:
        return set(read_formula(self.formula).columns)
