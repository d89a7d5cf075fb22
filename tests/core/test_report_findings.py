from dataclasses import replace

import pandas as pd
import pytest

import latentfit
from latentfit.analysis.comparison import SERIES, with_leaders
from latentfit.inference.records import Estimate, Flag, Record
from latentfit.kinds.registry import follow_up, get_kind, parse_spec, stored_spec
from latentfit.models.registry import get_model
from latentfit.report.findings import findings
from latentfit.result import Result

PAIR = ("one-state", "n-state")
NO_INTERVALS = (
    "A fitted value does not say how sure it is. A posterior job (latentfit sample) puts an "
    "interval on every parameter."
)
ANY_TRIALS = latentfit.read_trials(latentfit.simulate("reversal", "rescorla-wagner"))


def never(*_):
    raise AssertionError("Findings need neither trials nor restarts.")


def settled(spec):
    return get_kind(spec.kind).complete_settings(spec, ANY_TRIALS)


def study(differences, models=PAIR, nll_se=None, **settings):
    """Per cue, each person's BIC of the first model minus that of the second."""
    records = []
    for cue, people in differences.items():
        for person, difference in enumerate(people):
            for model, nll in zip(models, (100, 100 - difference / 2), strict=False):
                estimate = Estimate(
                    parameters={}, nll=nll, nll_se=nll_se, n_ratings=50, n_parameters=5,
                    restarts_at_best=2, flags=[], versions={"model": "1"},
                )  # fmt: skip
                labels = {"participant": f"p{person}", "session": "", "cue": cue, "model": model}
                records.append(Record(**labels, id=len(records), status="final", estimate=estimate))
    return Result(
        settled(parse_spec({"models": list(models), **settings})), records, {}, never, never
    )


def changed(result, number, **changes):
    records = list(result.records)
    records[number] = replace(records[number], **changes)
    return replace(result, records=records)


def calibrated(result, real, simulated):
    keys = [(f"p{person}", "", "") for person in range(len(real))]
    series = pd.DataFrame(keys, columns=SERIES).assign(
        bic_difference=real,
        p_value=[(1 + sum(s >= r for s in simulated)) / (1 + len(simulated)) for r in real],
        simulations=len(simulated),
        null_model=PAIR[0],
        rival_model=PAIR[1],
    )
    simulations = pd.DataFrame(
        [(*key, *each) for key in keys for each in enumerate(simulated)],
        columns=[*SERIES, "simulation", "bic_difference"],
    )
    stored = {"calibration": series, "calibration_simulations": simulations}
    spec = settled(follow_up(result.spec, "calibration", {"simulations": len(simulated)}))
    job = replace(result, spec=spec, stored=stored)
    return replace(result, follow_ups=[job])


def caveats(result):
    return " ".join(findings(result).caveats)


def with_evidence(result, leads, response="correlated"):
    """Each person's log evidence of the second model minus that of the first."""
    rows = [
        (f"p{person}", "", "", model, score)
        for person, lead in enumerate(leads)
        for model, score in zip(PAIR, (0.0, lead), strict=True)
    ]
    evidence = pd.DataFrame(rows, columns=[*SERIES, "model", "log_evidence"])
    known = {"response": response, "log_evidence_se": 0.05, "flags": "", "status": "final"}
    return replace(result, stored={"evidence": evidence.assign(**known)})


def test_a_fit_concludes_from_the_evidence_and_reports_the_bics_as_such():
    result = with_evidence(study({"": [20] * 20}), [-4] * 19 + [4])
    first, population, by_bic = findings(result).headline
    assert first.startswith("Allowing for drift") and "one-state for 19 and n-state for 1" in first
    assert "one-state is likely the most common" in population
    assert "under the beta response, is lowest for n-state for 20" in by_bic
    assert result.comparison["wins"].tolist() == [0, 20]
    assert "for 19" not in findings(result.select(exclude={"p0": "asleep"})).headline[0]


def test_evidence_without_drift_is_doubted():
    result = with_evidence(study({"": [20] * 3}), [4] * 3, "choice")
    assert "drift" not in findings(result).headline[0]
    assert "The choice response does not allow for drift" in caveats(result)


@pytest.mark.parametrize(
    ("settings", "opening"),
    [
        ({"restarts": 0}, "A quick fit names no winner"),
        ({"weigh_evidence": False}, "BIC alone names no winner"),
        ({}, "No winner is named until"),
    ],
)
def test_bic_names_no_winner(settings, opening):
    first, tally = findings(study({"": [20] * 29 + [0]}, **settings)).headline
    assert first.startswith(opening)
    assert tally == "Of 30 participants, the lowest BIC is n-state's for 29 and tied for 1."


def test_a_stored_fit_keeps_what_it_ran_with():
    stored = {"kind": "fit", "models": ["rescorla-wagner", "updating"], "response": "gaussian"}
    then, now = settled(stored_spec(stored)), settled(parse_spec(stored))
    assert (then.weighs, then.models[0].share) == (False, None)
    assert (now.weighs, now.models[0].share) == (True, "cues")
    assert settled(follow_up(then, "posterior", {})).models[0].share is None
    assert stored_spec(now.model_dump(mode="json")) == now


@pytest.mark.parametrize(
    ("models", "share", "expected"),
    [
        (["constant", "updating"], None, ["cues", None]),
        (["constant", "updating"], "no", [None, None]),
        (["constant", "n-state"], None, [None, None]),
        (["constant", "n-state"], "cues", ["cues", "cues"]),
    ],
)
def test_a_per_cue_model_shares_where_it_meets_one_of_all_cues(models, share, expected):
    spec = settled(parse_spec({"models": models, "share": share, "response": "gaussian"}))
    assert [entry.share for entry in spec.models] == expected


