import io
import json
import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import latentfit
from latentfit.inference import procedure
from latentfit.inference.request import FitRequest
from latentfit.jobs.export import to_csv
from latentfit.models.one_state import OneState
from tests.support.studies import INPUTS, QUICK, assert_same, read_fits, reversal_study

CLEAN = INPUTS / "clean.csv"
POINT = {"tau_shock": 1.0, "tau_noshock": 0.5, "alpha0": 2.0, "beta0": 3.0, "decay": 0.9}


@pytest.fixture(scope="module")
def restarted():
    return latentfit.fit(reversal_study(1), cues=["reversal"], restarts=2, effort=0.05)


def test_the_table_of_fits_has_the_agreed_columns(restarted):
    assert list(restarted.fits)[:19] == [
        "participant", "session", "cue", "model", "response", "status", "n_ratings",
        "n_parameters", "nll", "bic", "aic", "restarts_done", "restarts_at_best", *POINT, "eta",
    ]  # fmt: skip
    for fit in restarted.fits.itertuples():
        assert fit.bic == 2 * fit.nll + fit.n_parameters * math.log(fit.n_ratings)
        assert fit.aic == 2 * fit.nll + 2 * fit.n_parameters


def test_every_restart_is_kept(restarted):
    restarts = restarted.table("restarts")
    assert restarts["restart"].tolist() == [0, 1, 0, 1]
    assert (restarts["evaluations"] > 10).all()
    assert restarts[["start_decay", "end_decay", "nll", "stopped"]].notna().all(axis=None)


def test_restarts_never_lose_what_the_search_found(restarted):
    quick = latentfit.fit(reversal_study(1), cues=["reversal"], restarts=0, effort=0.05)
    assert (restarted.fits["nll"] <= quick.fits["nll"]).all()


def test_trajectories_add_up_to_the_likelihood(restarted):
    totals = restarted.table("trajectories").groupby("model", sort=False)["log_likelihood"].sum()
    assert (-totals).tolist() == pytest.approx(restarted.fits["nll"].tolist(), abs=1e-9)


