"""Simulating a study: its design, its people's parameters, and effects."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import latentfit
from latentfit.kinds.registry import job_for, parse_spec
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response
from latentfit.simulation.cohort import Effects, SimulatedCohort
from latentfit.simulation.tasks import conditioning_schedule, reversal_schedule
from tests.support.studies import QUICK

RW = "rescorla-wagner"
SCHEDULE = pd.DataFrame({"cue": ["A", "B"] * 12, "outcome": [1, 0, 1, 0, 0, 0] * 4})


@pytest.mark.parametrize("schedule", [conditioning_schedule, reversal_schedule])
def test_a_task_has_the_stated_trials_and_no_long_run(schedule):
    rng = np.random.default_rng(0)
    for trials in (20, 21, 88, 333, 1500, *rng.integers(20, 300, 10).tolist()):
        table = schedule(rng, contingency=int(rng.integers(55, 101)), trials=trials)
        shown = table.query("outcome.notna() and cue != 'break'")
        assert len(shown) == trials
        labels = zip(shown.get("phase", shown["cue"]), shown["cue"], strict=True)
        assert max(len(list(run)) for _, run in groupby(labels)) <= 3


@pytest.mark.parametrize("contingency", [55, 80, 100])
def test_a_task_has_the_stated_contingency(contingency):
    rng = np.random.default_rng(contingency)
    rates = reversal_schedule(rng, contingency, trials=900).groupby("state")["outcome"].mean()
    assert (100 * rates).tolist() == pytest.approx([contingency, 100 - contingency], abs=5)
    learning = conditioning_schedule(rng, contingency, 200).query("phase == 'acquisition'")
    rates = learning.groupby("cue")["outcome"].mean()
    assert (100 * rates).tolist() == pytest.approx([contingency, 0], abs=2)


def test_people_on_a_labs_schedule_follow_their_own_parameters():
    own = pd.DataFrame(
        {"participant": ["007", "7", "x"], "rate_shock": [0.1, 0.5, 0.9], "sigma": 0}
    )
    people = latentfit.simulate(SCHEDULE, RW, own)
    for (name, rows), rate in zip(people.groupby("participant"), own["rate_shock"], strict=True):
        truth = rows.filter(like="true_").iloc[0].rename(lambda text: text.removeprefix("true_"))
        assert truth["rate_shock"] == rate, name
        expected = latentfit.predict(RW, truth.drop("sigma"), SCHEDULE)["prediction"]
        assert rows["rating"].tolist() == pytest.approx(expected.tolist())


def test_a_studys_table_lends_its_people_gaps_and_scale():
    study = latentfit.simulate("reversal", RW, participants=2, trials=30)
    study["rating"] = (study["rating"] * 4).round().mask(study["trial"] % 3 == 0) + 1
    trials = latentfit.read_trials(study, rating_scale=(1, 5))
    people = latentfit.simulate(trials, RW, {"participant": ["p002", "p001"], "initial": [0, 1]})
    assert people["rating"].isna().equals(study["rating"].isna())
    assert people["outcome"].equals(study["outcome"])
    assert people.groupby("participant")["true_initial"].first().tolist() == [1, 0]
    assert latentfit.read_trials(people).levels == 5


def test_effects_have_their_stated_sizes():
    effects = Effects(correlation={"rate_shock": 0.4}, difference={"initial": -0.8})
    cohort = SimulatedCohort(get_model(RW), get_response("gaussian"), {}, effects)
    rng = np.random.default_rng(0)
    drawn = (cohort.draw(number, rng) for number in range(3000))
    people = pd.DataFrame(truth | covariates for truth, covariates in drawn)
    z = ndtri((people["rate_shock"] - 0.05) / 0.45)
    assert z.corr(people["score"]) == pytest.approx(0.4, abs=0.05)
    assert people["rate_noshock"].corr(people["score"]) == pytest.approx(0, abs=0.06)
    groups = ndtri((people["initial"] - 0.2) / 0.6).groupby(people["group"])
    assert groups.mean().tolist() == pytest.approx([0, -0.8], abs=0.08)
    assert groups.std().tolist() == pytest.approx([1, 1], abs=0.06)


@pytest.mark.parametrize(
    ("task", "settings", "words"),
    [
        ("reversl", {}, "no task or file"),
        ("reversal", {"trials": 3}, "trials"),
        ("reversal", {"contingency": 101}, "from 55 to 100"),
        ("reversal", {"participants": 100_000, "trials": 5000}, "limit"),
        (SCHEDULE, {"trials": 40}, "shapes a built-in task"),
        (SCHEDULE, {"parameters": {"initial": [0.1, 0.2]}, "participants": 3}, "2 values, for 3"),
        (SCHEDULE, {"parameters": {"participant": ["a", "a"]}}, "another id"),
        (SCHEDULE, {"parameters": {"initial": [0.1, None]}}, "initial"),
        (SCHEDULE, {"correlation": {"rate": 0.3}}, "rate"),
        (SCHEDULE, {"correlation": {"rate_shock": 0.8, "initial": 0.8}}, "squares"),
        (SCHEDULE, {"difference": {"initial": 1}, "parameters": {"initial": 0.5}}, "stated value"),
    ],
)
def test_a_study_that_cannot_be_simulated_is_refused(task, settings, words):
    with pytest.raises(latentfit.InputError, match=words):
        latentfit.simulate(task, RW, **settings)


def test_recovery_takes_a_design():
    stated = {"task": "reversal", "trials": 100, "contingency": 100, "simulations": 3}
    job = job_for(parse_spec({"kind": "recovery", "models": [RW], **stated}), None)
    people = latentfit.simulate("reversal", RW, participants=3, trials=100, contingency=100)
    outcomes = people.query("cue == 'reversal'").groupby("participant")["outcome"].agg(list)
    assert [unit.series.outcomes.tolist() for unit in job.schedules] == outcomes.tolist()
    assert latentfit.dry_run(kind="recovery", models=[RW], **stated).fits == 3


@pytest.mark.parametrize("response", ["gaussian", "choice", "amplitude"])
def test_recovery_runs_on_a_schedule_without_ratings(response):
    result = latentfit.recover(
        SCHEDULE, [RW], response=response, simulations=3, cues=["A"], **QUICK
    )
    assert result.spec.generators == "ranges"
    assert result.table("recovery_points")["simulation"].nunique() == 3


def test_a_schedule_cannot_be_fitted():
    with pytest.raises(latentfit.InputError, match="no rating column"):
        latentfit.fit(SCHEDULE.assign(participant="a"))
    with pytest.raises(latentfit.InputError, match="needs ratings"):
        latentfit.fit(latentfit.read_trials(SCHEDULE, schedule=True))
