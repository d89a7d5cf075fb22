import json

import numpy as np
import pandas as pd
import pytest

import latentfit
from latentfit import figures
from latentfit.inference.step import FitStep
from latentfit.kinds.plan import pools
from latentfit.kinds.plan.steps import MeansStep
from latentfit.kinds.plan.tables import ranked_designs
from latentfit.kinds.registry import follow_up, job_for
from latentfit.report.findings import findings
from latentfit.report.repeat import runs

RW = "rescorla-wagner"
HELD = {"initial": 0.5, "carry_over": 0.5}
SMALL = {"estimator": "likelihood", "effort": 0.01, "pool": 10, "cohorts": 100, "sizes": [20]}
ASKED = {"correlation": {"rate_shock": 0.5}}


def steps(result):
    return [record for records in result.load_rounds() for record in records]


def told(result):
    found = findings(result)
    return " ".join([*found.headline, *found.caveats])


@pytest.fixture(scope="module")
def planned():
    return latentfit.plan(
        models=[{"name": RW, "fixed": HELD}],
        task="reversal",
        trials=[20, 200],
        participants=[160, 10, 40],
        correlation={"rate_shock": [0.5, 0.02]},
        difference={"rate_noshock": 0.8},
        estimator="likelihood",
        effort=0.01,
        pool=16,
        cohorts=200,
    )


@pytest.fixture(scope="module")
def pilot():
    truth = {"rate_shock": [0.7, 0.75, 0.8, 0.85], "sigma": 0.03}
    people = latentfit.simulate("reversal", RW, truth, response="gaussian", trials=100)
    return latentfit.read_trials(people.assign(arm=people["participant"] < "p003"))


def test_power_has_a_row_for_each_design_size_and_question(planned):
    power = planned.table("power")
    assert list(power)[:8] == [
        "design", "trials", "participants", "question", "power", "lower", "upper", "power_if_exact",
    ]  # fmt: skip
    assert len(power) == 2 * 3 * 3 and power["participants"].tolist()[:3] == [10, 40, 160]
    assert power["power"].between(power["lower"], power["upper"]).all()
    own = power.query("question == 'correlation rate_shock=0.5'").set_index("trials")
    assert own.loc[200, "power"].is_monotonic_increasing
    assert own.loc[200, "recovery"].iloc[0] > own.loc[20, "recovery"].iloc[0]
    assert own.loc[200, "power_if_exact"].tolist() == own.loc[20, "power_if_exact"].tolist()
    (needed,) = set(own.loc[200, "smallest_size"])
    assert 25 < needed < 60
    assert power["flags"].str.contains("small_pool").all()


@pytest.mark.usefixtures("undrawn")
def test_an_effect_out_of_reach_is_reported_as_such(planned):
    needed = planned.table("sample_sizes").query("effect == 0.02")
    assert needed[["smallest_size", "estimate"]].isna().all(axis=None)
    assert "No size up to 160 finds a correlation of r = 0.02" in told(planned)
    assert told(planned).startswith("No design is recommended")
    assert "We will test" not in dict(planned.files())["preregistration.txt"].decode()


def test_the_size_does_not_depend_on_those_that_were_asked_for(planned):
    wide, large = (
        latentfit.plan(planned, correlation={"rate_shock": 0.5}, participants=sizes)
        for sizes in ([20, 500], [200, 300])
    )
    assert wide.table("sample_sizes").equals(large.table("sample_sizes"))
    best = large.table("plan_designs").iloc[0]
    assert best["trials"] == 200 and told(large).startswith(f"Test {best['participants']} people")
    assert f"We will test {best['participants']} participants" in told(large)


def test_designs_are_ranked_by_their_worst_question():
    rows = [
        ("lopsided", "model a", 6, 1.0, 0.0), ("lopsided", "model b", None, 0.0, 0.0),
        ("fooled", "model a", 6, 1.0, 0.9), ("fooled", "model b", 8, 1.0, 0.0),
        ("even", "model a", 30, 0.9, 0.0), ("even", "model b", 35, 0.85, 0.01),
    ]  # fmt: skip
    columns = ["design", "question", "smallest_size", "power", "false_wins"]
    table = pd.DataFrame(rows, columns=columns).assign(effect=1, trials=60)
    ranked = ranked_designs(table.assign(participants=40), table.drop(columns="power"))
    assert ranked.loc[0, ["design", "participants", "question"]].tolist() == ["even", 35, "model b"]
    assert ranked["participants"][1:].isna().all()


def test_the_figure_has_a_line_for_each_design(planned):
    first, _, _ = figures.draw(planned, "power").axes
    rows = planned.table("power").query("effect == 0.02")
    drawn = [list(line.get_ydata()) for line in first.lines[-2:]]
    assert drawn == [own["power"].tolist() for _, own in rows.groupby("trials")]


def test_another_question_costs_no_fit(planned, monkeypatch):
    monkeypatch.delattr(FitStep, "run")
    again = latentfit.plan(planned, correlation={"sigma": 0}, participants=30, cohorts=1000)
    power = again.table("power")
    assert power[["trials", "participants"]].to_numpy().tolist() == [[20, 30], [200, 30]]
    assert power["power"].tolist() == pytest.approx([0.05, 0.05], abs=0.025)
    assert again.table("plan_parameters").equals(planned.table("plan_parameters"))


def test_the_reports_settings_repeat_it(planned):
    (run,) = runs(planned)
    assert run.command.startswith("latentfit plan --spec")
    settings = json.loads(run.settings)
    del settings["kind"]
    assert latentfit.plan(planned, **settings).table("power").equals(planned.table("power"))


