import numpy as np
import pandas as pd
import pytest

import latentfit
from latentfit.inference.procedure import fit_whole
from latentfit.inference.step import FitStep
from latentfit.jobs import kind
from latentfit.jobs.spec import JobSpec
from latentfit.kinds.calibration.kind import calibrated_score
from latentfit.kinds.calibration.section import CalibrationSection, p_value
from latentfit.kinds.recovery.section import recovery_tables
from latentfit.kinds.registry import follow_up, job_for, parse_spec
from latentfit.simulation.people import lag_one_correlation
from tests.support.kinds import small_study
from tests.support.studies import QUICK, assert_same, reversal_study

REVERSAL = {"cues": ["reversal"], **QUICK}
STEADY = {"rate_shock": 0.3, "rate_noshock": 0.2, "initial": 0.5, "sigma": 0.1}


def job(table, **settings):
    return job_for(parse_spec(settings), latentfit.read_trials(table))


def test_a_hidden_rating_cannot_change_its_folds_parameters():
    study = reversal_study(1).query("cue == 'reversal'").reset_index(drop=True)
    changed = study.copy()
    changed.loc[3, "rating"] = 0.01  # In the first block, which fold 0 hides.

    def parameters(table):
        validation = job(table, kind="cross-validation", folds=2, **QUICK)
        return {
            (fit.tag["fold"], fit.model): fit_whole(fit.step.fit)[0].parameters
            for fit in validation.next_round([[]])
        }

    before, after = parameters(study), parameters(changed)
    for model in ("one-state", "n-state"):
        assert before[0, model] == after[0, model]
        assert before[1, model] != after[1, model]


def test_folds_are_interleaved_blocks_that_keep_every_outcome():
    study = reversal_study(1).query("cue == 'reversal'").head(14)
    validation = job(study, kind="cross-validation", models=["n-state"], folds=2, block_ratings=3)
    first, second = (fit.step.fit.series for fit in validation.next_round([[]]))
    assert np.flatnonzero(~first.rated).tolist() == [0, 1, 2, 6, 7, 8, 12, 13]
    assert (first.rated != second.rated).all()
    assert first.outcomes.tolist() == study["outcome"].tolist()


def test_every_rating_is_held_out_once():
    model = {"name": "rescorla-wagner", "fixed": STEADY}
    result = latentfit.cross_validate(reversal_study(2), [model], folds=4)
    held_out = result.table("cross_validation")["held_out_nll"]
    assert held_out.tolist() == pytest.approx(result.fits["nll"].tolist())


def test_models_of_one_cue_and_of_all_are_validated_on_the_same_ratings():
    people = latentfit.simulate("conditioning", "forgetting")
    result = latentfit.cross_validate(people, ["updating", "rescorla-wagner"], folds=2, **QUICK)
    table = result.table("cross_validation")
    assert table["n_held_out"].tolist() == [68, 68]
    assert table["winner"].sum() == 1


def test_the_p_value_counts_the_real_series_and_ties():
    assert p_value(2.0, np.array([1.0, 2.0, 3.0])) == 3 / 4
    assert p_value(9.0, np.zeros(19)) == 0.05
    assert calibrated_score(2.0, np.array([1.0, 3.0])) == 0


@pytest.fixture(scope="module")
def calibrated():
    people = latentfit.simulate("reversal", "one-state", participants=3, autocorrelation=0.6)
    return latentfit.calibrate(latentfit.fit(people, **REVERSAL), simulations=4)


def test_tables_that_failed_are_not_kept_half_made(calibrated, monkeypatch):
    section = CalibrationSection(calibrated.follow_ups[0], calibrated)
    with monkeypatch.context() as broken, pytest.raises(TypeError):
        broken.setattr("latentfit.kinds.calibration.section._group_rows", None)
        _ = section.tables
    assert "calibration_groups" in section.tables


def test_calibration_sets_each_difference_against_its_own_simulations(calibrated):
    table, null = calibrated.table("calibration"), calibrated.table("calibration_simulations")
    bics = calibrated.fits.pivot(index="participant", columns="model", values="bic")
    assert table["bic_difference"].tolist() == (bics["one-state"] - bics["n-state"]).tolist()
    assert table["autocorrelation"].mean() == pytest.approx(0.6, abs=0.15)
    for row in table.itertuples():
        own = null.loc[null["participant"] == row.participant, "bic_difference"]
        assert row.p_value == (1 + (own >= row.bic_difference).sum()) / 5


def test_a_group_is_calibrated_again_after_an_exclusion(calibrated):
    part = calibrated.select(exclude={"p001": "asleep"})
    group = part.table("calibration_groups").iloc[0]
    real = part.table("calibration")["bic_difference"].mean()
    cohorts = part.table("calibration_simulations").groupby("simulation")["bic_difference"].mean()
    assert (group["n_participants"], group["mean_difference"]) == (2, pytest.approx(real))
    assert group["p_mean_difference"] == (1 + (cohorts >= real).sum()) / 5


def test_calibration_fits_real_and_simulated_series_by_the_search_alone():
    spec = JobSpec(models=["one-state", {"name": "n-state", "restarts": 9}], restarts=45)
    calibration = follow_up(spec, "calibration", {})
    assert [calibration.restarts_of(entry) for entry in calibration.models] == [0, 0]
    recovery = follow_up(spec, "recovery", {})
    assert [recovery.restarts_of(entry) for entry in recovery.models] == [45, 9]


