"""A population job's settings."""

from types import MappingProxyType
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from latentfit.data.formula import Formula, read_formula
from latentfit.jobs.spec import DRIFT_RESPONSE, JobSpec, Text

MOST_SWEEPS, FEWEST_SWEEPS = 16_384, 32

# A group may be coded by numbers.
Level = Annotated[Text, BeforeValidator(lambda x: f"{x:.15g}" if type(x) in (int, float) else x)]
References = Annotated[
    dict[Text, Level],
    Field(
        title="Reference levels",
        description="Such as `arm=control`. By default a label's first level in sorted order. "
        "Naming one makes a label of a column of numbers.",
    ),
]
PriorScale = Annotated[float, Field(ge=0.01, le=10)]


class PopulationSpec(JobSpec):
    quick = True
    usual_response = DRIFT_RESPONSE
    formerly = MappingProxyType(
        {"effect_prior": 0.5, "spread_prior": 1.0, "covariance": "diagonal"}
    )

    formula: Text = Field(
        "1",
        title="Formula",
        description="What each parameter may depend on, such as `arm * session + anxiety`.",
        json_schema_extra={"format": "formula", "choices": "columns"},
    )
    reference: References = Field({})
    formulas: dict[Text, Text] = Field(
        {},
        title="Other formulas for single parameters",
        description="Such as `sigma=1, initial=session`.",
    )
    effect_prior: PriorScale = Field(
        1.0,
        title="Prior SD of an effect",
        description="Of each coefficient but the intercept, on the probit scale. By default 1.",
    )
    spread_prior: PriorScale = Field(
        0.5,
        title="Prior scale of the spreads",
        description="Of the half-normal prior of each SD, on the probit scale. By default 0.5.",
    )
    covariance: Literal["full", "diagonal"] = Field(
        "full",
        title="Correlations among the model's parameters",
        json_schema_extra={"labels": {"full": "Estimated", "diagonal": "None"}},
    )

    def formula_of(self, parameter: str) -> tuple[Formula, str]:
        """With the field that states it."""
        field = f"formulas.{parameter}" if parameter in self.formulas else "formula"
        return read_formula(self.formulas.get(parameter, self.formula), field), field

    @property
    def all_formulas(self) -> list[tuple[Formula, str]]:
        return [(read_formula(self.formula), "formula"), *map(self.formula_of, self.formulas)]

    @property
    def most_sweeps(self) -> int:
        return max(FEWEST_SWEEPS, round(MOST_SWEEPS * self.effort))