def test_a_pools_posterior_means_are_those_of_a_posterior_job(pilot):
    settings = {"participants": ["p001"], "cues": ["reversal"], "effort": 0.05}
    sampled = latentfit.sample(pilot, RW, **settings)
    job = job_for(follow_up(sampled.spec, "plan", {}), pilot)
    (step,) = pools.estimating(job.spec, job.spec.models[0], job.designs[0].units(0)[0])
    assert isinstance(step, MeansStep)
    found, means = step.run(lambda: None), sampled.table("posterior").set_index("parameter")["mean"]
    assert found["means"] == pytest.approx(means[list(found["means"])].to_dict())
    assert found["log_evidence"] == sampled.table("evidence")["log_evidence"][0]


def test_which_model_people_follow():
    models = [{"name": name, "fixed": {"sigma": 0.05}} for name in ("constant", RW)]
    asked = {"true_models": RW, "mixture": {"constant": 0.6, RW: 0.4}, "response": "gaussian"}
    result = latentfit.plan(models=models, trials=60, **SMALL, **asked)
    everyone, most = result.table("power").to_dict("records")
    assert (everyone["power"], everyone["recovery"], most["model"]) == (1, 1, "constant")
    assert most["power"] < 0.3 and everyone["false_positives"] < 0.1
    assert "independent noise" in told(result)


def test_each_session_of_a_table_without_ratings_is_a_design():
    outcomes = np.random.default_rng(0).integers(2, size=70)
    table = pd.DataFrame({"session": ["short"] * 20 + ["long"] * 50, "outcome": outcomes})
    result = latentfit.plan(table, [{"name": RW, "fixed": HELD}], **SMALL, **ASKED)
    designs = result.table("power").set_index("design")["trials"].to_dict()
    assert designs == {"session short": 20, "session long": 50}


@pytest.mark.parametrize("source", ["fit", "posterior", "population"])
def test_people_are_drawn_like_a_pilots(pilot, source):
    quick = {"effort": 0.01, "restarts": 0, "response": "gaussian", "cues": ["reversal"]}
    formula = {"formula": "arm", "effort": 0.01} if source == "population" else {}
    whole = latentfit.run(source, pilot, RW, **quick | formula)
    earlier, people = whole.select(exclude={"p001": "ill"}), 3
    if source == "population":  # Its estimates rest on the one who is now excluded.
        with pytest.raises(latentfit.InputError, match="out of date"):
            latentfit.plan(earlier, response="gaussian", task="reversal", **SMALL, **ASKED)
        earlier, people = whole, 4
    result = latentfit.plan(earlier, response="gaussian", task="reversal", **SMALL, **ASKED)
    spec = result.follow_ups[-1].spec
    assert (spec.people_from, spec.taken_over.participants) == (source, people)
    drawn = result.table("plan_parameters").groupby("parameter")["true"].median()
    assert 0.65 < drawn["rate_shock"] < 0.92 and drawn["sigma"] < 0.06
    assert f"The pilot has {people} people" in told(result)


def test_given_a_table_the_pilots_job_is_run_first(pilot):
    small = {"estimator": "likelihood", "sizes": [20], "pool": 10, "cohorts": 100, "effort": 0.01}
    result = latentfit.plan(pilot, RW, people_from="fit", cues=["reversal"], **small)
    assert (result.spec.kind, result.spec.people_from) == ("plan", "fit")
    assert result.spec.taken_over.participants == 4


def test_a_pilots_noise_is_not_carried_into_another_response(pilot):
    fitted = latentfit.fit(pilot, RW, restarts=0, effort=0.01, cues=["reversal"])
    spec = job_for(follow_up(fitted.spec, "plan", {}, lambda: fitted), pilot).spec
    assert set(spec.taken_over.people[RW]) == {"rate_shock", "rate_noshock", "initial"}
    assert spec.response == "anchored" and "not the pilot's" in spec.taken_over.doubts[0]
    with pytest.raises(latentfit.InputError, match="no population results"):
        latentfit.plan(fitted, people_from="population")


def test_people_with_a_failed_fit_are_counted_and_flagged(monkeypatch):
    run, calls = FitStep.run, iter(range(10))
    monkeypatch.setattr(FitStep, "run", lambda *given: run(*given) if next(calls) else 1 / 0)
    result = latentfit.plan(models=[{"name": RW, "fixed": HELD}], trials=20, **SMALL, **ASKED)
    assert result.table("plan_pools").loc[0, ["people", "lost"]].tolist() == [9, 1]
    assert "lost_fits" in result.table("power")["flags"][0] and "leave out 1 person" in told(result)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"correlation": {"eta": 0.3}}, "belongs to n-state"),
        ({"correlation": {"rate_shock": 1}}, "below 1"),
        ({"difference": {"rate_shock": 3}}, "difference"),
        ({"participants": [3]}, "sizes"),
        ({"trials": [5]}, "trials"),
        ({"contingency": [20]}, "from 55 to 100"),
        ({"trials": list(range(20, 25)), "contingency": [60, 75, 90]}, "15 designs"),
        ({"true_models": [RW]}, "two models"),
        ({"models": ["constant", RW], "mixture": {RW: 0.7}}, "add up to 1"),
        ({"models": ["constant", RW], "mixture": {RW: 0.5, "constant": 0.5}}, "largest share"),
        ({"ranges": {RW: {"rate_shock": [0.3, 0.3]}}}, "the same rate_shock"),
        ({"people_from": "population"}, "finished population job"),
        ({"taken_over": {"participants": 3, "people": {RW: {"initial": [7]}}}}, "initial"),
        ({"taken_over": {"participants": 3, "people": {}}}, "a value of each parameter"),
    ],
)
def test_a_mistake_is_refused_before_any_work(settings, message):
    with pytest.raises(latentfit.InputError, match=message):
        latentfit.dry_run(kind="plan", **settings)
