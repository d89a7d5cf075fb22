import io
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray
from arviz_base import extract

import latentfit
from latentfit import figures
from latentfit.data.series import Series
from latentfit.drawing.rendering import render
from latentfit.jobs.evidence.predictive import checks
from latentfit.kinds.posterior.kind import PosteriorSection
from latentfit.models.registry import get_model
from latentfit.report.findings import findings, methods
from tests.support.studies import INPUTS, QUICK, reversal_study

MODELS = ["rescorla-wagner", "n-state"]
BRIEF = {"effort": 0.15, "cues": ["reversal"]}
SHOWN = ["posterior", "predictive_checks", "bayes_factors", "posterior_trajectories"]


@pytest.fixture(scope="module")
def study():
    """One gradual learner and one who switches."""
    rates = {"rate_shock": 0.3, "rate_noshock": 0.1}
    states = {
        "tau_shock": 1.5,
        "tau_noshock": 1.5,
        "alpha0": 3,
        "beta0": 3,
        "decay": 0.97,
        "eta": 3,
    }
    people = [
        latentfit.simulate(
            "reversal", model, values, participants=1, response="anchored", experiment=1
        ).assign(participant=name)
        for name, model, values in zip(["a/$x$", "007"], MODELS, [rates, states], strict=True)
    ]
    table = pd.concat(people, ignore_index=True)
    return table.drop(columns=table.filter(like="true_").columns)


@pytest.fixture(scope="module")
def result(study):
    return latentfit.sample(study, MODELS, **BRIEF)


def with_evidence(result, log_evidence, se, flags=""):
    changed = result.stored["evidence"].assign(
        log_evidence=log_evidence, log_evidence_se=se, flags=flags
    )
    return replace(result, stored={**result.stored, "evidence": changed})


def test_tables_that_failed_are_not_kept_half_made(result, monkeypatch):
    section = PosteriorSection(result, result)
    with monkeypatch.context() as broken, pytest.raises(TypeError):
        broken.setattr("latentfit.kinds.posterior.kind.across_people", None)
        _ = section.tables
    assert "posterior_summary" in section.tables


def test_each_learner_is_found_with_their_rates(result):
    assert result.table("bayes_factors")["verdict"].tolist() == MODELS
    assert set(result.table("evidence")["response"]) == {"anchored"}
    own = result.table("posterior").query("participant != '007' and model == 'rescorla-wagner'")
    own = own.set_index("parameter")
    for name, truth in (("shock", 0.3), ("noshock", 0.1)):
        rate, implied = own.loc[f"rate_{name}"], own.loc[f"implied_learning_rate_{name}"]
        assert rate["lower"] < truth < rate["upper"] and rate["contraction"] > 0.9
        for figure in ("mean", "sd", "median", "lower", "upper"):
            assert implied[figure] == pytest.approx(rate[figure])


def test_arviz_opens_the_draws_that_the_tables_summarise(result):
    draws = xarray.open_datatree(io.BytesIO(result.other_files["draws.nc"]()), engine="h5netcdf")
    assert draws.posterior["n-state.eta"].shape == (1, 1000, 2)
    found = extract(draws, var_names="n-state.eta").mean("sample").to_series()
    stated = result.table("posterior").query("parameter == 'eta'").set_index("participant")["mean"]
    assert found["007"] == pytest.approx(stated["007"])


def test_trajectories_are_those_of_the_plain_model_under_the_draws(result, study):
    record = result.parts[1].section.sampled("007")[1]
    draws = pd.DataFrame(record.load_output()["draws"])
    rows = study.query("participant == '007' and cue == 'reversal'")
    series = Series.of_one_cue(rows["outcome"], rows["rating"])
    plain = [get_model("n-state").predict(point, series) for point in draws.to_dict("records")]
    table = result.table("posterior_trajectories").query("participant == '007'")
    table = table[table["model"] == "n-state"]
    expectancy, states = (np.array([getattr(p, n) for p in plain]) for n in ("expectancy", "state"))
    assert table["prediction"].to_numpy() == pytest.approx(expectancy.mean(axis=0))
    assert table["upper"].to_numpy() == pytest.approx(np.quantile(expectancy, 0.975, axis=0))
    assert table["p_switch"].tolist() == pytest.approx([0, *(np.diff(states) != 0).mean(axis=0)])
    assert table["p_switch"].max() > 0.9


@pytest.mark.parametrize("rescale", [False, True])
def test_variance_explained_is_the_learners_without_the_drift(study, rescale):
    narrow = study.assign(rating=(0.6 + 0.3 * study["rating"]).round(2))
    found = latentfit.sample(narrow, MODELS[0], participants=["a/$x$"], rescale=rescale, **BRIEF)
    rows = found.table("posterior_trajectories").dropna(subset="rating")
    errors = rows["rating"] - rows["expected" if rescale else "prediction"]
    explained = found.table("evidence")["variance_explained"].item()
    assert explained == pytest.approx(1 - (errors**2).mean() / rows["rating"].var(ddof=0))


