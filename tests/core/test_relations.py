import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

import latentfit
from latentfit import figures
from latentfit.analysis.covariates import relate
from latentfit.kinds.relation.section import relation_findings
from latentfit.report.findings import findings
from latentfit.report.repeat import runs
from tests.support.studies import QUICK, assert_same, reversal_study

MODELS = ["one-state", "n-state", "rescorla-wagner"]
FEW = {"permutations": 99}
PEOPLE = [f"p00{k}" for k in range(1, 7)]


def scored(table, **scores):
    frame = pd.DataFrame({"participant": PEOPLE, **scores})
    return latentfit.read_trials(table, covariates=frame)


def noted(relation, words):
    return any(words in note for note in relation.notes)


@pytest.fixture(scope="module")
def study():
    table = reversal_study(6).query("cue == 'reversal'").groupby("participant").head(60)
    return table.filter(regex="^(?!true_)")


@pytest.fixture(scope="module")
def two_days(study):
    days = [study.assign(session="day1"), study.assign(session="day2", rating=study.rating**2)]
    return pd.concat(days)


@pytest.fixture(scope="module")
def fitted(study):
    trials = scored(study, stai=[30, 52, 41, 47, 38, 60], arm=[1, 2, 1, 2, 1, 2])
    return latentfit.fit(trials, MODELS, response="gaussian", **QUICK)


def keep(source, result, covariate, **settings):
    return latentfit.run("relation", source, result=result, covariate=covariate, **FEW, **settings)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("bic_difference", "one-state", "n-state"),
        ("bic_difference:rescorla-wagner:n-state", "rescorla-wagner", "n-state"),
        ("bic_difference:n-state:one-state", "n-state", "one-state"),
    ],
)
def test_any_pair_can_be_named_and_shows_with_its_direction(fitted, name, first, second):
    relation = latentfit.relate(fitted, name, "stai", **FEW)
    bics = fitted.fits.pivot(index="participant", columns="model", values="bic")
    points, title = relation.tables["points"], f"bic_difference ({first} minus {second})"
    assert points["result_value"].tolist() == (bics[first] - bics[second]).tolist()
    for table in relation.tables.values():
        assert {*zip(table["result"], table["covariate"], strict=True)} == {(title, "stai")}
    assert noted(relation, f"leans towards {second}.")
    (axes,) = figures.relation(relation, name, "Anxiety").axes
    label = title.replace("bic_difference", "BIC difference")
    assert (axes.get_ylabel().replace("\n", " "), axes.get_xlabel()) == (label, "Anxiety")


def test_a_calibration_with_the_models_swapped_gives_its_own_direction(fitted):
    pair = ["one-state", "n-state"]
    result = fitted
    for null, rival in (pair, pair[::-1]):
        result = latentfit.calibrate(result, simulations=1, null_model=null, rival_model=rival)
    assert noted(latentfit.relate(result, "calibrated_score", "stai"), "towards one-state.")
    kept = keep(result, "calibrated_score:one-state:n-state", "stai")
    earlier = result.table("calibration_1")["calibrated_score"]
    assert kept.table("relation_points")["result_value"].tolist() == earlier.tolist()
    assert "towards n-state." in " ".join(findings(kept).caveats)
    assert "taken_over" in runs(kept)[-1].settings  # No fit alone gives these scores.


def test_a_score_that_is_missing_on_one_day_is_not_taken_from_the_other(two_days):
    scores = pd.DataFrame(
        {
            "participant": PEOPLE * 2,
            "session": np.repeat(["day1", "day2"], 6),
            "stai": [*range(6)] * 2,
        }
    )
    trials = latentfit.read_trials(two_days, covariates=scores.drop(index=7))
    relation = latentfit.relate(trials, "stable_rating", "stai", **FEW)
    assert relation.tables["correlations"]["n"].tolist() == [6, 6, 5, 5]
    assert noted(relation, "Session 'day2' leaves out 'p002'")
    first, second = figures.relation(relation).axes
    assert first.get_ylim() == second.get_ylim()
    low, high = first.get_ylim()
    assert relation.tables["points"]["result_value"].between(low, high).all()

    joined = latentfit.fit(trials, "one-state", join_sessions=["day1", "day2"], **QUICK)
    points = latentfit.relate(joined, "one-state.nll", "stai", **FEW).tables["points"]
    assert points["covariate_value"].tolist() == [*range(6)]


