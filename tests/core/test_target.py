"""Shared and tied parameters, priors, and the model that does not learn."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import latentfit
from latentfit.data.series import Series
from latentfit.inference.target import Target
from latentfit.kernels.forecast import Forecast
from latentfit.responses.registry import get_response
from tests.support.studies import QUICK, reversal_study

CASES, ANCHORED_CASES = (
    json.loads((Path(__file__).parents[1] / f"reference/{name}_cases.json").read_text())
    for name in ("correlated", "anchored")
)
TIED = {"name": "rescorla-wagner", "tie": {"rate_noshock": "rate_shock"}}


def two_cues(seed, rows=40):
    rng = np.random.default_rng(seed)
    outcomes = np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows) < 0.5)
    ratings = np.where(rng.random(rows) < 0.2, np.nan, rng.integers(101, size=rows) / 100)
    return Series(outcomes, ratings, rng.integers(2, size=rows), n_cues=2)


@pytest.mark.parametrize("case", CASES)
def test_the_correlated_response_gives_the_reference_values(case):
    top, point = case["rating_scale"][1], case["parameters"]
    ratings = np.array(case["ratings"], dtype=float) / top
    outcomes, expected = (np.array(case[name], float) for name in ("outcomes", "log_likelihood"))
    target = Target(Series.of_one_cue(outcomes, ratings, top + 1), case["model"], "correlated")
    np.testing.assert_allclose(target.log_likelihood(point), expected, rtol=0, atol=1e-9)
    (batched,) = target.nll_batch(target.free_values(point)[None]).nll
    assert batched == pytest.approx(-np.nansum(expected), abs=1e-9)


@pytest.mark.parametrize("case", ANCHORED_CASES)
def test_the_anchored_response_gives_the_reference_values(case):
    top, point, table = case["rating_scale"][1], case["parameters"], case["table"]
    outcomes, ratings = (np.array(table[name], float) for name in ("outcome", "rating"))
    names, cues = np.unique(table["cue"], return_inverse=True)
    series = Series(outcomes, ratings / top, cues, len(names), top + 1)
    options = {"rescale": case["rescale"]}
    target = Target(series, case["model"], "anchored", shared=True, response_options=options)
    expected = np.array(case["log_likelihood"], float)
    np.testing.assert_allclose(target.log_likelihood(point), expected, rtol=0, atol=1e-9)
    (batched,) = target.nll_batch(target.free_values(point)[None]).nll
    assert batched == pytest.approx(-np.nansum(expected), abs=1e-9)
    # All cues in one pass, as under a model of all cues.
    forecast = Forecast.repeating(target.predict(point), 1)
    own = np.array([[point[p.name] for p in target.response.parameters]])
    assert target.response.scorer(series)(forecast, own) == pytest.approx([batched], abs=1e-9)


@given(st.integers(0, 999), st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_with_full_carry_over_each_centre_is_the_update_from_the_last_rating(seed, up, down):
    rng = np.random.default_rng(seed)
    outcomes, ratings = rng.integers(2, size=40), rng.integers(101, size=40) / 100
    target = Target(Series.of_one_cue(outcomes, ratings), "rescorla-wagner", "anchored")
    point = {"rate_shock": up, "rate_noshock": down, "initial": 0.5, "sigma": 0.1, "carry_over": 1}
    centres, _ = target.response.spread(target.predict(point), target.series, point)
    updated = ratings + np.where(outcomes, up, down) * (outcomes - ratings)
    assert centres == pytest.approx([0.5, *updated[:-1]], abs=1e-9)


def test_the_anchored_noise_is_students_t():
    response, p = get_response("anchored"), np.linspace(0.001, 0.999, 50)
    x = stats.t.ppf(p, 4)
    assert response.noise_cdf(x) == pytest.approx(p)


@given(st.integers(0, 999), st.sampled_from(["correlated", "anchored"]), st.booleans())
def test_a_simulated_rating_is_the_level_that_holds_its_quantile(seed, name, rescale):
    options, rng = {"rescale": rescale}, np.random.default_rng(seed)
    target = Target(two_cues(seed), "pearce-hall", name, shared=True, response_options=options)
    point = target.point(target.prior.to_values(rng.random(len(target.free))))
    prediction, response, at = (
        target.predict(point),
        target.response,
        rng.random(len(target.series)),
    )
    drawn = target.series.with_ratings(response.quantile(prediction, target.series, point, at))
    assert (drawn.rated == target.series.rated).all()
    off = np.abs(response.cdf(prediction, drawn, point) - at)
    mass = np.exp(response.log_likelihood(prediction, drawn, point))
    assert (off <= mass / 2 + 1e-12)[drawn.rated].all()


def test_without_persistence_the_correlated_response_is_the_gaussian():
    point = {"level": 0.4, "sigma": 0.2, "persistence": 0.0, "carry_over": 0.7}
    plain, drifting = (Target(two_cues(0), "constant", name) for name in ("gaussian", "correlated"))
    np.testing.assert_array_equal(drifting.log_likelihood(point), plain.log_likelihood(point))


@given(
    st.integers(0, 999),
    st.sampled_from(["n-state", "one-state", "pearce-hall", "constant"]),
    st.sampled_from(["gaussian", "correlated", "anchored"]),
    st.booleans(),
    st.booleans(),
)
def test_batches_rows_and_totals_agree(seed, model, response, shared, rescale):
    options = {"rescale": rescale}
    target = Target(two_cues(seed), model, response, shared=shared, response_options=options)
    values = target.prior.to_values(np.random.default_rng(seed).random((3, len(target.free))))
    points = [target.point(row) for row in values]
    totals = [target.nll(point) for point in points]
    assert target.nll_batch(target.completed(values)).nll == pytest.approx(totals, abs=1e-8)
    assert [-np.nansum(target.log_likelihood(point)) for point in points] == pytest.approx(totals)


def test_a_shared_fit_is_the_sum_of_its_cues_in_any_interleaving():
    study, entry = reversal_study(1), {"name": "rescorla-wagner", "share": "cues"}
    (fit,) = latentfit.fit(study, [entry], **QUICK).fits.to_dict("records")
    assert (fit["cue"], fit["n_parameters"]) == ("(all)", 4)
    rows = latentfit.predict("rescorla-wagner", fit, study)
    assert fit["nll"] == pytest.approx(-rows["log_likelihood"].sum(), abs=1e-9)

    within_cues = study.assign(trial=study.groupby("cue").cumcount()).sort_values(["cue", "trial"])
    assert latentfit.fit(within_cues, [entry], **QUICK).fits["nll"].item() == fit["nll"]


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_tied_parameter_follows_and_is_not_counted(restarts):
    settings = QUICK | {"restarts": restarts, "cues": ["reversal"]}
    (fit,) = latentfit.fit(reversal_study(1), [TIED], **settings).fits.to_dict("records")
    assert fit["rate_noshock"] == fit["rate_shock"] > 0
    assert fit["n_parameters"] == 3


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"tie": {"rate_shock": "sigma"}}, "need the same bounds"),
        ({"tie": {"rate_shock": "rate"}}, "has no 'rate'"),
        ({"tie": {"rate_shock": "rate_shock"}}, "itself tied"),
        (TIED | {"fixed": {"rate_noshock": 0.1}}, "also fixed"),
        ({"priors": {"initial": {"uniform": [2, 3]}}}, "no probability to the bounds"),
        ({"priors": {"initial": {"beta": [-1, 2]}}}, "no distribution"),
        ({"priors": {"initial": {"beta": [1]}}}, "takes a, b"),
        ({"priors": {"initial": {"describe": []}}}, "is not offered. Choose from beta, "),
        ({"priors": {"initial": {"studentized_range": [3, 10]}}}, "is not offered"),
        ({"priors": {"initial": {"irwinhall": [1e9]}}}, "is not offered"),
        ({"priors": {"initial": {"gamma": [1e300]}}}, "of a size from"),
        (TIED | {"priors": {"rate_noshock": {"beta": [2, 2]}}}, "no prior of its own"),
    ],
)
def test_impossible_ties_and_priors_are_named(entry, message):
    with pytest.raises(latentfit.InputError, match=message):
        latentfit.dry_run(reversal_study(1), [{"name": "rescorla-wagner", **entry}])


@pytest.mark.parametrize("model", ["one-state", "n-state"])
def test_the_default_priors(model):
    u = np.linspace(0, 1, 11)
    priors = Target(two_cues(0), model, "gaussian").prior.by_name
    expected = {
        "tau_shock": 2 * u**2,
        "beta0": 10**u,
        "decay": 1 - 0.999 * (1 - 0.9 * u) ** 3,
        "sigma": 0.02 * 25**u,
    }
    for name, values in expected.items():
        assert priors[name].to_value(u) == pytest.approx(values)
        assert priors[name].to_unit(values) == pytest.approx(u)


def test_bounds_cut_and_stretch_a_prior():
    bounds = {"tau_shock": (0.5, 8), "decay": (0.5, 0.9999), "alpha0": (2, 4)}
    priors = Target(
        two_cues(0), "n-state", "beta", bounds=bounds, priors={"alpha0": {"norm": [0, 2]}}
    ).prior.by_name
    u = np.array([0, 0.5, 1])
    assert priors["tau_shock"].to_value(u) == pytest.approx([0.5, 3.125, 8])
    assert priors["decay"].to_value(u)[[0, 2]] == pytest.approx([0.5, 0.999001])
    assert priors["alpha0"].to_value(u) == pytest.approx(stats.truncnorm.ppf(u, 1, 2, scale=2))


def test_a_fit_no_better_than_guessing_is_flagged():
    study = reversal_study(1)
    wrong = {"name": "constant", "label": "wrong", "fixed": {"level": 1, "sigma": 0.02}}
    fits = latentfit.fit(study, [wrong, "rescorla-wagner"], cues=["reversal"], **QUICK).fits
    assert fits["flags"].str.contains("no_better_than_chance").tolist() == [True, False]


def test_a_sampled_model_takes_a_response_with_several_parameters():
    people = latentfit.simulate("conditioning", "forgetting", response="correlated", seed=1)
    fixed = {"nu": 0.2, "s": 0.001, "m": 0.5, "retention": 0.85}
    nll = {
        response: latentfit.fit(
            people, [{"name": "forgetting", "fixed": fixed}], response=response, **QUICK
        )
        .fits["nll"]
        .item()
        for response in ("gaussian", "correlated")
    }
    assert nll["correlated"] < nll["gaussian"] + 0.1


@pytest.mark.parametrize("response", ["gaussian", "correlated", "anchored"])
def test_rescaling_finds_the_part_of_the_scale_that_a_person_uses(response):
    ends = {"rating_low": 0.3, "rating_high": 0.7}
    truth = {"rate_shock": 0.5, "rate_noshock": 0.5, "sigma": 0.02, **ends}
    scoring = {"response": response, "rescale": True}
    person = latentfit.simulate("reversal", "rescorla-wagner", truth, experiment=1, **scoring)
    person = person[person["cue"] == "reversal"]
    result = latentfit.fit(person, ["rescorla-wagner", "constant"], **scoring, restarts=0)
    learner, flat = result.fits.set_index("model").loc[["rescorla-wagner", "constant"]].iloc
    assert dict(learner[[*ends]]) == pytest.approx(ends, abs=0.03)
    assert flat[[*ends]].tolist() == [0, 1]
    assert learner["n_parameters"] - flat["n_parameters"] == 4  # Three and both ends, against one.
    rows = latentfit.predict("rescorla-wagner", learner, person)
    assert learner["nll"] == pytest.approx(-rows["log_likelihood"].sum(), abs=1e-9)
    assert rows["expected"].between(0.27, 0.73).all()
    assert "expected" in result.table("trajectories")


def test_rescaling_serves_a_latent_cause_model():
    scoring = {"response": "anchored", "rescale": True}
    fixed = {"nu": 0.2, "s": 0.001, "m": 0.5, "retention": 0.85}
    truth = fixed | {"rating_low": 0.6, "rating_high": 0.95, "sigma": 0.02}
    person = latentfit.simulate("conditioning", "forgetting", truth, **scoring)
    fits = latentfit.fit(person, [{"name": "forgetting", "fixed": fixed}], **scoring, **QUICK).fits
    assert fits[["rating_low", "rating_high"]].iloc[0].tolist() == pytest.approx(
        [0.6, 0.95], abs=0.05
    )


def test_only_a_rating_response_can_be_rescaled():
    with pytest.raises(latentfit.InputError, match="belongs to gaussian or correlated or anchored"):
        latentfit.dry_run(reversal_study(1), rescale=True)
    assert latentfit.dry_run(reversal_study(1), rescale=False) == latentfit.dry_run(
        reversal_study(1)
    )