def test_parameters_from_the_csv_give_the_likelihood_on_any_cpu(restarted, tmp_path):
    (tmp_path / "fits.csv").write_bytes(to_csv(restarted.fits))
    reversal_study(1).query("cue == 'reversal'").to_csv(tmp_path / "trials.csv", index=False)
    script = """
import latentfit, pandas as pd
print([
    float(-latentfit.predict(fit.model, fit, "trials.csv").log_likelihood.sum())
    for _, fit in pd.read_csv("fits.csv").iterrows()
])"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"NUMBA_CPU_NAME": "generic"}
    )
    assert json.loads(printed) == pytest.approx(restarted.fits["nll"].tolist(), abs=1e-6)


def test_a_fit_depends_on_its_series_and_seed_alone():
    study = reversal_study(2)
    both = latentfit.fit(study, cues=["reversal"], **QUICK).fits
    renamed = study[study["participant"] == "p002"].assign(participant="other")
    alone = latentfit.fit(renamed, "n-state", cues=["reversal"], **QUICK).fits
    assert alone["eta"].item() == both["eta"].iloc[3]
    reseeded = latentfit.fit(renamed, "n-state", cues=["reversal"], seed=1, **QUICK).fits
    assert reseeded["eta"].item() != alone["eta"].item()
    assert_same(latentfit.fit(study, cues=["reversal"], workers=2, **QUICK).fits, both)


def test_fixed_parameters_do_not_count_and_bounds_hold():
    model = {"name": "n-state", "fixed": {"eta": 3}, "bounds": {"decay": [0.5, 0.6]}}
    fits = latentfit.fit(CLEAN, [model], **QUICK).fits
    assert fits["n_parameters"].tolist() == [5, 5]
    assert fits["eta"].tolist() == [3, 3]
    assert fits["decay"].between(0.5, 0.6).all()


@pytest.mark.parametrize("search", [True, False])
def test_with_everything_fixed_a_fit_is_one_evaluation(search):
    fits = latentfit.fit(CLEAN, [{"name": "one-state", "fixed": POINT}], search=search).fits
    predicted = latentfit.predict("one-state", POINT, CLEAN)
    nll = -predicted.groupby("participant", sort=False)["log_likelihood"].sum()
    assert fits["bic"].tolist() == pytest.approx((2 * nll).tolist())
    assert fits["restarts_done"].tolist() == [0, 0]


def test_two_variants_of_a_model_are_told_apart_by_label():
    models = ["one-state", {"name": "one-state", "label": "fixed", "fixed": POINT}]
    result = latentfit.fit(CLEAN, models, **QUICK)
    assert result.comparison["model"].tolist() == ["one-state", "fixed"]


def test_the_plain_protocol_starts_nowhere_near_a_search():
    model = {"name": "one-state", "fixed": {k: POINT[k] for k in list(POINT)[1:]}}
    result = latentfit.fit(CLEAN, [model], participants=["7"], search=False, restarts=2)
    restarts = result.table("restarts")
    assert not restarts["from_search"].any()
    assert result.fits["nll"].item() == pytest.approx(restarts["nll"].min(), abs=1e-6)


def test_a_crashed_restart_does_not_sink_the_fit(monkeypatch):
    series = latentfit.Series.of_one_cue([1, 0, 1, 1] * 5, [0.4, 0.6, 0.5, 0.7] * 5)
    request = FitRequest(series, "one-state", "beta", restarts=1, effort=0.01)
    searched = procedure.search(request)
    with monkeypatch.context() as patch:
        for method in ("predict", "score_batch"):
            patch.setattr(OneState, method, lambda *_: 1 / 0)
        crashed = procedure.restart(request, searched, 0)
    assert crashed.end is None
    assert "ZeroDivisionError" in crashed.stopped
    estimate = procedure.score(request, searched, [crashed])
    assert estimate.nll == searched.estimate.nll
    assert "crashed_restarts" in [flag.code for flag in estimate.flags]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"models": ["two-state"]}, "two-state"),
        ({"models": []}, "models"),
        ({"models": ["n-state", "n-state"]}, "twice"),
        ({"models": [{"name": "n-state", "bounds": {"decay": [0.9, 0.5]}}]}, "bounds.decay"),
        ({"models": [{"name": "n-state", "bounds": {"decay": [0.5, 0.5]}}]}, "bounds.decay"),
        ({"models": [{"name": "n-state", "bounds": {"decay": [0, 0.5]}}]}, "bounds.decay"),
        ({"models": [{"name": "n-state", "bounds": {"decay": [0.5]}}]}, "bounds.decay"),
        ({"models": [{"name": "n-state", "bounds": {"eta": [1, math.inf]}}]}, "bounds.eta"),
        ({"models": [{"name": "one-state", "fixed": {"eta": 3}}]}, "fixed.eta"),
        ({"models": [{"name": "one-state", "fixed": {"decay": 2}}]}, "fixed.decay"),
        ({"models": ["one-state", "rescorla-wagner"]}, "response"),
        ({"models": ["rescorla-wagner"], "response": "beta"}, "no beta response"),
        ({"restarts": -1}, "restarts"),
        ({"restarts": 0, "search": False}, "restarts"),
        ({"restart": 3}, "restart"),
        ({"cues": ["B"]}, "no cue 'B'"),
        ({"exclude": {"07": "late"}}, "no participant '07'"),
        ({"folds": 3}, "folds is not a setting"),
    ],
)
def test_malformed_settings_are_refused_by_name(settings, named):
    with pytest.raises(latentfit.InputError, match=named):
        latentfit.fit(CLEAN, **settings)


def test_a_series_without_ratings_is_skipped():
    result = latentfit.fit(INPUTS / "missed_ratings.csv", **QUICK)
    fits = read_fits(io.BytesIO(to_csv(result.fits)))
    assert fits["participant"].tolist() == ["007", "007", "7", "7"]
    assert fits["n_ratings"].tolist() == [9, 9, 0, 0]
    assert fits["status"].tolist() == ["final", "final", "skipped", "skipped"]
    assert fits["bic"].isna().tolist() == [False, False, True, True]
    assert result.table("left_out")["participant"].tolist() == ["7"]


def test_doubtful_fits_are_flagged():
    fits = latentfit.fit(INPUTS / "flat_ratings.csv", "one-state", **QUICK).fits
    assert np.isfinite(fits["bic"]).all()
    for code in ("constant_ratings", "few_ratings", "on_bound"):
        assert fits["flags"].str.contains(code).all()
    likert = latentfit.read_trials(INPUTS / "likert.csv", rating_scale=(1, 9))
    assert latentfit.fit(likert, "one-state", **QUICK).fits["flags"].str.contains("coarse").all()


@pytest.mark.parametrize(
    "name", ["german_excel.csv", "r_export.csv", "sorted_as_text.csv", "percent_signs.tsv"]
)
def test_a_file_saved_another_way_gives_the_same_fits(name):
    assert_same(latentfit.fit(INPUTS / name, **QUICK).fits, latentfit.fit(CLEAN, **QUICK).fits)


@pytest.mark.parametrize("seed", range(3))
def test_predict_answers_in_the_order_of_the_table(seed):
    table = pd.read_csv(CLEAN, dtype={"participant": str})
    order = np.random.default_rng(seed).permutation(len(table)).tolist()
    shuffled = latentfit.predict("one-state", POINT, table.iloc[order])
    assert shuffled.index.tolist() == order
    assert_same(shuffled.sort_index(), latentfit.predict("one-state", POINT, table))


def test_predict_gives_the_reference_cases():
    for case in json.loads((INPUTS.parent / "reference" / "beta_cases.json").read_text()):
        table = pd.DataFrame({"outcome": case["outcomes"], "rating": case["ratings"]})
        for model in ("one-state", "n-state"):
            predicted = latentfit.predict(model, case["parameters"], table)
            assert -predicted["log_likelihood"].sum() == pytest.approx(case[model]["nll"], abs=1e-8)
            assert predicted["sd"].tolist() == pytest.approx(case[model]["sd"], abs=1e-8)
        assert predicted["state"].tolist() == case["n-state"]["state"]


def test_predict_names_a_missing_parameter():
    with pytest.raises(latentfit.InputError, match="eta"):
        latentfit.predict("n-state", POINT, CLEAN)


def test_a_dry_run_counts_the_simulated_fits():
    assert latentfit.dry_run(CLEAN, weigh_evidence=False).fits == 4
    assert latentfit.dry_run(CLEAN).fits == 4 + latentfit.dry_run(CLEAN, kind="posterior").fits
    assert latentfit.dry_run(CLEAN, kind="calibration", simulations=9).fits == 4 + 36
    assert latentfit.dry_run(CLEAN, kind="recovery", simulations=10).fits == 4 + 40
    assert latentfit.dry_run(CLEAN, kind="cross-validation", folds=3).fits == 4 + 12