def test_the_figure_sets_the_leading_model_against_each_other():
    rows = [("p0", "", "", *each) for each in {"a": 30, "b": 20, "c": 10}.items()]
    pairs = with_leaders(pd.DataFrame(rows, columns=[*SERIES, "model", "bic"]), "bic")
    assert [(each.first, each.second) for each in pairs] == [("a", "c"), ("b", "c")]


def test_one_model_is_no_winner():
    found = findings(study({"": [0, 0]}, models=["n-state"]))
    assert found.headline == [
        "Only n-state was fitted, to 2 participants, so no models are compared."
    ]
    assert found.caveats == [NO_INTERVALS]


def test_nothing_finished():
    result = study({"": [1]}, kind="recovery")
    waiting = [replace(record, status="pending", estimate=None) for record in result.records]
    found = findings(replace(result, records=waiting))
    assert found.headline == ["No fit has a result, so there is nothing to compare."]
    assert "no result yet for 2 of 2 fits" in found.caveats[0]
    assert "The recovery has not finished" in found.caveats[1]
    assert findings(replace(result, records=[])).headline == ["There are no results yet."]


@pytest.mark.parametrize(
    ("simulated", "verdict"),
    [
        ([-2] * 19, "n-state does better than it would on one-state learners"),
        ([-2] * 18 + [9], "n-state does not do reliably better"),
        ([-2] * 5, "too few simulations"),
    ],
)
def test_calibration_verdicts(simulated, verdict):
    result = calibrated(study({"": [4, 8]}), [4, 8], simulated)
    line = findings(result).headline[2]
    assert verdict in line
    assert "(one-state minus n-state) is 6.0" in line
    assert ("no p-value of the calibration" in caveats(result)) == (len(simulated) < 19)
    assert "fitted the real series again" in caveats(result)


def test_cross_validation_that_contradicts_bic_says_so():
    result = study({"": [30] * 20})
    rows = [(f"p{n}", "", "", *each) for n in range(20) for each in zip(PAIR, (7, 9), strict=True)]
    scores = pd.DataFrame(rows, columns=[*SERIES, "model", "held_out_nll"]).assign(nll_difference=0)
    stored = {"cross_validation": scores}
    job = replace(result, spec=follow_up(result.spec, "cross-validation", {}), stored=stored)
    assert findings(replace(result, follow_ups=[job])).headline[2] == (
        "Cross-validation: one-state predicts held-out ratings best. Its mean negative log "
        "likelihood is 2.0 lower than that of n-state (standard error 0.0), and it is best for "
        "20 of 20 participants. The summed BIC is lowest for n-state."
    )


def test_failures_exclusions_and_flags_are_counted_within_the_selection():
    result = study({"": [-5] * 4}, restarts=0)
    flags = [Flag(code="on_bound", message=""), Flag(code="novel", message="")]
    flagged = result.records[0].estimate.model_copy(update={"flags": flags})
    result = changed(changed(result, 0, estimate=flagged), 6, estimate=flagged)
    result = changed(changed(result, 2, status="failed", estimate=None), 4, status="provisional")
    said = caveats(result.select(exclude={"p3": "asleep"}))
    for words in (
        "provisional for 1 of 6 fits",
        "Fitting failed for 1 of 6 fits",
        "Quick mode",
        "exclude 1 participant: p3 (asleep)",
        "leaves out 1 participant for want of a fit: p1",
        "only a limit, in 1 of 5 fits",
        "The flag novel is raised in 1 of 5 fits",
    ):
        assert words in said


def test_leads_within_monte_carlo_error_are_counted():
    result = study({"": [-1, -30, -40]}, models=("updating", "forgetting"), nll_se=0.5)
    assert "In 1 of 3 series the lowest BICs are within Monte Carlo error" in caveats(result)


def test_parameters_that_recover_poorly_are_named():
    result = study({"": [-5]}, models=("updating", "remembering"))
    weak = [p.name for p in get_model("remembering").parameters if p.weak]
    flags = [Flag(code="weak_parameter", message="")]
    flagged = result.records[1].estimate.model_copy(update={"flags": flags})
    said = caveats(changed(result, 1, estimate=flagged))
    assert weak and all(f"{name} of remembering" in said for name in weak)


def test_the_tally_names_every_model_that_is_lowest_for_someone():
    models = ["constant", "forgetting", "updating"]
    parts = (study({"": [0] * 6}, models=[model]) for model in models)
    records = [record for part in parts for record in part.records]
    for person, winner in enumerate([0, 1, 1, 2, 2, 2]):
        record = records[6 * winner + person]
        record.estimate.nll -= 2 if winner == 2 else 30
    spec = settled(parse_spec({"models": models}))
    _, line = findings(Result(spec, records, {}, never, never)).headline
    assert "updating's for 3, forgetting's for 2 and constant's for 1" in line


def test_a_small_lead_in_cross_validation_names_no_winner():
    result, leads = study({"": [0] * 4}), [4.3, -0.5, -0.5, -0.5]
    rows = [
        (f"p{n}", "", "", *each)
        for n, lead in enumerate(leads)
        for each in zip(PAIR, (10, 10 + lead), strict=True)
    ]
    scores = pd.DataFrame(rows, columns=[*SERIES, "model", "held_out_nll"]).assign(nll_difference=0)
    spec = follow_up(result.spec, "cross-validation", {})
    job = replace(result, spec=spec, stored={"cross_validation": scores})
    line = findings(replace(result, follow_ups=[job])).headline[2]
    assert "cannot tell" in line and "0.7" in line and "standard error 1.2" in line
