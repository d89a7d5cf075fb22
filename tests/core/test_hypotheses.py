"""What a population fit answers: hypotheses, their sensitivity, comparisons and reliability."""

import io
import json
from unittest.mock import patch

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

import latentfit
from benchmarks._population import MODEL, study
from benchmarks.population_refits import ONE_RATE, refitted
from latentfit.analysis.hypotheses import formula_for, read_hypothesis
from latentfit.data.series import Series
from latentfit.inference.request import carry_on
from latentfit.inference.target import Target
from latentfit.jobs.fits import job_units
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws
from latentfit.kinds.population.new_people import people_steps
from latentfit.kinds.population.reliability import cue_by_cue
from latentfit.kinds.population.wording import Account
from latentfit.report.findings import findings

SMALL = {"name": MODEL, "fixed": {"initial": 0.5}}
QUICK = {"response": "gaussian", "workers": 1}
TESTS = [
    "rate_shock ~ arm",
    "learning_rate_shock ~ arm",
    "rate_noshock ~ arm:session",
    "rate_shock - rate_noshock ~ age",
]


@pytest.fixture(scope="module")
def trials():
    table = study("asked", 10, 30, {"rate_shock": 1.2}, reliability=0.7, response="gaussian")
    return table.assign(age=table["participant"].str[-1].astype(int) // 2 * 7.5 + 20)


@pytest.fixture(scope="module")
def result(trials):
    return latentfit.population(trials, [SMALL | ONE_RATE, SMALL], tests=TESTS, **QUICK)


@pytest.fixture(scope="module")
def draws(result):
    return xarray.open_datatree(io.BytesIO(result.other_files["draws.nc"]()), engine="h5netcdf")


def answers(result):
    return result.table("hypotheses").query("model == @MODEL").set_index("hypothesis")


def test_a_hypothesis_brings_its_term_and_the_lower_ones():
    asked = read_hypothesis("rate_shock[CS+]−rate_noshock~ `my arm`:session")  # noqa: RUF001
    assert asked.text == "rate_shock[CS+] - rate_noshock ~ `my arm`:session"
    assert formula_for([asked], "session + age") == "session + age + `my arm` + `my arm`:session"
    assert asked.renamed({"rate_noshock": "learning_rate"}).names[1] == "learning_rate"


@given(st.text("ab1_ ~+-:*()[]`.", max_size=14))
def test_any_text_is_refused_or_reads_back_the_same(text):
    try:
        read = read_hypothesis(text)
    except latentfit.InputError:
        return
    assert read_hypothesis(read.text) == read


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"tests": ["rate_shok ~ arm"]}, "Did you mean 'rate_shock'"),
        ({"tests": ["initial ~ arm"]}, "no model here estimates 'initial'"),
        ({"tests": ["rate_shock ~ amr"]}, "no covariate 'amr'"),
        ({"tests": ["rate_shock ~ arm + age"]}, "one term"),
        ({"tests": ["rate_shock ~ arm"], "formulas": {"rate_shock": "age"}}, "lacks arm"),
        ({"contrasts": ["2 * rate_shock"]}, "no quantity"),
        ({"contrasts": ["rate_shock - decay"]}, "estimates 'decay'"),
        ({"sensitivity": True}, "hypothesis"),
    ],
)
def test_a_bad_question_is_refused_before_any_fit(trials, asked, said, monkeypatch):
    monkeypatch.delattr("latentfit.library.Runner.run")
    with pytest.raises(latentfit.InputError, match=said):
        latentfit.population(trials, [SMALL], **asked)