@pytest.mark.parametrize("generators", ["normal", "resample"])
def test_recovery_draws_from_the_fits_and_keeps_missing_ratings(generators):
    study = reversal_study(3)
    study.loc[study.index % 4 == 0, "rating"] = np.nan
    fitted = latentfit.fit(study, "one-state", **REVERSAL)
    settings = {"models": ["one-state"], "simulations": 40, "exclude": {"p003": "asleep"}}
    recovery = job(study, kind="recovery", generators=generators, **settings, **REVERSAL)
    planned = list(recovery.next_round([fitted.records]))
    kept = fitted.fits.head(2)
    assert {fit.step.fit.series.n_ratings for fit in planned} == set(kept["n_ratings"])
    decays = pd.Series([fit.tag["truth"]["reversal"]["decay"] for fit in planned])
    assert decays.between(0.001, 0.999).all()
    assert decays.mean() == pytest.approx(kept["decay"].mean(), abs=kept["decay"].std())
    assert (set(decays) == set(kept["decay"])) == (generators == "resample")


def test_recovery_noise_has_the_stated_correlation():
    ranges = {"rescorla-wagner": {"rate_shock": [0, 0], "rate_noshock": [0, 0], "sigma": [0.1] * 2}}
    settings = {"models": [*ranges], "ranges": ranges, "simulations": 10, "autocorrelation": 0.7}
    recovery = job_for(parse_spec({"kind": "recovery", "task": "reversal", **settings}), None)
    found = [lag_one_correlation(fit.step.fit.series.ratings) for fit in recovery.next_round([[]])]
    assert np.mean(found) == pytest.approx(0.7, abs=0.1)


def test_recovery_from_a_fit_equals_recovery_from_its_table():
    study = reversal_study(2)
    direct = latentfit.recover(study, simulations=3, noise="correlated", **REVERSAL)
    later = latentfit.recover(latentfit.fit(study, **REVERSAL), simulations=3, noise="correlated")
    assert_same(later.table("parameter_recovery"), direct.table("parameter_recovery"))
    assert direct.table("recovery_rates")["single_state"].isna().tolist() == [True, False]


def test_the_recovery_matrices():
    rows = [
        ("x", 0, None, 1, 2), ("x", 1, None, 1, 4),
        ("y", 0, True, 1, 3), ("y", 1, False, 9, 1),
    ]  # fmt: skip
    simulations = pd.DataFrame(rows, columns=["generator", "simulation", "single_state", "x", "y"])
    simulations = simulations.melt(simulations.columns[:3], var_name="fitted", value_name="bic")
    points = pd.DataFrame(
        {"model": "x", "parameter": "a", "true": [1, 2, 3], "recovered": [2, 3, 7]}
    )
    tables = recovery_tables(simulations, points)

    matrix = tables["model_recovery"].set_index(["generator", "fitted"]).sort_index()
    assert matrix["proportion"].tolist() == [1, 0, 0.5, 0.5]
    assert matrix["inversion"].tolist() == [2 / 3, 0, 1 / 3, 1]
    assert matrix["mean_bic"].tolist() == [1, 3, 5, 2]
    assert matrix.loc[("y", "y"), "proportion_low"] == pytest.approx(0.0945, abs=1e-4)
    assert tables["recovery_rates"].iloc[1].tolist() == ["y", 2, 0.5, 1, 1]
    recovered = tables["parameter_recovery"].iloc[0]
    assert recovered[["spearman", "bias", "rmse"]].tolist() == pytest.approx([1, 2, 6**0.5])


def test_simulated_people_repeat_and_carry_their_parameters():
    people = latentfit.simulate("reversal", "n-state", {"eta": 3}, participants=2, seed=4)
    assert_same(
        people, latentfit.simulate("reversal", "n-state", {"eta": 3}, participants=2, seed=4)
    )
    assert people[["true_eta", "true_decay"]].nunique().tolist() == [1, 2]
    with pytest.raises(latentfit.InputError, match="no parameter 'etta'"):
        latentfit.simulate("reversal", "n-state", {"etta": 3})


@pytest.mark.parametrize("model", ["updating", "forgetting"])
def test_a_noise_free_preset_lands_in_its_own_group(model):
    people = latentfit.simulate("conditioning", model, {"sigma": "0"}, participants=3)
    assert latentfit.measures(people).tables["conditioning"]["group"].tolist() == [model] * 3


@pytest.mark.parametrize("settings", [{"kind": "posterior"}, {"kind": "membership"}, {}])
def test_a_large_job_is_sized_up_from_a_few_people(settings, monkeypatch):
    people = 3 * kind.SAMPLED_PEOPLE
    rows = [(person, trial % 2, trial / 9) for person in range(people) for trial in range(8)]
    trials = latentfit.read_trials(pd.DataFrame(rows, columns=["participant", "outcome", "rating"]))
    made, build = [], FitStep.__init__
    monkeypatch.setattr(FitStep, "__init__", lambda *given: made.append(1) or build(*given))
    sampled = latentfit.dry_run(trials, **settings)
    searches = 1 if settings else 2  # A full fit searches again before it samples.
    assert 0 < len(made) <= 2 * searches * kind.SAMPLED_PEOPLE
    monkeypatch.setattr(kind, "SAMPLED_PEOPLE", people)
    whole = latentfit.dry_run(trials, **settings)
    assert (sampled.fits, sampled.cpu_seconds) == (whole.fits, pytest.approx(whole.cpu_seconds))


@pytest.mark.parametrize(
    ("settings", "noise"),
    [
        ({}, "correlated"),
        ({"response": "anchored"}, "independent"),  # That response has its own drift.
        ({"generators": "ranges"}, "independent"),
    ],
)
def test_a_recoverys_ratings_drift_like_the_fitted_peoples(settings, noise):
    spec = parse_spec({"kind": "recovery", "models": ["one-state"], **settings})
    assert job_for(spec, latentfit.read_trials(small_study())).spec.noise == noise
