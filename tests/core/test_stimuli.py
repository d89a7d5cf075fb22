"""Compounds, contexts, positions, magnitudes and conditions, from the file to the fit."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentfit
from latentfit import Series
from latentfit.data.errors import ImpossibleError, InputError, LimitError, SpecError
from latentfit.data.trials import Trials
from latentfit.data.units import split
from latentfit.jobs.export import to_csv
from latentfit.jobs.offer import offer_for
from latentfit.kernels.forecast import from_lanes
from latentfit.kinds.registry import job_for, parse_spec
from latentfit.models.registry import get_model
from latentfit.reading import read_for_prediction
from latentfit.reading.preview import one_session, plain_table
from latentfit.report.option_text import SYNTAXES
from latentfit.simulation.cohort import draw_within

CASES = json.loads((Path(__file__).parents[1] / "reference/stimuli_cases.json").read_text())
LEARNERS = ("elemental", "generalising", "compound-kalman")
RICH = {"compound": "&", "no_cue": "ITI", "columns": {"context": "room"}, "outcome_scale": (0, 10)}


def series_of(model, table, **reading):
    (unit,) = split(read_for_prediction(pd.DataFrame(table), **reading), [model])
    return unit.series


def forecast(model, points, series):
    candidates = np.array([[point[p.name] for p in model.parameters] for point in points], float)
    found = model.forecast(candidates, series)
    signals = {name: from_lanes(values, len(points)) for name, values in found.signals.items()}
    return from_lanes(found.expectancy, len(points)), signals


def rich_table(seed=0, rows=40, people=1):
    rng = np.random.default_rng(seed)
    size = rows * people
    return pd.DataFrame({
        "participant": np.repeat([f"p{n}" for n in range(people)], rows),
        "cue": np.resize(["A", "B", "A&B", "B&C", "ITI", "C&A&B", "break"], size),
        "room": rng.choice(["red", "blue", "green"], size),
        "size": rng.integers(5, size=size),
        "block": np.resize(np.repeat(["stable", "volatile"], rows // 2), size),
        "outcome": rng.choice([0, 0, 10, 10, 3, 7, np.nan], size),
        "rating": rng.integers(101, size=size),
    })  # fmt: skip


def planned(trials, *models, **more):
    spec = parse_spec({"models": list(models), "response": "gaussian", **more})
    return job_for(spec, trials)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['model']}-{case['design']}")
def test_the_reference_cases(case):
    model, point, wanted = get_model(case["model"]), case["parameters"], case["prediction"]
    series = series_of(model, case["table"], **case["reading"])
    table = pd.DataFrame(case["table"])
    found = latentfit.predict(model.name, point, table, particles=20_000, **case["reading"])
    if model.name in LEARNERS:
        assert found["prediction"].tolist() == pytest.approx(wanted, abs=1e-10)
        assert forecast(model, [point], series)[0][0] == pytest.approx(wanted, abs=1e-10)
    else:
        assert model.exact(point, series).expectancy == pytest.approx(wanted, abs=1e-10)
        assert found["prediction"].tolist() == pytest.approx(wanted, abs=2e-3)


def phase(*trials, times=10, room="1"):
    return [(trial[:-1], int(trial[-1] == "+"), room) for trial in trials] * times


PATTERNING = phase("A+", "B+", "AB-", times=20)
ABA, AAB = phase("A+") + phase("A-", room="2"), phase("A+") + phase("A-")
PHENOMENA = {
    "blocking": (phase("A+") + phase("AB+"), "B", None, (0.014, 0.250, 0.062)),
    "no blocking": (phase("AB+"), "B", None, (0.500, 0.486, 0.483)),
    "backward blocking": (phase("AB+") + phase("A+"), "B", None, (0.500, 0.486, 0.116)),
    "patterning, AB": (PATTERNING, "AB", None, (0.333, 0.074, 0.603)),
    "patterning, A": (PATTERNING, "A", None, (0.167, 0.929, 0.283)),
    "ABA": (ABA, "A", "1", (0.410, 0.745, 0.608)),
    "ABB": (ABA, "A", "2", (0.005, 0.022, 0.166)),
    "AAB": (AAB, "A", "2", (0.005, 0.494, 0.274)),
    "AAA": (AAB, "A", "1", (0.007, 0.027, 0.298)),
}


@pytest.mark.parametrize("name", PHENOMENA)
def test_what_each_learner_shows(name):
    trained, cue, room, wanted = PHENOMENA[name]
    table = pd.DataFrame([*trained, (cue, None, room)], columns=["cue", "outcome", "room"])
    point = {
        "rate_shock": 0.3, "rate_noshock": 0.3, "initial": 0, "context_salience": 0.3,
        "unique_salience": 0, "spill": 0, "specificity": 2, "transfer_shock": 0.8,
        "transfer_noshock": 0.3, "variance0": 1, "diffusion": 0.01,
    }  # fmt: skip
    reading = {"compound": "letters", "columns": {"context": "room" if room else ""}}
    found = [latentfit.predict(model, point, table, **reading) for model in LEARNERS]
    assert [each["prediction"].iloc[-1] for each in found] == pytest.approx(wanted, abs=6e-4)


@pytest.mark.parametrize("name", [*LEARNERS, "rescorla-wagner", "pearce-hall"])
@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), positions=st.booleans())
def test_a_kernel_equals_its_plain_form(name, seed, positions):
    model, rng = get_model(name), np.random.default_rng(seed)
    by = {p.name: "block" for p in model.parameters if p.by_condition}
    model = model.by_condition(by, {"block": ["stable", "volatile"]})
    columns = {"context": "room", "position": "size" if positions else ""}
    trials = latentfit.read_trials(rich_table(seed), **RICH | {"columns": columns})
    series = split(trials, [model])[0].series
    bounds = {p.name: p.bounds for p in model.parameters}
    points = [draw_within(model.parameters, bounds, rng) for _ in range(18)]
    expectancies, signals = forecast(model, points, Series.from_json(series.to_json()))
    for k, point in enumerate(points):
        try:
            plain = model.predict(point, series)
        except ImpossibleError:
            assert np.isnan(expectancies[k]).all()
            continue
        assert expectancies[k] == pytest.approx(plain.expectancy, abs=1e-10)
        assert all(signals[s][k] == pytest.approx(plain.signals[s], abs=1e-10) for s in signals)


def test_a_learner_that_diverges_is_impossible():
    model = get_model("elemental")
    series = series_of(model, {"cue": ["ABCD"] * 12, "outcome": [1] * 12}, compound="letters")
    calm = dict.fromkeys((p.name for p in model.parameters), 0.1)
    wild = calm | {"rate_shock": 1, "rate_noshock": 1}
    with pytest.raises(ImpossibleError, match="diverges"):
        model.predict(wild, series)
    assert np.isnan(forecast(model, [wild, calm], series)[0]).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize("name", LEARNERS[:2])
def test_single_cues_reduce_to_shared_rescorla_wagner(name):
    table = rich_table().query("cue != 'break'")
    point = {"rate_shock": 0.31, "rate_noshock": 0.17, "initial": 0.4, "spill": 0}
    own, plain = (
        latentfit.predict(model, point, table, outcome_scale=(0, 10))["prediction"]
        for model in (name, "rescorla-wagner")
    )
    assert own.tolist() == pytest.approx(plain.tolist(), abs=1e-15)


def test_the_sign_of_the_error_chooses_the_rate():
    point = {"rate_shock": 0.5, "rate_noshock": 0.1, "initial": 0.5}
    table = pd.DataFrame({"outcome": [70, 40, 0]})
    found = latentfit.predict("rescorla-wagner", point, table, outcome_scale=(0, 100))
    assert found["prediction"].tolist() == pytest.approx([0.5, 0.6, 0.58])


def test_what_a_model_does_not_read_leaves_its_identity_alone():
    table = rich_table().assign(outcome=lambda rows: rows["outcome"].gt(5) * 10)
    bare = latentfit.read_trials(table[["participant", "cue", "outcome", "rating"]], shock=10)
    rich = latentfit.read_trials(table, **RICH)
    varied = {"name": "pearce-hall", "by": {"kappa": "block"}}

    def identities(job):
        return [fit.step.identity for fit in job.first_round() if fit.model == "rescorla-wagner"]

    alone = identities(planned(bare, "rescorla-wagner"))
    assert identities(planned(rich, "rescorla-wagner", varied)) == alone


def test_the_store_and_a_written_table_keep_every_part():
    columns = {"context": "room", "position": "size"}
    trials = latentfit.read_trials(rich_table(people=2), **RICH | {"columns": columns})
    written = pd.read_csv(io.BytesIO(to_csv(plain_table(trials))))
    entry = {"name": "generalising", "by": {"rate_shock": "block"}}
    identities = [
        [fit.step.identity for fit in planned(each, entry).first_round()]
        for each in (trials, Trials.from_bytes(trials.to_bytes()), latentfit.read_trials(written))
    ]
    assert identities[0] == identities[1] == identities[2]
    assert one_session(trials)["elements"][2:7].tolist() == [
        "A, B",
        "B, C",
        "none",
        "A, B, C",
        "",
    ]


@pytest.mark.parametrize(
    ("reading", "free"),
    [
        ({}, {"spill"}),
        ({"compound": "&"}, {"spill", "specificity"}),
        ({"columns": {"context": "room"}}, {"spill", "transfer_shock", "transfer_noshock"}),
        ({"columns": {"context": "participant"}}, {"spill"}),
        ({"columns": {"position": "size"}, "compound": "&"}, {"width_shock", "width_noshock"}),
    ],
)
def test_what_a_design_cannot_inform_is_held(reading, free):
    trials = latentfit.read_trials(rich_table(people=2), outcome_scale=(0, 10), **reading)
    # Settings that were settled for another table must not carry their holding over.
    other = latentfit.read_trials(rich_table().assign(cue="A"), outcome_scale=(0, 10))
    job = job_for(planned(other, "generalising").spec, trials)
    usual = {"rate_shock", "rate_noshock", "initial", "sigma"}
    assert {p.name for p in job.first_round()[0].step.fit.free} == usual | free
    assert job_for(job.spec, trials).spec == job.spec


def test_only_the_models_that_suit_a_table_are_offered():
    def offered(table, **reading):
        return {m.name for m in offer_for(latentfit.read_trials(table, **reading).reading).models}

    graded = rich_table()
    plain = graded.assign(outcome=graded["outcome"].gt(5))
    assert not offered(plain) & {*LEARNERS}
    assert offered(plain, columns={"position": "size"}) & {*LEARNERS} == {"generalising"}
    assert offered(graded, **RICH) == {*LEARNERS, "rescorla-wagner", "pearce-hall", "constant"}


def test_a_model_that_takes_no_magnitudes_refuses_them_everywhere():
    trials = latentfit.read_trials(rich_table(), **RICH)
    for attempt in (
        lambda: latentfit.dry_run(trials, "hgf"),
        lambda: latentfit.simulate(trials, "hgf"),
        lambda: latentfit.predict("hgf", {"omega2": -3, "omega3": -3, "initial": 0.5}, trials),
    ):
        with pytest.raises(SpecError, match=r"magnitudes.*rescorla-wagner, pearce-hall"):
            attempt()


@pytest.mark.parametrize("name", LEARNERS)
def test_too_many_stimuli_are_refused_before_any_fit(name):
    cues = [f"cue {n}" for n in range(1100)]
    table = pd.DataFrame({"participant": "p", "cue": cues * 2, "outcome": 1, "rating": 0.5})
    with pytest.raises(LimitError, match="in a series, and one has 1,100"):
        latentfit.dry_run(table, name)


@pytest.mark.parametrize(
    ("changes", "reading", "message"),
    [
        ({}, {"outcome_scale": None}, "magnitudes, state their scale with outcome_scale"),
        ({}, {"outcome_scale": (0, 5)}, "is not on 0..5"),
        ({}, {"outcome_scale": (1, 1)}, "two different numbers"),
        ({}, {"no_cue": "iti"}, "No trial has the cue 'iti'"),
        ({}, {"positions": {"A": 0, "B": 1}}, "'A&B' has no position"),
        ({"room": ["", "red"] * 20}, {}, "every trial needs a context"),
        ({"size": 3}, {"columns": {"position": "size"}}, "span no range"),
        ({"cue": ["&", "ITI"] * 20}, {}, "has 0 elements"),
        ({"latentfit_reading": "[1"}, {}, "not as latentfit wrote it"),
    ],
)
def test_unclear_stimuli_are_refused(changes, reading, message):
    with pytest.raises(InputError, match=message):
        latentfit.read_trials(rich_table().assign(**changes), **RICH | reading)


def test_a_context_or_position_is_never_guessed():
    table = rich_table().rename(columns={"room": "Context", "size": "position"})
    reading = latentfit.read_trials(table, outcome_scale=(0, 10)).reading
    assert reading.stimuli.parts == ["magnitudes"]
    hints = " ".join(reading.warnings)
    assert '{"context": "Context"}' in hints
    assert '{"position": "position"}' in hints


def test_positions_are_read_from_text():
    positions = {"CS-": 0, "A,B": -1.5, "x=y": 2}
    syntax = SYNTAXES["numbers"]
    assert syntax.read(["CS-=0, A,B=-1.5", "x=y=2"]) == positions
    assert syntax.read(syntax.write(positions)) == positions


def test_two_rates_by_block_are_recovered():
    rng = np.random.default_rng(0)
    blocks = np.repeat(["stable", "volatile"], 80)
    schedule = pd.DataFrame({"block": blocks, "outcome": rng.integers(2, size=160)})
    truth = {"rate_shock[stable]": 0.1, "rate_shock[volatile]": 0.5, "rate_noshock": 0.2}
    by = {"rate_shock": "block"}
    people = latentfit.simulate(schedule, "rescorla-wagner", truth | {"sigma": 0.03}, by=by)
    entry = {"name": "rescorla-wagner", "by": by, "bounds": {"rate_shock": [0, 0.9]}}
    result = latentfit.fit(people, [entry], restarts=0)
    fit = result.table("fits").iloc[0]
    assert fit[list(truth)].tolist() == pytest.approx(list(truth.values()), abs=0.03)
    assert fit["n_parameters"] == 5
    again = latentfit.predict("rescorla-wagner", fit, people)
    assert -again["log_likelihood"].sum() == pytest.approx(fit["nll"])


def test_results_keep_magnitudes_and_contexts():
    trials = latentfit.read_trials(rich_table(), **RICH)
    fitted = latentfit.fit(trials, "elemental", restarts=0, effort=0.01)
    result = latentfit.sample(fitted, effort=0.05)
    for name in ("trajectories", "posterior_trajectories"):
        assert {0.3, 0.7} <= {*result.table(name)["outcome"]}
    assert {"red", "blue"} <= {*result.table("trajectories")["context"]}


def test_a_tied_parameter_follows_its_leader_by_label():
    entry = {"name": "elemental", "by": {"rate_shock": "block"}}
    entry["tie"] = {"rate_noshock": "rate_shock"}
    job = planned(latentfit.read_trials(rich_table(), **RICH), entry)
    labels = ("stable", "volatile")
    assert job.spec.models[0].tie == {f"rate_noshock[{x}]": f"rate_shock[{x}]" for x in labels}
    assert job_for(job.spec, job.trials).spec == job.spec


@pytest.mark.parametrize(
    ("by", "message"),
    [({"initial": "block"}, "cannot differ"), ({"rate_shock": "blok"}, "The table has .*block")],
)
def test_an_impossible_condition_is_refused(by, message):
    with pytest.raises(SpecError, match=message):
        planned(latentfit.read_trials(rich_table(), **RICH), {"name": "elemental", "by": by})