@pytest.mark.parametrize("name", ["error", "state", "cue", "value", "flags"])
def test_a_score_may_have_any_name_and_hides_no_measure(study, name):
    values = [3, 1, 4, 1, 5, 9]
    relation = latentfit.relate(scored(study, **{name: values}), "error", name, **FEW)
    points, measures = relation.tables["points"], latentfit.measures(study).tables["measures"]
    assert points["covariate_value"].tolist() == values
    expected = measures.groupby("participant")["error"].mean()
    assert points["result_value"].tolist() == pytest.approx(expected.tolist())
    assert noted(relation, "write 'score.error'") == (name == "error")


def test_a_score_called_group_and_the_learners_group_are_both_there():
    people = latentfit.simulate("conditioning", "forgetting", {"sigma": 0}, participants=6)
    trials = scored(people, group=list("aabbcc"))
    own = latentfit.relate(trials, "discrimination", "group", **FEW)
    assert own.tables["group_means"]["group"].tolist() == list("abc")
    assert noted(own, "write 'measure.group'")
    measured = latentfit.relate(trials, "discrimination", "measure.group", **FEW)
    assert measured.tables["group_means"]["group"].tolist() == ["forgetting"]


def test_a_fits_flags_travel_with_its_point(fitted):
    relation = latentfit.relate(fitted, "one-state.nll", "n-state.eta", **FEW)
    own = fitted.fits.query("model != 'rescorla-wagner'").groupby("participant")["flags"]
    expected = [sorted(set(" ".join(flags).split()) - {"weak_parameter"}) for _, flags in own]
    assert any(expected)
    assert relation.tables["points"]["flags"].str.split().tolist() == expected


def test_the_tests_are_also_given_without_the_flagged_fits():
    x, y = np.arange(9.0), np.array([2, 1, 4, 3, 1, 3, 2, 4, 30.0])
    table = pd.DataFrame({"participant": list("abcdefghi"), "x": x, "y": y})
    relation = relate(table, "y", "x", flags=["coarse"] * 8 + ["coarse on_bound"], **FEW)
    for name, count in (("correlations", 9), ("correlations_unflagged", 8)):
        row = relation.tables[name].iloc[0]
        assert (row.n, row.r) == pytest.approx((count, stats.pearsonr(x[:count], y[:count])[0]))
    assert noted(relation, "(a parameter on its bound) lie behind 1 of 9 points, of 'i'")
    assert noted(relation, "Every point rests on a flagged fit (coarse")


def test_transforms_name_what_they_cannot_take(study):
    trials = scored(study, dose=[0, 1, 2, 4, 8, 16], change=[-1, 1, 2, 3, 4, 5])
    both = {"transform": "logit", "covariate_transform": "log", **FEW}
    relation = latentfit.relate(trials, "stable_rating", "dose", **both)
    points, measures = relation.tables["points"], latentfit.measures(study).tables["measures"]
    expected = logit(measures["stable_rating"]).groupby(measures["participant"]).mean()
    assert points["result_value"].tolist() == pytest.approx(expected.tolist()[1:])
    assert points["covariate_value"].tolist() == pytest.approx(np.log([1, 2, 4, 8, 16]))
    assert tuple(points.loc[0, ["result", "covariate"]]) == ("logit stable_rating", "log dose")
    assert noted(relation, "dose is exactly 0 for 'p001'")
    with pytest.raises(latentfit.InputError, match="above 0, unlike change of 'p001'"):
        latentfit.relate(trials, "stable_rating", "change", **both)


