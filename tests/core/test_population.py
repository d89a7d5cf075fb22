"""Population fits and membership, as a user runs them."""

import numpy as np
import pandas as pd
import pytest
import xarray
from scipy.special import ndtr
from scipy.stats import chi2

import latentfit
from benchmarks import _population, population_reliability, population_studies
from benchmarks._population import MODEL, effects_of, study
from latentfit.analysis.membership import membership
from latentfit.inference.design_matrix import design_of
from latentfit.inference.formula import read_formula
from latentfit.kinds.population.reliability import agreement
from latentfit.report import page

DRUG = "arm[T.drug]"


@pytest.fixture(scope="module")
def result():
    return _population.reference_study()


@pytest.fixture(scope="module")
def small():
    return study("small", 6, 20).assign(age=lambda t: t["participant"].str[-1].astype(float) ** 2)


def test_the_reference_posterior_is_met(result):
    effects = effects_of(result)
    means, sds = _population.gaps(effects, _population.reference_effects())
    assert means < 0.25 and sds < 0.15
    assert effects["r_hat"].max() < 1.01 and effects["ess"].min() >= 400


def test_arviz_opens_the_draws_behind_the_effects_and_the_own_units(result, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_PEOPLE_DRAWN", 1)
    result.save(tmp_path)
    draws = xarray.open_datatree(tmp_path / "draws.nc")["posterior"][f"{MODEL}.rate_shock"]
    assert draws.dims[:2] == ("chain", "draw")
    effects = effects_of(result).loc["rate_shock"]
    assert draws.mean(["chain", "draw"]).values == pytest.approx(effects["mean"].values, abs=1e-6)

    intercept, drug, visit, both = draws.values.reshape(-1, len(effects)).T[:4]
    in_drug = ndtr(intercept + drug + visit + both) - ndtr(intercept + drug)
    wanted = (in_drug - (ndtr(intercept + visit) - ndtr(intercept))).mean()
    found = result.table("differences").query("parameter == 'rate_shock' and by != ''")
    assert found["mean"].tolist() == pytest.approx([wanted], abs=1e-6)

    report = (tmp_path / "report.html").read_text()
    for words in ("In 24 participants under rescorla-wagner", "Vehtari", "Shrinkage", "Traces"):
        assert words in report
    assert "NOT CONVERGED" not in report


def test_a_reliability_is_covered_where_the_plain_icc_falls_short():
    """A right posterior fails this in 2.4% of studies, if its four parameters are independent.

    It misses two of four 95% intervals in 1.4%. In 1%, the truths' normal scores are too large.
    """
    found = population_reliability.reliabilities("retest", people=24, effort=0.1)
    assert len(found) == 4 and found["covers"].sum() >= 3
    assert chi2.sf((found["normal_score"] ** 2).sum(), len(found)) > 0.01
    assert (found["plain_icc"] < found["mean"]).all() and found["plain_icc"].mean() < 0.7


def test_the_plain_icc_is_that_of_shrout_and_fleiss_example():
    judged = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert agreement(np.array(judged, dtype=float)) == pytest.approx(0.29, abs=0.005)


def test_people_who_give_one_rating_or_guess_do_not_stop_it():
    trials = study("odd", 14, 40, {"rate_shock": 0.9}, reliability=0.7)
    person, rng = trials["participant"], np.random.default_rng(0)
    trials.loc[person == "p0000", "rating"] = 0.5
    trials.loc[(person == "p0001") & (trials["session"] == "visit2"), "rating"] = 1.0
    trials.loc[person == "p0002", "rating"] = rng.integers(101, size=80) / 100
    lacking = (person == "p0003") & (trials["session"] == "visit1")
    effects = effects_of(latentfit.population(trials[~lacking], MODEL, formula="arm", effort=0.1))
    assert effects["converged"].all()
    assert effects.loc[("rate_shock", DRUG), "p_positive"] > 0.9


@pytest.mark.usefixtures("few_sweeps")
def test_the_chains_start_in_a_persons_narrow_main_mode(real_data):
    """A brief posterior puts this person's decay near 0.2, a mode that chains seldom leave."""
    asked = {"cues": ["reversal"], "participants": ["f12", "m01", "m08"], "seed": 2}
    result = latentfit.population(real_data / "reversal" / "trials.csv", "n-state", **asked)
    people = result.table("posterior").set_index(["participant", "parameter"])
    assert people.loc[("f12", "decay"), "mean"] == pytest.approx(0.993, abs=0.03)


def test_rates_that_go_together_widen_their_sum_and_narrow_their_difference():
    trials = study("together", 20, 30, correlation=0.8)
    contrasts = [population_studies.SUM, population_studies.DIFFERENCE]
    full, diagonal = (
        latentfit.population(trials, MODEL, contrasts=contrasts, covariance=kind, effort=0.1)
        for kind in ("full", "diagonal")
    )
    assert full.table("parameter_correlations").iloc[0]["lower"] > 0
    sds = (r.table("typical_values").set_index("parameter")["sd"] for r in (full, diagonal))
    of_sum, of_difference = (next(sds) / next(sds))[contrasts]
    assert of_sum > 1.1 and of_difference < 0.9


@pytest.mark.usefixtures("few_sweeps", "undrawn")
def test_not_converged_is_said_wherever_the_numbers_go(small):
    result = latentfit.population(small, MODEL, formula="arm + age", effort=0.01)
    tables = "effects", "typical_values", "differences", "posterior", "predictive_checks"
    for name in (*tables, "parameter_correlations"):
        assert result.table(name)["flags"].str.contains("not_converged").all(), name
    assert "NOT CONVERGED" in latentfit.figures.draw(result, "effects").get_suptitle()
    report = result.report()
    assert report.index("NOT CONVERGED: do not report") < report.index("In 6 participants")
    assert "DID NOT CONVERGE" in report and "An effort below 1 cut the run short" in report


@pytest.mark.usefixtures("few_sweeps")
def test_fixed_tied_and_shared_parameters_and_a_formula_of_ones_own():
    trials = latentfit.simulate(
        "reversal", MODEL, participants=4, trials=20, difference={"sigma": 1}
    )
    entry = {"name": MODEL, "share": "cues", "fixed": {"initial": 0.5}}
    result = latentfit.population(
        trials,
        [entry | {"tie": {"rate_noshock": "rate_shock"}}],
        formula="group",
        formulas={"sigma": "1"},
        reference={"group": "B"},
        response="gaussian",
        effort=0.01,
    )
    assert result.table("effects").groupby("parameter")["term"].agg(list).to_dict() == {
        "rate_shock": ["Intercept", "group[T.A]", "sd_person"],
        "sigma": ["Intercept", "sd_person"],
    }
    assert set(result.table("posterior")["cue"]) == {"(all)"}


@pytest.mark.usefixtures("few_sweeps")
def test_a_series_that_lacks_a_covariate_is_left_out_by_name(small):
    gap = small.assign(age=small["age"].mask(small["participant"] == "p0004"))
    result = latentfit.population(gap, "constant", formula="age", effort=0.01)
    assert result.table("population_left_out")["participant"].tolist() == ["p0004"]
    assert "p0004" not in set(result.table("posterior")["participant"])


@pytest.mark.parametrize(
    ("formula", "said"),
    [("amr", "arm"), ("session", "throughout"), ("np.log(age)", "formula"), ("age.real", "age")],
)
def test_a_bad_formula_is_refused_before_any_work(small, formula, said, monkeypatch):
    monkeypatch.delattr("latentfit.library.Runner.run")
    for ask in (latentfit.population, latentfit.membership):
        with pytest.raises(latentfit.InputError, match=said):
            ask(small, formula=formula)


def test_membership_meets_the_quadrature_of_the_published_bics(real_data):
    people = pd.read_csv(real_data / "reversal" / "published_study_bics.csv")
    people = people[people["session"] == "90/10"].reset_index(drop=True)
    design = design_of(read_formula("trait_anxiety"), people, {}, "formula")
    evidence = -people[["bic_one_state", "bic_n_state"]].to_numpy() / 2
    intercept, slope = membership(design, evidence, np.random.default_rng(0)).coefficients[:, 0].T
    found = intercept.mean(), intercept.std(), slope.mean(), slope.std(), (slope > 0).mean()
    assert found == pytest.approx((0.940, 0.489, 0.536, 0.444, 0.893), abs=0.03)


@pytest.mark.usefixtures("undrawn")
def test_membership_finds_the_arm_that_learns_and_says_when_it_rests_on_bic():
    learners, flat = (
        study(model, 16, 30, model=model, response="gaussian") for model in (MODEL, "constant")
    )
    trials = pd.concat([learners.query("arm == 'drug'"), flat.query("arm == 'control'")])
    fitted = latentfit.fit(trials, ["constant", MODEL], restarts=0, effort=0.1)
    result = latentfit.membership(fitted, "arm")
    assert result.table("membership").set_index("term").loc[DRUG, "p_positive"] > 0.95
    assert "rests on -BIC/2" in result.report()
