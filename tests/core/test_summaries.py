"""A summary says no more than its numbers support."""

import json

import numpy as np
import pytest

import latentfit
from latentfit.jobs.evidence.sampling import PosteriorStep
from latentfit.jobs.fitted import FittedUnit
from latentfit.kinds.registry import job_for, parse_spec
from latentfit.report.findings import findings, methods
from latentfit.report.repeat import runs
from latentfit.responses.registry import get_response
from tests.support.studies import QUICK, reversal_study

STEADY = {"rate_shock": 0.3, "rate_noshock": 0.2, "initial": 0.5, "sigma": 0.1}
REVERSAL = {"cues": ["reversal"], **QUICK}


def said(result):
    found = findings(result)
    return " ".join([*found.headline, *found.caveats])


@pytest.fixture(scope="module")
def three():
    """The leading model is neither the first nor the most flexible."""
    people = latentfit.simulate("reversal", "rescorla-wagner", STEADY, participants=3)
    return latentfit.fit(people, ["pearce-hall", "constant", "rescorla-wagner"], **REVERSAL)


def test_identical_models_tie_in_every_analysis():
    twins = [{"name": "rescorla-wagner", "label": label, "fixed": STEADY} for label in "ab"]
    result = latentfit.fit(reversal_study(2), twins, **REVERSAL)
    result = latentfit.recover(latentfit.cross_validate(result, folds=2), simulations=2)
    for name in ("comparison", "cross_validation_groups", "model_recovery"):
        assert set(result.table(name)["wins"]) == {0}
        assert set(result.table(name)["ties"]) == {2}
    assert findings(result).headline[1].endswith("the lowest BIC is tied for 2.")


def test_a_lone_model_gets_neither_wins_nor_an_exceedance():
    result = latentfit.fit(reversal_study(2), "rescorla-wagner", **REVERSAL)
    assert result.comparison[["wins", "protected_exceedance"]].isna().all().all()
    assert not result.table("comparison_series")["winner"].any()


def test_a_report_cites_the_models_that_it_fitted_and_tells_each_ones_series():
    people = latentfit.simulate("conditioning", "updating")
    shared = {"name": "constant", "share": "cues"}
    result = latentfit.fit(people, ["updating", "rescorla-wagner", shared], share="no", **QUICK)
    _, updating, per_cue, constant = methods(result)[0].split("The model ")
    assert "Rescorla & Wagner, 1972" in per_cue
    assert ["separately" in text for text in (updating, per_cue, constant)] == [False, True, False]
    assert "tilted" in said(result) and "--share cues" in said(result)


def test_calibration_tests_the_leader_against_the_simplest_and_a_second_hides_nothing(three):
    first = latentfit.calibrate(three, simulations=2)
    assert "(constant minus rescorla-wagner)" in said(first)
    both = latentfit.calibrate(first, simulations=2, null_model="pearce-hall")
    assert set(both.table("calibration")["null_model"]) == {"pearce-hall"}
    assert set(both.table("calibration_1")["null_model"]) == {"constant"}
    assert all(f"({null} minus" in said(both) for null in ("constant", "pearce-hall"))


def test_calibration_matches_the_autocorrelation_of_a_likert_scale():
    """Rounding to five levels hides much of the noise's 0.5."""
    people = latentfit.simulate(
        "reversal", "rescorla-wagner", STEADY | {"sigma": 0.08}, participants=6, autocorrelation=0.5
    )
    people["rating"] = (people["rating"] * 4).round() + 1
    trials = latentfit.read_trials(people, rating_scale=(1, 5))
    result = latentfit.fit(trials, "rescorla-wagner", **REVERSAL)
    job = job_for(result.spec, trials)
    estimates = {record.key: record.estimate for record in result.records}
    fits = [FittedUnit.find(job.spec, job.spec.models[0], u, estimates) for u in job.units]
    measured = np.mean([fit.autocorrelation() for fit in fits])
    matched = np.mean([fit.matching_autocorrelation() for fit in fits])
    assert measured < 0.36 and matched == pytest.approx(0.5, abs=0.1)


def test_the_settings_for_repeating_a_job_keep_a_selection():
    result = latentfit.fit(reversal_study(1), "constant", **QUICK).select(cues=["reversal"])
    assert json.loads(runs(result)[0].settings)["cues"] == ["reversal"]


def test_recovery_on_the_conditioning_task_simulates_the_cue_that_is_shocked():
    settings = {"task": "conditioning", "models": ["rescorla-wagner"], "simulations": 2}
    job = job_for(parse_spec({"kind": "recovery", **settings}), None)
    assert all((unit.series.outcomes == 1).any() for unit in job.schedules)


def test_a_full_fit_weighs_the_evidence_that_its_follow_ups_then_use(monkeypatch):
    people = latentfit.simulate("reversal", "rescorla-wagner", STEADY, participants=3, trials=40)
    fixed = {name: value for name, value in STEADY.items() if name != "sigma"}
    models = [{"name": "constant", "restarts": 1}, {"name": "rescorla-wagner", "fixed": fixed}]
    result = latentfit.fit(people, models, **REVERSAL)
    assert findings(result).headline[0].startswith("Allowing for drift, the evidence on 3")
    assert get_response(result.table("evidence")["response"][0]).drifts
    alone = latentfit.fit(people, models, weigh_evidence=False, **REVERSAL)
    assert alone.fits.equals(result.fits) and "evidence" not in alone.table_names

    monkeypatch.delattr(PosteriorStep, "run")
    assert latentfit.sample(result).table("evidence").equals(result.table("evidence"))
    told = said(latentfit.membership(result))
    assert "by log evidence" in told and "rescorla-wagner is followed by p001" in told