def test_a_stated_base_level_turns_the_effects_round(two_days):
    trials = scored(two_days, arm=[1, 2, 1, 2, 1, 2])

    def effects(**reference):
        found = latentfit.relate(trials, "error", "arm", reference=reference, **FEW).tables
        return found["mixed_slopes"].set_index(["term", "level"])["estimate"]

    turned = effects(arm="2", session="day2")
    assert turned.index[0] == ("arm[1]", "day2")
    assert turned["arm[1]", "day1"] == pytest.approx(-effects(arm="1")["arm[2]", "day1"])
    with pytest.raises(latentfit.InputError, match="no session level 'day3'"):
        effects(session="day3")


@pytest.mark.usefixtures("undrawn")
def test_kept_relations_stand_side_by_side_in_the_files_and_the_report(fitted):
    kept = keep(fitted, "bic_difference", "stai", name="H1")
    kept = keep(kept, "n-state.decay", "arm", reference={"arm": "2"})
    assert [job.records for job in kept.follow_ups] == [[], []]
    at_once = latentfit.relate(fitted, "bic_difference", "stai", **FEW).tables["correlations"]
    assert_same(kept.table("relation_correlations_1"), at_once)
    files = dict(kept.files())
    assert pd.read_csv(io.BytesIO(files["relation_group_tests.csv"]))["covariate"][0] == "arm"
    report = files["report.html"].decode()
    assert "H1: BIC difference (one-state minus n-state) with stai" in report
    assert "n-state.decay with arm" in report and "there being 2 relations" in report
    assert "taken_over" not in report


@pytest.mark.usefixtures("undrawn")
def test_a_relation_from_a_table_fits_only_what_it_needs(fitted):
    settings = {"models": MODELS, "response": "gaussian", **QUICK}
    alone, later = (
        keep(fitted.trials, "n-state.eta", "stai", **settings),
        keep(fitted, "n-state.eta", "stai"),
    )
    assert_same(alone.table("relation_correlations"), later.table("relation_correlations"))
    measured = keep(fitted.trials, "error", "stai")
    assert not measured.records and "Simulated" not in measured.report()


def test_a_kept_relation_says_when_the_selection_has_changed(fitted):
    part = keep(fitted, "bic_difference", "stai").select(exclude={"p003": "asleep"})
    assert "out of date" in findings(part).headline[-1]
    assert "p003 has been excluded" in part.table("relation_correlations")["outdated"][0]
    again = keep(part, "bic_difference", "stai")
    assert again.table("relation_correlations")["n"].tolist() == [5, 5]
    assert "out of date" not in " ".join(findings(again).headline)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"covariate": "sati"}, "no 'sati'. Did you mean 'stai'"),
        ({"result": "n-state.etta"}, "Did you mean 'n-state.eta'"),
        ({"result": "calibrated_score"}, "no 'calibrated_score'"),
        ({"grouping": "site"}, "grouping: there is no 'site'"),
        ({"covariate": "arm", "reference": {"arm": "3"}}, "no arm level '3'"),
    ],
)
def test_a_mistake_is_found_before_any_fit(fitted, asked, message):
    settings = {"kind": "relation", "result": "bic_difference", "covariate": "stai", **asked}
    with pytest.raises(latentfit.InputError, match=message):
        latentfit.dry_run(fitted.trials, **settings)


@pytest.mark.parametrize(("change", "words"), [(3, "differs"), (0, "does not differ reliably")])
def test_a_finding_says_whether_the_effect_differs_by_session(change, words):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        [(f"p{n}", day, ["control", "drug"][n % 2]) for n in range(20) for day in ("d1", "d2")],
        columns=["participant", "session", "arm"],
    )
    treated = (table["arm"] == "drug") & (table["session"] == "d2")
    table["rate"] = rng.normal(size=20).repeat(2) + rng.normal(size=40) / 2 + change * treated
    tables = relate(table, "rate", "arm", **FEW).tables
    tables["points"] = tables["points"].assign(result="rate", covariate="arm")
    both, first, second = relation_findings(tables)
    assert f"Its effect {words} by session (interaction, F(1, 18.0)" in both
    assert "no reliable difference" in first and ("The groups differ" in second) == bool(change)
