"""A membership job's settings, and the design that they give: a row for each person."""

from types import MappingProxyType
from typing import Literal

import pandas as pd
from pydantic import Field

from latentfit.analysis.comparison import SERIES
from latentfit.data.errors import LimitError, SpecError
from latentfit.inference.design_matrix import DesignMatrix, design_of, lacking
from latentfit.inference.formula import MOST_TERMS, read_formula
from latentfit.jobs.regression import References, WholeNumbers
from latentfit.jobs.spec import JobSpec, Text


class MembershipSpec(JobSpec):
    formerly = MappingProxyType({"whole_numbers": "scores"})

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


def design_for(
    spec: MembershipSpec, series: pd.DataFrame, left_out: dict[str, str]
) -> tuple[pd.DataFrame, DesignMatrix, dict[str, str]]:
    """A row of covariates for each person, their design, and why anyone is left out."""
    formula = read_formula(spec.formula)
    lacking(series, [formula])
    columns = list(formula.columns)
    by_person = series.drop(columns=[c for c in series if c not in (*SERIES, *columns)]).groupby(
        "participant", sort=False
    )
    for name in columns:
        varied = by_person[name].nunique() > 1
        if varied.any():
            raise SpecError(
                f"{name} varies within {varied.idxmax()!r}, and a person follows one model. Leave "
                "it out, or choose one session or cue.",
                field="formula",
            )
    people = by_person.first().reset_index()
    gaps = zip(people["participant"], lacking(people, [formula]), strict=True)
    left_out = {name: f"no {gap}" for name, gap in gaps if gap} | left_out
    people = people[~people["participant"].isin(left_out)].reset_index(drop=True)
    design = design_of(formula, people, spec.reference, whole_numbers=spec.whole_numbers)
    if (count := len(design.terms) * (len(spec.models) - 1)) > MOST_TERMS:
        message = (
            f"these models and terms make {count} coefficients, and the limit is {MOST_TERMS}."
        )
        raise LimitError(message, field="formula")
    return people, design, left_out
