from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from latentfit.analysis.covariates import relate


def study(people=16, seed=0, person_sd=1.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        product(range(people), "abc", "uv"), columns=["participant", "session", "cue"]
    )
    person = table.participant
    table["x"] = rng.normal(40, 10, people)[person]
    table["site"] = person % 5
    table["y"] = (
        0.05 * table.x * (table.session == "c")
        + person_sd * (rng.normal(size=people)[person] + rng.normal(size=5)[table.site])
        + rng.normal(size=len(table))
    )
    return table


def unbalanced():
    return study().drop(index=[0, 1, 2, 9, 20, 21, 34, 47, 50, 52, 53, 77, 90])


def fit(table, **options):
    relation = relate(table, "y", "x", permutations=1, **options)
    return relation.tables, " ".join(relation.notes)


@pytest.mark.parametrize("grouping", [None, "study"])
def test_the_published_study_gives_lmertests_figures(real_data, grouping):
    table = pd.read_csv(real_data / "reversal" / "published_study_bics.csv")
    table = table.assign(y=table.bic_one_state - table.bic_n_state, x=table.trait_anxiety)
    tables, notes = fit(table, grouping=grouping)
    coefficients = tables["mixed_coefficients"].set_index("term")[["estimate", "se", "df"]]
    np.testing.assert_allclose(
        coefficients.loc[["x", "session[90/10]", "x:session[90/10]"]],
        [[-0.04984, 0.29972, 154.99], [8.40963, 4.13298, 84.16], [0.96940, 0.36768, 84.30]],
        rtol=1e-4,
    )
    interaction = tables["mixed_tests"].set_index("term").loc["x:session"]
    assert interaction.iloc[:3].tolist() == pytest.approx([2, 104.88, 5.194], rel=1e-4)
    assert interaction.p_value == pytest.approx(0.0071, abs=5e-5)
    assert ("singular: the variance of 'study'" in notes) == bool(grouping)


def test_unbalanced_factors_and_two_groupings_give_lmertests_figures():
    # From lmerTest 3.1.3: anova(lmer(y ~ x * session * cue + (1 | participant) + (1 | site))),
    # and contest1D for the slopes, with x centred.
    tables, _ = fit(unbalanced(), grouping="site")
    tests = tables["mixed_tests"].set_index("term")[["df_denominator", "f"]]
    expected = {
        "x": [13.444, 4.3725],
        "session": [58.44, 57.917],
        "cue": [57.665, 0.32847],
        "x:session": [57.936, 3.3885],
        "x:cue": [57.972, 0.54864],
        "session:cue": [57.747, 2.1089],
        "x:session:cue": [57.805, 0.4047],
    }
    np.testing.assert_allclose(tests.loc[list(expected)], list(expected.values()), rtol=1e-3)
    slopes = tables["mixed_slopes"].set_index("level")[["estimate", "se", "df"]]
    np.testing.assert_allclose(
        slopes.loc[["c", "v"]],
        [[0.089599, 0.033865, 30.154], [0.065516, 0.030286, 20.396]],
        rtol=1e-3,
    )


@pytest.mark.parametrize("person_sd", [1, 30, 300])
def test_a_balanced_design_gives_the_exact_test_between_people(person_sd):
    table = study(person_sd=person_sd)
    means = table.groupby("participant")[["x", "y"]].mean()
    line = stats.linregress(means.x, means.y)
    tests = fit(table)[0]["mixed_tests"].set_index("term")
    assert tests.df_denominator.tolist() == pytest.approx([14] + [70] * 6, rel=0.005)
    assert tests.loc["x", "p_value"] == pytest.approx(line.pvalue, rel=0.005)