def test_the_statistics_keep_to_each_cue():
    nan = math.nan
    series = Series(
        outcomes=np.array([1, 0, 0, 1, nan, 0, 1]),
        ratings=np.array([0.2, 0.9, 0.6, nan, 0.5, 0.9, 0.5]),
        cues=np.array([0, 1, 0, 0, 0, 1, 0]),
        n_cues=2,
    )
    repeats = series.ratings + np.linspace(0.01, 0.1, 199)[:, None]
    found = {row[0]: row[1:5] for row in checks(series, repeats, None)}
    assert {name: row[0] for name, row in found.items()} == pytest.approx({
        "mean": 0.6, "sd": math.sqrt(0.36 / 5), "lag_1_correlation": -0.0275 / 0.09,
        "share_repeated": 0.5, "change_after_shock": 0.15, "change_after_none": 0,
    })  # fmt: skip
    assert (found["mean"][3], found["sd"][3]) == (0.01, 1)


def test_the_observed_curve_is_that_of_the_measures(result, study):
    own = result.table("predictive_checks").query("participant == '007' and model == 'n-state'")
    rows = study.query("participant == '007' and cue == 'reversal'")
    ratings, states = rows["rating"].to_numpy(), rows["state"].to_numpy()
    starts = np.flatnonzero((states[1:] == "high") & (states[:-1] == "low")) + 1
    observed = own.set_index("statistic")["observed"]
    assert observed["reversal_to_high[3]"] == pytest.approx(ratings[starts + 2].mean())
    assert observed["reversal_to_high[0]"] == pytest.approx(ratings[starts - 1].mean())


@pytest.mark.parametrize(
    ("lead", "se", "verdict"),
    [(1.09, 0, "undecided"), (1.1, 0, "n-state"), (-1.1, 0.3, MODELS[0]), (2, 0.75, "undecided")],
)
def test_a_verdict_needs_odds_of_three_and_two_standard_errors(result, lead, se, verdict):
    changed = with_evidence(result, [0, lead, 0, 0], se)
    assert changed.table("bayes_factors")["verdict"].tolist() == [verdict, "undecided"]
    groups = changed.table("evidence_comparison")
    assert groups["favoured"].tolist() == [int(model == verdict) for model in MODELS]
    assert set(groups["undecided"]) == {1 + (verdict == "undecided")}


def test_the_first_lines_name_where_the_evidence_and_bic_disagree(result):
    first, _, bic, trust = findings(with_evidence(result, [0, 0.5, 5, 0], 0.01)).headline
    assert "favours rescorla-wagner for 1, and cannot tell for 1" in first
    assert "odds are 150 to 1" in first and "can be trusted" in trust
    far = findings(with_evidence(result, [0, 24, 2, 0], 0.01)).headline[0]
    assert "between 7.4 to 1 and over a million to 1" in far
    assert "leaves 1 undecided and favours another model for 1 (007)" in bic


def test_an_unsettled_fit_is_flagged_wherever_its_numbers_go():
    rough = latentfit.sample(reversal_study(1), cues=["reversal"], effort=0.01)
    for name in ["evidence", *SHOWN]:
        flags = rough.table(name).query("model == 'n-state'")["flags"]
        assert len(flags) and flags.str.contains("unsettled").all()
    for name in ("evidence_comparison", "posterior_summary"):
        assert rough.table(name).query("model == 'n-state'")["unsettled"].all()
    said = findings(rough)
    assert "trusted" not in " ".join(said.headline)
    assert set(rough.table("evidence").query("model == 'n-state'")["sampling"]) == {"rough"}
    assert "did not settle" in said.headline[0] and "did not settle" in said.caveats[0]
    for name, person in (("intervals", None), ("posterior_predictions", "p001")):
        keys = figures.draw(rough, name, person).legends[0].get_texts()
        assert any("did not settle" in key.get_text().lower() for key in keys)


def test_a_failed_check_has_its_size_and_a_next_step(result):
    table = result.stored["predictive_checks"].assign(observed=0.31, predicted=0.2)
    table["p_value"] = np.where(table["statistic"] == "sd", 0.01, 0.5)
    said = findings(replace(result, stored={**result.stored, "predictive_checks": table})).caveats
    first, second = (line for line in said if line.startswith("Ratings simulated"))
    assert "(2 of 2 series; typically 0.31 real against 0.20 simulated)" in first
    assert "rescaling" in first and "rescaling" not in second


