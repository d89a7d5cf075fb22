"""The responses to yes-or-no answers and to amplitudes, from the file to the report."""

import io
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentfit
from latentfit import InputError
from latentfit.data.units import prepared
from latentfit.jobs.export import to_csv
from latentfit.kinds.registry import all_kinds
from latentfit.reading.preview import plain_table
from latentfit.responses.registry import get_response
from latentfit.testing import check_kind
from tests.core.test_kind_contract import SMALL
from tests.support.studies import INPUTS, QUICK, assert_same

SCR = INPUTS / "layouts/scr_outcome_implied.csv"
READING = {
    "columns": {"rating": "scr", "outcome": "us_scr"},
    "rating_scale": "amplitude",
    "shock": "filled",
    "empty_outcome": "no-shock",
}
RATES = {"rate_shock": 0.5, "rate_noshock": 0.25, "initial": 0.2}
LINE = {"baseline": -1, "gain": 2, "habituation": 0.5, "sigma": 0.8}
NEW = ["choice", "amplitude"]


@cache
def study(response, task="reversal", model="rescorla-wagner"):
    people = latentfit.simulate(task, model, participants=3, response=response, experiment=1)
    return people.query("cue == 'reversal'") if task == "reversal" else people


def amplitudes(values, outcomes=0):
    table = pd.DataFrame({"participant": "a", "rating": values, "outcome": outcomes})
    return latentfit.read_trials(table, rating_scale="amplitude")


def test_the_choice_likelihood_by_hand():
    table = pd.DataFrame({"outcome": [1, 0], "rating": [0, 1]})
    found = latentfit.predict("rescorla-wagner", RATES | {"bias": 0.5, "slope": 2}, table)
    odds = math.exp(0.5) * np.array([0.2 / 0.8, 0.6 / 0.4]) ** 2
    yes = 0.01 + 0.98 * odds / (1 + odds)
    np.testing.assert_allclose(found["expected"], yes)
    np.testing.assert_allclose(found["log_likelihood"], np.log([1 - yes[0], yes[1]]))


@pytest.mark.parametrize("score_shocked", [False, True])
def test_the_amplitude_likelihood_by_hand(score_shocked):
    table = pd.DataFrame(
        {"cue": [*"aaab"], "outcome": [0, 1, 0, 0], "rating": [200, 900, 300, 700]}
    )
    found = latentfit.predict("rescorla-wagner", RATES | LINE, table, score_shocked=score_shocked)
    values = table["rating"].where(score_shocked | (table["outcome"] == 0))
    z = (values - values.mean()) / values.std()
    mean = -1 + 2 * np.array([0.2, 0.15, 0.575, 0.2]) - 0.5 * np.array([0, 0.5, 1, 0])
    density = np.exp(-(((z - mean) / 0.8) ** 2) / 2) / (0.8 * math.sqrt(2 * math.pi))
    np.testing.assert_allclose(found[["standardised", "expected"]].T, [z, mean], atol=1e-9)
    np.testing.assert_allclose(found["log_likelihood"], np.log(density), atol=1e-9)


def test_skin_conductance_with_an_implied_outcome():
    trials = latentfit.read_trials(SCR, **READING)
    assert (len(trials.table), trials.table["outcome"].sum()) == (32, 6)
    assert trials.table["rating"].tolist() == pd.read_csv(SCR)["scr"].tolist()
    again = latentfit.read_trials(pd.read_csv(io.BytesIO(to_csv(plain_table(trials)))))
    assert (again.reading.answers, trials.reading.warnings) == ("amplitude", [])
    with pytest.raises(InputError, match='rating_scale="amplitude"'):
        latentfit.read_trials(SCR, **READING | {"rating_scale": None})


def test_an_amplitudes_unit_changes_no_result():
    table = pd.read_csv(SCR)
    results = [
        latentfit.cross_validate(
            latentfit.read_trials(table.assign(scr=table["scr"] * unit + zero), **READING),
            ["rescorla-wagner", "constant"],
            folds=2,
            **QUICK,
        )
        for unit, zero in [(1, 0), (1e-6, 0), (1000 / 3, -50)]
    ]
    for other in results[1:]:
        for name in ("fits", "comparison", "cross_validation"):
            assert_same(other.table(name), results[0].table(name))


@settings(max_examples=10)
@given(st.integers(0, 999), st.floats(-100, 100))
def test_any_unit_gives_the_same_standardised_values(seed, power):
    values, response = np.random.default_rng(seed).gamma(1, size=12), get_response("amplitude")
    usual, scaled = (prepared(amplitudes(values * u), response).ratings for u in (1, 10**power))
    np.testing.assert_allclose(scaled, usual, rtol=0, atol=2e-10)


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ([0.2, 1.4, -999, 0.6], "'-999' lies far"),
        ([0.2, 1.4, -1, 0], "'-1' lies far"),
        ([0.2, 1.4, 99, 0.6], "'99' lies far"),
        ([0, 0, 0, 0], "never vary for 'a'"),
        ([62, 140, 99, 88], ""),
    ],
)
def test_doubts_about_amplitudes(values, warning):
    warnings = amplitudes([*map(str, values), "3"], [0, 0, 0, 0, 1]).reading.warnings
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_a_thousands_separator_is_not_read_as_a_decimal_comma():
    with pytest.raises(InputError, match="thousands"):
        amplitudes(["987", "1,204", "850"])


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ("gaussian", {"response": "choice"}, "choice scores yes-or-no answers"),
        ("amplitude", {"response": "gaussian"}, "This table has amplitudes"),
        ("amplitude", {"signal": "volatility"}, "rescorla-wagner has no signal 'volatility'"),
        ("amplitude", {"score_shocked": "perhaps"}, "score_shocked"),
        ("gaussian", {"signal": "uncertainty"}, "It belongs to amplitude"),
    ],
)
def test_what_does_not_suit_is_refused(data, settings, message):
    with pytest.raises(InputError, match=message):
        latentfit.dry_run(study(data), "rescorla-wagner", **settings)