def test_a_group_label_is_a_factor():
    table = study().assign(x=lambda rows: np.array(list("pqr"))[rows.participant % 3])
    tables, _ = fit(table)
    means = table.groupby(["x", "participant"]).y.mean()
    anova = stats.f_oneway(*(means[group] for group in "pqr"))
    assert tables["mixed_tests"].iloc[0, 1:].tolist() == pytest.approx([2, 13, *anova], rel=1e-4)
    cells = table.groupby(["session", "x"]).y.mean()
    slopes = tables["mixed_slopes"].set_index(["term", "level"]).estimate
    assert slopes["x[r]", "b"] == pytest.approx(cells["b", "r"] - cells["b", "p"])


@settings(max_examples=5)
@given(st.integers(-8, 8), st.integers(-8, 8))
def test_units_and_origins_do_not_change_the_tests(x_power, y_power):
    table = unbalanced()
    scaled = table.assign(x=(table.x + 1e4) * 10.0**x_power, y=(table.y - 1e4) * 10.0**y_power)
    before, after = (fit(rows, factors=["session"])[0] for rows in (table, scaled))
    pd.testing.assert_frame_equal(before["mixed_tests"], after["mixed_tests"], rtol=1e-4)
    rescaled = after["mixed_slopes"].estimate * 10.0 ** (x_power - y_power)
    assert rescaled.tolist() == pytest.approx(before["mixed_slopes"].estimate, rel=1e-4)


def test_names_and_labels_are_only_text():
    result, covariate, site = "y ~ (1|a)", "STAI: total + 1", "result_value"
    table = unbalanced().rename(columns={"y": result, "x": covariate, "site": site})
    table["cue"] = table.cue.map({"u": "CS+ [a:b]", "v": "CS- `c`"})
    found = relate(table, result, covariate, grouping=site, permutations=1).tables
    plain = fit(unbalanced(), grouping="site")[0]
    assert found["mixed_tests"].f.tolist() == pytest.approx(plain["mixed_tests"].f)
    assert "STAI: total + 1:cue[CS- `c`]" in found["mixed_coefficients"].term.tolist()


def test_factors_that_are_not_crossed_become_one():
    table = study().query("not (session == 'a' and cue == 'v')")
    tables, notes = fit(table)
    assert "Some combinations of session and cue never occur" in notes
    assert tables["mixed_tests"].df_numerator.tolist() == [1, 4, 4]
    for row, (levels, cell) in zip(
        tables["mixed_slopes"].itertuples(), table.groupby(["session", "cue"]), strict=True
    ):
        assert row.level == ", ".join(levels)
        assert row.estimate == pytest.approx(stats.linregress(cell.x, cell.y).slope)


def test_a_singular_fit_is_ordinary_regression_and_says_so():
    table = study()
    table["y"] -= 0.9 * table.groupby("participant").y.transform("mean")
    tables, notes = fit(table, factors=[])
    line = stats.linregress(table.x, table.y)
    slope = tables["mixed_slopes"].iloc[0]
    assert (slope.estimate, slope.se, slope.df) == pytest.approx((line.slope, line.stderr, 94))
    assert "singular: the variance of 'participant'" in notes


@pytest.mark.parametrize("like", ["participant", "session", "constant"])
def test_a_grouping_that_adds_nothing_is_left_out(like):
    table = study().assign(constant=1)
    tables, notes = fit(table.assign(site=table[like]), grouping="site")
    assert tables["mixed_variances"].component.tolist() == ["participant", "residual"]
    assert "'site' is left out" in notes


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (study().assign(x=3.0), "the covariate does not vary"),
        (study().assign(y=3.0), "the result does not vary"),
        (study().assign(y=lambda rows: rows.participant**2), "the result has no residual"),
        (study(person_sd=1e4), "the result hardly varies within participants"),
        (study(people=2), "there are too few participants"),
        (study().query("session != 'a' or participant == 0"), "in some combination"),
    ],
)
def test_an_unfittable_model_gets_a_note_and_no_table(table, reason):
    tables, notes = fit(table)
    assert list(tables) == ["points", "correlations"]
    assert f"No mixed model: {reason}" in notes
