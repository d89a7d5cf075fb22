from dataclasses import replace

import pandas as pd
import pytest

from latentfit.analysis.comparison import SERIES
from latentfit.inference.outcome import Estimate, Flag
from latentfit.inference.records import Record
from latentfit.kinds.registry import follow_up, get_kind, parse_spec
from latentfit.models.registry import get_model
from latentfit.report.findings import findings
from latentfit.result import Result

PAIR = ("one-state", "n-state")
NO_INTERVALS = (
    "A fitted value does not say how sure it is. A posterior job (latentfit sample) puts an "
    "interval on every parameter."
)


def never(*_):
    raise AssertionError("Findings need neither trials nor restarts.")


def settled(spec):
    return get_kind(spec.kind).settle(spec, has_data=True)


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


def test_a_clear_winner():
    found = findings(study({"": [-20] * 29 + [20]}))
    assert found.headline == [
        "The ratings favour one-state: it has the lowest BIC for 29 of 30 participants "
        "(protected exceedance probability > 0.999)."
    ]


def test_a_bare_majority_is_inconclusive_and_a_dissenting_sum_is_named():
    (line,) = findings(study({"": [-10] * 6 + [90] * 4})).headline
    assert line.startswith(
        "The comparison is inconclusive. Of 10 participants, the lowest BIC is one-state's for 6 "
        "and n-state's for 4."
    )
    assert line.endswith("The summed BIC is lowest for n-state, though.")


def test_cues_that_differ_are_told_apart():
    overall, first, second = findings(study({"a": [30] * 20, "b": [-10] * 20})).headline
    assert overall.startswith("Overall, the ratings favour n-state")
    assert first.startswith("For cue a, the ratings favour n-state")
    assert second.startswith("For cue b, the ratings favour one-state")
    alike = findings(study({"a": [30] * 20, "b": [10] * 20})).headline
    assert alike[1:] == ["Taken alone, each of cue a and cue b favours n-state too."]


@pytest.mark.parametrize(
    ("difference", "words"),
    [(12, "favour n-state: its BIC is 12.0 lower"), (-1, "inconclusive for the one participant")],
)
def test_one_participant(difference, words):
    (line,) = findings(study({"": [difference]})).headline
    assert words in line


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


def test_only_a_flexible_models_uncalibrated_win_is_doubted():
    assert "The wins of n-state are not calibrated" in caveats(study({"": [-5, 5]}))
    assert caveats(study({"": [-5, -5]})) == NO_INTERVALS
    assert "not calibrated" not in caveats(calibrated(study({"": [5, 5]}), [5, 5], [0] * 19))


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
    line = findings(result).headline[1]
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
    assert findings(replace(result, follow_ups=[job])).headline[1] == (
        "Cross-validation: one-state predicts held-out ratings best. Its mean negative log "
        "likelihood is 2.0 lower than that of n-state (standard error 0.0), and it is best for "
        "20 of 20 participants. BIC favours n-state."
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


def test_an_inconclusive_headline_names_every_model_that_wins():
    models = ["constant", "forgetting", "updating"]
    parts = (study({"": [0] * 6}, models=[model]) for model in models)
    records = [record for part in parts for record in part.records]
    for person, winner in enumerate([0, 1, 1, 2, 2, 2]):
        record = records[6 * winner + person]
        record.estimate.nll -= 2 if winner == 2 else 30
    spec = settled(parse_spec({"models": models}))
    (line,) = findings(Result(spec, records, {}, never, never)).headline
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
    line = findings(replace(result, follow_ups=[job])).headline[1]
    assert "cannot tell" in line and "0.7" in line and "standard error 1.2" in line