def test_the_answers_are_those_of_the_draws_in_own_units(result, draws):
    def rate(name, drug=0, visit=0, age=0):
        own = draws["posterior"][f"{MODEL}.{name}"]
        terms = {
            "Intercept": 1, "arm[T.drug]": drug, "session[T.visit2]": visit, "age": age,
            "arm[T.drug]:session[T.visit2]": drug * visit,
        }  # fmt: skip
        return ndtr(sum(x * own.sel({own.dims[2]: term}).values for term, x in terms.items()))

    def gap(age):
        cells = [(0, 0), (0, 1), (1, 0), (1, 1)]
        return sum(rate("rate_shock", *c, age) - rate("rate_noshock", *c, age) for c in cells) / 4

    arm = sum(rate("rate_shock", 1, v) - rate("rate_shock", 0, v) for v in (0, 1)) / 2
    changes = [rate("rate_noshock", d, 1) - rate("rate_noshock", d, 0) for d in (0, 1)]
    wanted = [arm, arm, changes[1] - changes[0], (gap(1) - gap(-1)) / 2]
    found = answers(result).loc[TESTS]
    # The file thins the longer of two runs.
    for each, row in zip(wanted, found.itertuples(), strict=True):
        figures = each.mean(), *np.quantile(each, [0.025, 0.975])
        assert (row.mean, row.lower, row.upper) == pytest.approx(figures, abs=0.05 * each.std())
    assert found["contrast"].tolist()[2:] == ["arm[T.drug]:session[T.visit2]", "age"]

    cells = result.table("hypothesis_cells").query("model == @MODEL and hypothesis == @TESTS[0]")
    assert [json.loads(text) for text in cells["levels"]] == [{"arm": "control"}, {"arm": "drug"}]
    assert np.diff(cells["mean"]) == pytest.approx(found["mean"].iloc[0])


def test_the_finding_answers_each_hypothesis_in_words(result):
    first, _, second, *_ = said = findings(result).headline
    assert "learning rate after a shock, averaged over session, was higher for drug" in first
    assert second.startswith("No interaction of arm and session was shown on the learning rate")
    assert "[T." not in " ".join(said) and "sigma" not in " ".join(said)


@pytest.mark.parametrize(
    ("kept", "said"), [(".", "depended on arm = drug"), ("Intercept|sd_", "typical")]
)
def test_the_tables_of_an_older_release_still_give_a_finding(result, kept, said):
    tables = {k: v for k, v in result.stored.items() if k not in ("own_effects", "hypotheses")}
    tables["effects"] = tables["effects"][tables["effects"]["term"].str.contains(kept)]
    assert said in " ".join(Account(MODEL, tables, [MODEL], {"sigma"}).findings())


def test_with_no_effect_the_finding_is_still_about_what_was_asked():
    noisier = study("null", 10, 30, {"sigma": 1.5}, response="gaussian")
    first, *_ = findings(
        latentfit.population(noisier, [SMALL], formula="arm", effort=0.1, **QUICK)
    ).headline
    assert "no effect of arm on learning was shown" in first and "learning rate" in first


@pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore::DeprecationWarning")
def test_arviz_compares_the_models_as_the_table_does(result, draws):
    table = result.table("population_comparison").set_index("model")
    each = {model: arviz_stats.loo(draws, var_name=model, pointwise=True) for model in table.index}
    theirs = arviz_stats.compare(each)
    assert theirs.index.tolist() == table.index.tolist() == [MODEL, "one rate"]
    assert theirs["elpd"].tolist() == pytest.approx(table["elpd"].tolist(), abs=1.5)
    people = result.table("posterior").query("model == @MODEL and parameter == 'rate_shock'")
    own = draws["series"][f"{MODEL}.rate_shock"].mean(["chain", "draw"])
    assert own.values == pytest.approx(people["mean"].to_numpy(), abs=0.01)


def test_reweighting_agrees_with_refitting():
    table = study("refits", 10, 30, {"rate_shock": 0.6}, response="gaussian")
    gaps, people = refitted(table, [SMALL], ["half_prior", "p0002"], effort=0.1)
    sure = gaps[gaps["pareto_k"] <= 0.7]
    assert sure["change"].nunique() > 1 and sure["mean"].max() < 0.25
    assert people["elpd"].tolist() == pytest.approx(people["refit"].tolist(), abs=0.7)


