"""Formulas, and the columns that they make."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st

from latentfit.data.errors import InputError, LimitError, SpecError
from latentfit.inference.design_matrix import design_of, lacking
from latentfit.inference.formula import read_formula

AGES = np.repeat([31.0, 22, 45, 28, 39, 51, 20, 33], 2)
TABLE = pd.DataFrame({
    "participant": np.repeat(list("abcdefgh"), 2),
    "session": ["visit1", "visit2"] * 8,
    "arm": np.repeat(["drug", "control"], 8),
    "dose": np.repeat([20.0, 0.0], 8),
    "age": AGES,
    "age (months)": 12 * AGES,
    "site": "Oxford",
})  # fmt: skip


def design(text, table=TABLE, **reference):
    return design_of(read_formula(text), table, reference)


@pytest.mark.parametrize(
    "text", ["1", "arm * session + age", "(arm + age):session", "arm * session - arm", "arm - 1"]
)
def test_terms_and_columns_are_formulaics(text):
    expected = model_matrix(text, TABLE.assign(age=(AGES - AGES.mean()) / AGES.std(ddof=1)))
    found = design(text)
    assert found.terms == tuple(expected.columns)
    np.testing.assert_allclose(found.matrix, expected.to_numpy(float))


def test_a_stated_reference_makes_a_label_even_of_numbers():
    assert design("arm", arm="drug").terms == ("Intercept", "arm[T.control]")
    assert design("dose", dose="0").terms == ("Intercept", "dose[T.20]")


def test_other_rows_are_coded_like_the_fitted_ones():
    found = design("~ arm + `age (months)`")
    assert found.terms == ("Intercept", "arm[T.drug]", "age (months)")
    np.testing.assert_allclose(found.at(TABLE.iloc[[3]]), found.matrix[[3]])


@pytest.mark.parametrize(
    "text",
    [
        "log(age)", "__import__('os')", "age.real", "{age + 1}", "I(age)", "C(arm)", "age ** 2",
        "arm[0]", "(age)(arm)", "`age`(arm)", "age; arm", "lambda: 1", "arm | age", "y ~ arm", "2",
        "arm +", "arm age", "(" * 50 + "arm" + ")" * 50,
    ],
)  # fmt: skip
def test_what_is_not_a_plain_formula_is_refused(text):
    with pytest.raises(SpecError, match=r"^formula: "):
        read_formula(text)


def test_code_in_backticks_is_only_a_name():
    table = TABLE.rename(columns={"age": "print(1 / 0)"})
    assert design("`print(1 / 0)`", table).terms == ("Intercept", "print(1 / 0)")


@given(st.lists(st.sampled_from(["arm", "age", "session", "1", *"+-*:()`. "]), max_size=9))
def test_any_text_gives_a_design_or_a_clear_refusal(words):
    try:
        formula = read_formula(" ".join(words))
        lacking(TABLE, [formula])
        found = design_of(formula, TABLE, {})
    except InputError as error:
        assert str(error).startswith("formula: ")
    else:
        assert np.linalg.matrix_rank(found.matrix) == len(found.terms)


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        ("site", 16, "site is 'Oxford' throughout"),
        ("arm + dose", 16, r"dose is collinear with Intercept, arm\[T.drug\]"),
        ("age", 4, "at least 3 people"),
        ("age", 6, "3 people are too few for 2 terms"),
    ],
)
def test_a_design_that_cannot_be_estimated_is_refused_by_name(text, rows, message):
    with pytest.raises(SpecError, match=message):
        design(text, TABLE.head(rows))


def test_a_misspelt_column_gets_a_hint_and_gaps_are_named():
    with pytest.raises(SpecError, match="Did you mean 'session'"):
        lacking(TABLE, [read_formula("sesion")])
    gaps = lacking(TABLE.assign(age=[np.nan, *AGES[1:]]), [read_formula("arm + age")])
    assert gaps.tolist() == ["age"] + [""] * 15


def test_a_formula_that_would_explode_is_refused_unexpanded():
    with pytest.raises(LimitError, match="30 terms"):
        read_formula("*".join(f"x{k}" for k in range(40)))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_covariates_unit_does_not_matter(unit):
    scaled = design("age", TABLE.assign(age=unit * AGES))
    np.testing.assert_allclose(scaled.matrix, design("age").matrix)


@pytest.mark.parametrize("text", ["arm-arm", "age + arm - arm"])
def test_a_column_that_is_named_and_taken_away_is_refused(text):
    with pytest.raises(SpecError, match="no term with arm"):
        design(text)
