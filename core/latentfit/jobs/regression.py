"""What the kinds with a formula share: their settings, and how their draws are summarised."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from latentfit.analysis.hypotheses import (
    Hypothesis,
    Quantity,
    formula_for,
    read_hypothesis,
    read_quantity,
)
from latentfit.data.arrays import Floats
from latentfit.inference.design_matrix import check_reference
from latentfit.inference.formula import Formula, read_formula
from latentfit.jobs.spec import JobSpec, Text

MOST_QUESTIONS = 20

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
WholeNumbers = Annotated[
    Literal["ask", "scores"],
    Field(
        title="Columns of a few small whole numbers",
        json_schema_extra={
            "labels": {"ask": "Ask whether they are labels", "scores": "Are scores"}
        },
    ),
]
PriorScale = Annotated[float, Field(ge=0.01, le=10)]
CURVE_POINTS = 21
DRAW_SUMMARY = ["mean", "sd", "median", "lower", "upper"]


class RegressionSpec(JobSpec):
    quick = True

    tests: list[Text] = Field(
        [],
        max_length=MOST_QUESTIONS,
        title="Hypotheses",
        description="Such as `rate_noshock ~ arm:session`. Their terms join the formula.",
    )
    formula: Text = Field(
        "1",
        title="Formula",
        description="What each parameter may depend on, such as `arm * session + anxiety`.",
        json_schema_extra={"format": "formula", "choices": "columns"},
    )
    reference: References = Field({})
    whole_numbers: WholeNumbers = Field("ask")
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
    contrasts: list[Text] = Field(
        [],
        max_length=MOST_QUESTIONS,
        title="Sums or differences of parameters",
        description="Such as `rate_shock - rate_noshock`.",
    )

    @property
    def hypotheses(self) -> list[Hypothesis]:
        return list(dict.fromkeys(map(read_hypothesis, self.tests)))

    @property
    def quantities(self) -> list[Quantity]:
        """The hypotheses' and the contrasts."""
        tested = (each.measured for each in self.hypotheses)
        return list(dict.fromkeys([*tested, *map(read_quantity, self.contrasts)]))

    @property
    def whole_formula(self) -> str:
        """With the hypotheses' terms."""
        return formula_for(self.hypotheses, self.formula)

    def formula_of(self, parameter: str) -> tuple[Formula, str]:
        """With the field that states it."""
        if parameter in self.formulas:
            field = f"formulas.{parameter}"
            return read_formula(self.formulas[parameter], field), field
        field = "tests" if self.tests and read_formula(self.formula).safe == "1" else "formula"
        return read_formula(self.whole_formula, field), field

    @property
    def named_scores(self) -> set[str]:
        texts = [self.whole_formula, *self.formulas.values()]
        return {name for text in texts for name in read_formula(text).columns}

    def check_wording(self) -> None:
        """Refuse what is wrong whatever the data and the models."""
        for text in self.contrasts:
            read_quantity(text)
        own = (formula for formula, _ in map(self.formula_of, self.formulas))
        check_reference(self.reference, [read_formula(self.whole_formula), *own])


def cell_name(levels: dict[str, str]) -> str:
    return ", ".join(f"{name} = {level}" for name, level in levels.items())


def summary_of(draws: Floats) -> list[float]:
    return [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.5, 0.025, 0.975]).tolist()]