@pytest.mark.usefixtures("few_sweeps")
def test_an_implied_rate_with_jumps_is_that_of_running_the_model():
    table = study("jumps", 4, 24, response="gaussian")
    table["outcome"] = np.tile(table["outcome"][:24], 4)
    asked = {"tests": ["learning_rate ~ arm"], "sensitivity": True, "effort": 0.01}
    result = latentfit.population(table, "one-state", **asked, **QUICK)
    target = Target(
        Series.of_one_cue(*table[["outcome", "rating"]][:24].to_numpy().T), "one-state", "gaussian"
    )
    intercepts = Draws(result.load_rounds(), "one-state").coefficients[:, 0]
    points = target.prior.to_values(ndtr(intercepts.reshape(len(intercepts), -1).T[::3]))
    before = np.array([target.predict(target.point(each)).expectancy for each in points])
    error = target.series.outcomes[:-1] - before[:, :-1]
    rates = (error * np.diff(before)).sum(axis=1) / (error**2).sum(axis=1)
    control = result.table("hypothesis_cells").iloc[0]
    assert control["mean"] == pytest.approx(rates.mean(), abs=0.1 * rates.std())
    assert ((rates > control["lower"]) & (rates < control["upper"])).mean() == pytest.approx(
        0.95, abs=0.02
    )
    assert len(result.table("sensitivity").dropna()) == 6


def two_cues(same):
    """Each person's cues, or else their sessions, are those of two unrelated people."""
    parts = [study(k, 14, 40, reliability=0.98, response="gaussian").assign(cue=k) for k in "AB"]
    table = pd.concat(parts, ignore_index=True)
    return table if same == "sessions" else table.assign(session=table["cue"], cue=table["session"])


@pytest.mark.parametrize("same", ["sessions", "cues"])
def test_reliability_is_across_sessions_whatever_the_cues_agreement(same):
    result = latentfit.population(two_cues(same), [SMALL], effort=0.012, **QUICK)
    found = result.table("reliability").set_index("parameter").loc["rate_shock"]
    for value in found[["mean", "plain_icc"]]:
        assert value > 0.7 if same == "sessions" else value < 0.4
    assert "reliability" not in set(result.table("effects")["term"])


@pytest.fixture(scope="module")
def one_cue(result):
    """The reliability by the model for several cues, the sampler's own, and the latter's draws."""
    spec, rounds = result.spec, result.load_rounds()
    cohort = Cohort.of(spec, spec.models[1], result.trials, job_units(spec, result.trials))
    draws = Draws(rounds, MODEL)
    with patch.object(Cohort, "retests_cues", True):
        (people,) = people_steps(cohort, draws, rounds, [])
    found = np.array([row[1:] for row in cue_by_cue(cohort, draws, people.step.run(carry_on))])
    wanted = result.table("reliability").query("model == @MODEL")[["mean", "lower", "upper"]]
    sampled = (draws.sds[0] ** 2 / (draws.sds**2).sum(axis=0)).reshape(len(found), -1)
    return found, wanted.to_numpy(), sampled


def test_with_one_cue_the_model_for_several_gives_the_samplers_reliability(one_cue):
    found, wanted, sampled = one_cue
    assert found[:, [0, 2]] == pytest.approx(wanted[:, [0, 2]], abs=0.05)
    assert (sampled < found[:, 1:2]).mean(axis=1) == pytest.approx(0.025, abs=0.02)


@pytest.mark.xfail(strict=True, reason="With 10 people, one lower end is 0.13 too low.")
def test_and_the_samplers_lower_limit(one_cue):
    found, wanted, _ = one_cue
    assert found[:, 1] == pytest.approx(wanted[:, 1], abs=0.1)


@pytest.mark.usefixtures("few_sweeps", "undrawn")
def test_one_session_has_no_reliability():
    once = two_cues("sessions").query("session == 'visit1' and participant < 'p0004'")
    result = latentfit.population(once, [SMALL], effort=0.01, **QUICK)
    assert result.table("reliability").empty
    assert "typical person, the learning rate after a shock was" in result.report()
