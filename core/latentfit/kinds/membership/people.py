"""From series to people: their covariates, and their evidence added in logs."""

import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.data.errors import LimitError, SpecError
from latentfit.inference.design_matrix import DesignMatrix, design_of, lacking
from latentfit.inference.formula import MOST_TERMS, read_formula
from latentfit.kinds.membership.settings import MembershipSpec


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