@pytest.mark.usefixtures("undrawn")
def test_two_levels_under_another_response_get_a_note():
    result = latentfit.fit(study("choice"), "rescorla-wagner", **QUICK)
    assert result.spec.response == "gaussian"
    assert result.fits["warnings"].str.contains("choice response").all()
    assert "prefer the choice response" in result.report()


@pytest.mark.parametrize("response", NEW)
@pytest.mark.usefixtures("undrawn")
def test_the_constant_model_pays_for_no_idle_parameter(response):
    result = latentfit.fit(study(response), ["constant", "one-state"], **QUICK)
    assert result.spec.response == response
    counts = result.fits.groupby("model")["n_parameters"].first()
    assert counts.tolist() == {"choice": [1, 7], "amplitude": [3, 9]}[response]
    assert "level fixed at 0.5" in result.report()
    if response == "choice":
        other = latentfit.cross_validate(result, response="gaussian", folds=2).follow_ups[0]
        assert other.spec.models[0].fixed == {}


@pytest.mark.usefixtures("undrawn")
def test_each_model_follows_its_own_signal_on_the_same_trials():
    people = study("amplitude").copy()
    people.loc[people.index[3], "outcome"] = None
    models = [
        {"name": "pearce-hall", "signal": "associability"},
        {"name": "hgf", "signal": "prediction_error"},
        "rescorla-wagner",
    ]
    result = latentfit.fit(people, models, score_shocked=True, participants=["p001"], **QUICK)
    own = people.query("participant == 'p001'")
    assert set(result.fits["n_ratings"]) == {own["rating"].count() - 1}
    rows = result.trajectories().set_index("model")
    assert rows["associability"].notna().groupby("model").all().to_dict() == {
        "pearce-hall": True, "hgf": False, "rescorla-wagner": False,
    }  # fmt: skip
    np.testing.assert_allclose(
        -rows["log_likelihood"].groupby("model", sort=False).sum(), result.fits["nll"]
    )
    row = pd.read_csv(io.BytesIO(to_csv(result.fits))).iloc[1]
    assert -latentfit.predict("hgf", row, own)["log_likelihood"].sum() == pytest.approx(row["nll"])
    assert "instead the associability for pearce-hall" in result.report()


def test_choosing_a_cue_keeps_the_sessions_standard():
    trials = latentfit.read_trials(SCR, **READING)
    every, one = (latentfit.fit(trials, "hgf", cues=cues, **QUICK).fits for cues in (None, ["CS+"]))
    assert_same(one, every[every["cue"] == "CS+"])


@pytest.mark.parametrize("response", NEW)
@pytest.mark.parametrize("kind", all_kinds())
@pytest.mark.usefixtures("few_sweeps")
def test_every_job_kind_runs_on_them(kind, response):
    short = study(response).groupby("participant").head(40)
    settings = SMALL.get(kind, {}) | ({"responses": [response]} if kind == "study" else {})
    result = check_kind(kind, short, response=response, **settings)
    assert result.spec.response == response


@pytest.mark.parametrize("response", NEW)
def test_a_recovery_on_a_built_in_task_finds_the_learner(response):
    clear = {"gain": (4, 5)} if response == "amplitude" else {}
    result = latentfit.recover(
        None, ["constant", "hgf"], task="reversal", response=response, simulations=6,
        ranges={"hgf": {"omega2": (-2.5, -1), "omega3": (-2, 0), **clear}}, **QUICK,
    )  # fmt: skip
    matrix = result.table("model_recovery").set_index(["generator", "fitted"])["wins"]
    assert matrix.sum() == 12
    assert min(matrix["constant", "constant"], matrix["hgf", "hgf"]) >= 4
    assert "level" not in set(result.table("parameter_recovery")["parameter"])


def test_the_figures_suit_the_data():
    def panel(response):
        result = latentfit.fit(study(response), "one-state", response=response, **QUICK)
        axes = latentfit.figures.participant(result, "p001").axes[0]
        return axes, result.trajectories("p001"), [line.get_ydata() for line in axes.lines]

    axes, rows, lines = panel("choice")
    assert axes.get_ylabel() == "Chance of a yes"
    assert lines[-2][3] == pytest.approx(rows["rating"].dropna()[:7].mean())
    np.testing.assert_allclose(lines[-1], rows["expected"])

    axes, rows, lines = panel("amplitude")
    ticks = {tick.get_text(): tick.get_position()[1] for tick in axes.get_yticklabels()}
    slope, zero = np.polyfit(rows["expected"], lines[-1], 1)
    assert zero == pytest.approx(ticks["0"])
    np.testing.assert_allclose(lines[-2], zero + slope * rows["standardised"])


def test_measures_of_amplitudes_leave_out_what_needs_a_probability():
    found = latentfit.measures(study("amplitude"))
    assert "error" not in found.tables["measures"]
    assert "need a probability are left out" in found.notes[0]
    assert "standardised" in latentfit.figures.reversal_curves(found).axes[0].get_ylabel()


def test_predict_names_the_trial_at_which_a_model_breaks_down():
    point = {"omega2": 0, "omega3": 0, "initial": 0.5}
    table = pd.DataFrame({"outcome": [0] * 30 + [1, 0] * 20, "trial": range(101, 171)})
    with pytest.raises(latentfit.ImpossibleError, match=r"after trial 1\d\d"):
        latentfit.predict("hgf", point, table)
