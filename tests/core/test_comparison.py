import math

import pytest

import latentfit
from latentfit.analysis.comparison import compare
from latentfit.data.selection import Selection
from latentfit.data.units import ALL_CUES
from latentfit.inference.records import Estimate, Record
from tests.support.studies import QUICK, reversal_study


def record(participant, cue, model, nll, k=0, n=10, se=None):
    labels = {"id": 0, "participant": participant, "session": "", "cue": cue, "model": model}
    if nll is None:
        return Record(**labels, status="failed")
    rest = {"parameters": {}, "restarts_at_best": 0, "flags": [], "versions": {}}
    estimate = Estimate(nll=nll, nll_se=se, n_ratings=n, n_parameters=k, **rest)
    return Record(**labels, status="final", estimate=estimate)


RECORDS = [
    record("p1", "A", "x", 1), record("p1", "A", "y", 2),
    record("p1", "B", "x", 9), record("p1", "B", "y", 3),
    record("p2", "A", "x", 1), record("p2", "A", "y", 4),
    record("p2", "B", "x", 1), record("p2", "B", "y", None),
]  # fmt: skip


def test_the_participant_is_the_unit_and_whoever_lacks_a_fit_is_named():
    tables = compare(RECORDS, Selection())
    groups = tables["comparison"].set_index(["group", "model"])
    assert groups.loc["overall", "sum_bic"].tolist() == [20, 10]
    assert groups.loc["overall", "wins"].tolist() == [0, 1]
    assert groups.loc["cue A", "wins"].tolist() == [2, 0]
    assert tables["left_out"].to_numpy().tolist() == [
        ["overall", "p2", "No y fit for cue B."],
        ["cue B", "p2", "No y fit for cue B."],
    ]
    series = tables["comparison_series"]
    assert series["bic_difference"].tolist()[:6] == [0, 2, 12, 0, 0, 6]
    assert series["winner"].tolist() == [True, False, False, True, True, False, False, False]


def test_a_selection_and_exclusions_are_applied_and_reported():
    tables = compare(RECORDS, Selection(cues=["A"], exclude={"p1": "asleep"}))
    assert tables["comparison"]["sum_bic"].tolist() == [2, 8]
    assert tables["left_out"]["reason"].tolist() == ["Excluded: asleep"]


def test_a_per_cue_model_is_added_up_to_face_a_model_of_all_cues():
    records = [
        record("p", "A", "per cue", 5, k=4, n=10),
        record("p", "B", "per cue", 6, k=4, n=30),
        record("p", ALL_CUES, "whole", 12, k=5, n=40),
    ]
    series = compare(records, Selection())["comparison_series"]
    assert series["bic"].tolist() == [22 + 8 * math.log(40), 24 + 5 * math.log(40)]


@pytest.mark.parametrize(("error", "close"), [(0.6, True), (0.1, False), (None, False)])
def test_a_comparison_within_the_monte_carlo_error_is_flagged(error, close):
    records = [record("p", "A", "x", 10, se=error), record("p", "A", "y", 10.5)]
    series = compare(records, Selection())["comparison_series"]
    assert series["within_monte_carlo_error"].tolist() == [False, close]


@pytest.fixture(scope="module")
def fitted():
    return latentfit.fit(reversal_study(6), cues=["reversal", "stable_low"], **QUICK)


def test_a_result_takes_selections_without_refitting(fitted):
    part = fitted.select(cues=["reversal"], exclude={"p001": "asleep"})
    kept = fitted.fits.query("cue == 'reversal' and participant != 'p001'")
    sums = kept.groupby("model", sort=False)["bic"].sum()
    assert part.comparison["sum_bic"].tolist() == pytest.approx(sums.tolist())
    for typo in ({"cues": ["reversl"]}, {"exclude": {"p1": "asleep"}}):
        with pytest.raises(latentfit.InputError, match="there is no"):
            fitted.select(**typo)


@pytest.mark.parametrize("covariate", ["true_alpha0", "n-state.eta", "slope"])
def test_a_result_is_joined_to_a_covariate_another_result_or_a_measure(fitted, covariate):
    relation = latentfit.relate(
        fitted, "bic_difference", covariate, cues=["reversal"], exclude={"p002": "asleep"}
    )
    points = relation.tables["points"].set_index("participant")
    fits = fitted.fits.query("cue == 'reversal' and participant != 'p002'")
    wide = fits.pivot(index="participant", columns="model", values=["bic", "eta"])
    difference = wide["bic", "one-state"] - wide["bic", "n-state"]
    study = reversal_study(6)
    slopes = latentfit.measures(study, cues=["reversal"]).tables["measures"]
    expected = {
        "true_alpha0": study.groupby("participant")["true_alpha0"].first(),
        "n-state.eta": wide["eta", "n-state"],
        "slope": slopes.groupby("participant")["slope"].mean(),
    }[covariate]
    assert points["result_value"].to_dict() == pytest.approx(difference.to_dict())
    assert points["covariate_value"].tolist() == pytest.approx(expected[points.index].tolist())
    assert "Excluded 'p002': asleep" in relation.notes


def test_an_unknown_result_lists_the_known_ones(fitted):
    with pytest.raises(latentfit.InputError, match=r"no 'bic'.*steepness.*n-state\.eta"):
        latentfit.relate(fitted, "bic", "true_alpha0")


def test_a_measure_is_related_within_what_the_job_fitted():
    people = ["p001", "p002", "p003", "p004", "p005"]
    settings = {"participants": people, "cues": ["reversal"], "exclude": {"p006": "asleep"}}
    result = latentfit.fit(reversal_study(6), "one-state", **settings, **QUICK)
    points = latentfit.relate(result, "stable_rating", "true_alpha0").tables["points"]
    expected = latentfit.relate(
        reversal_study(6), "stable_rating", "true_alpha0", cues=["reversal"]
    )
    assert points.equals(expected.tables["points"].head(5))


def test_a_follow_up_inherits_the_selection_and_adds_to_the_exclusions(fitted):
    part = fitted.select(cues=["reversal"], exclude={"p001": "asleep"})
    result = latentfit.recover(part, simulations=4, exclude={"p002": "late"})
    simulated = result.table("recovery_simulations")
    assert len(simulated) == 4 * 2 * 2
    assert set(simulated["participant"]) == {"p003", "p004", "p005", "p006"}
    on_a_task = latentfit.recover(part, simulations=1, task="reversal")
    assert on_a_task.table("model_recovery")["wins"].sum() == 2