def test_the_report_has_every_figure_and_states_the_priors(result):
    assert figures.names(result) == ["bayes_factors", "intervals", "predictive_checks"]
    personal = ["posterior_predictions", "prior_and_posterior", "pairs", "reversal_checks"]
    assert figures.names(result, "a/$x$") == personal
    report = result.select(exclude={"007": "asleep"}).report()
    assert report.count("<img") == 3 + 4 + 1 and "latentfit sample FILE" in report
    assert "alpha0, beta0, eta: uniform from 1 to 10 on the scale of its log" in methods(result)[0]


def test_it_follows_a_fit_and_stands_beside_its_bic(study):
    fit = latentfit.fit(study, participants=["007"], cues=["reversal"], **QUICK)
    assert any("latentfit sample" in line for line in findings(fit).caveats)
    both = latentfit.sample(latentfit.sample(fit, response="beta"))
    assert not any("latentfit sample" in line for line in findings(both).caveats)
    assert both.table("evidence")["response"][0] == "anchored"
    assert both.table("evidence_1")["response"][0] == "beta"
    pair = both.table("bayes_factors").iloc[0]
    assert pair["bic_response"] == "beta"
    assert pair["bic_difference"] == -fit.fits["bic"].diff().iloc[1]


def test_cues_are_added_up_to_face_shared_parameters_and_a_latent_cause_model():
    people = latentfit.simulate("conditioning", "updating", participants=1)
    tied = {"rate_noshock": "rate_shock"}
    shared = {"name": MODELS[0], "label": "a/b", "share": "cues", "tie": tied}
    models = [MODELS[0], shared, {"name": "updating", "fixed": {"s": 0.05, "m": 0.5}}]
    found = latentfit.sample(people, models, effort=0.05, particles=5, share="no")
    evidence = found.table("evidence")
    totals = evidence.groupby("model")["log_evidence"].sum()
    assert evidence["model"].tolist() == [MODELS[0], MODELS[0], "a/b", "updating"]
    for pair in found.table("bayes_factors").itertuples():
        assert pair.log_bayes_factor == pytest.approx(totals[pair.model] - totals[pair.against])
    assert "a filter of 5 particles" in methods(found)[0]
    assert found.other_files["draws.nc"]().startswith(b"\x89HDF")
    assert render(figures.draw(found, "posterior_predictions", "p001"), "png")


def test_a_stated_prior_rules_and_a_flat_likelihood_is_said():
    entry = {"name": MODELS[0], "priors": {"rate_shock": {"beta": [2, 5]}}}
    table = pd.read_csv(INPUTS / "clean.csv", dtype={"participant": str}).assign(outcome=0)
    found = latentfit.sample(table, [entry], participants=["7"], effort=0.3)
    rate = found.table("posterior").set_index("parameter").loc["rate_shock"]
    assert rate["mean"] == pytest.approx(2 / 7, abs=0.02) and abs(rate["contraction"]) < 0.1
    assert {"little_information", "no_outcome"} <= set(rate["flags"].split())
    assert "rate_shock: beta(2, 5), cut to 0 to 1" in methods(found)[0]
    with pytest.raises(latentfit.InputError, match="no probability"):
        latentfit.sample(table, [entry | {"priors": {"rate_shock": {"uniform": [2, 1]}}}])


def test_a_posterior_with_other_priors_stands_beside_the_first(study):
    brief = {"participants": ["007"], "effort": 0.05, "cues": ["reversal"]}
    fitted = latentfit.fit(study, MODELS[0], restarts=0, **brief)
    first = latentfit.sample(fitted)
    both = latentfit.sample(first, [{"name": MODELS[0], "priors": {"initial": {"beta": [2, 50]}}}])
    pd.testing.assert_frame_equal(both.table("posterior_1"), first.table("posterior"))
    assert not both.table("posterior").equals(first.table("posterior"))
    said = " ".join(findings(both).headline)
    assert "With a beta(2, 50) prior on initial" in said and "With the default priors" in said
    assert "posterior_2" not in latentfit.sample(both, seed=1).table_names


def test_a_series_with_nothing_to_score_is_named(study):
    table = study.assign(rating=study["rating"].mask(study["participant"] == "007"))
    found = latentfit.sample(table, ["constant", MODELS[0]], **BRIEF)
    empty = found.table("evidence").query("participant == '007'")
    assert set(empty["warnings"]) == {"The series has no rating."}
    assert empty["log_evidence"].isna().all() and figures.names(found, "007") == []
    assert found.table("evidence_comparison")["n_participants"].tolist() == [1, 1]
    with pytest.raises(latentfit.InputError, match="no rating to score"):
        latentfit.sample(table, participants=["007"])
