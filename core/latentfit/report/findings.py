"""What a result says and how far to trust it, in plain sentences, for the report and the pages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from latentfit.analysis.comparison import OVERALL
from latentfit.figures.contents import SIGNIFICANT, estimated_records
from latentfit.report.caveats import caveats
from latentfit.report.jobs import finished_analyses
from latentfit.report.wording import counted, joined, p_value, probability
from latentfit.result import Result

CONVINCING = 0.95
"""The protected exceedance probability from which a group is said to favour a model."""
NEGLIGIBLE_BIC = 2
POOR_CORRELATION = 0.5
MOST_PARTS = 8


@dataclass(frozen=True)
class Findings:
    headline: list[str]
    """Never empty. The first is the main finding."""
    caveats: list[str]


class _Verdict(NamedTuple):
    favoured: str | None
    """None where the evidence is inconclusive."""
    leader: str
    words: str


def findings(result: Result) -> Findings:
    """Never loads the table of trials."""
    finished = finished_analyses(result)
    tellers = {
        "calibration": _calibration,
        "cross-validation": _cross_validation,
        "recovery": _recovery,
    }
    told = {kind: list(tell(result)) for kind, tell in tellers.items() if kind in finished}
    # A job that was run for an analysis leads with that analysis.
    own = told.pop(result.spec.kind, [])
    headline = [*own, *_comparison(result), *(line for lines in told.values() for line in lines)]
    return Findings(headline or ["There are no results yet."], caveats(result))


def _comparison(result: Result) -> Iterator[str]:
    if not result.records:
        return
    fitted = estimated_records(result)
    if not fitted:
        yield "No fit has a result, so there is nothing to compare."
    elif len(result.spec.models) == 1:
        people = counted(len({record.participant for record in fitted}), "participant")
        yield f"Only {fitted[0].model} was fitted, to {people}, so no models are compared."
    elif result.comparison.empty:
        yield "No participant has a result for every model, so the models cannot be compared."
    else:
        yield from _verdicts(result.comparison)


def _verdicts(comparison: pd.DataFrame) -> Iterator[str]:
    verdicts = {group: _verdict(rows) for group, rows in _groups(comparison).items()}
    overall = verdicts.pop(OVERALL, None)
    if overall is None:
        yield "No participant has a result for every model and series, so only parts are compared."
    else:
        yield f"{'Overall, the' if verdicts else 'The'} {overall.words}"
    if overall and all(verdict[:2] == overall[:2] for verdict in verdicts.values()):
        outcome = f"favours {overall.favoured}" if overall.favoured else "is inconclusive"
        if verdicts:
            yield f"Taken alone, each of {joined(verdicts)} {outcome} too."
        return
    for group, verdict in list(verdicts.items())[:MOST_PARTS]:
        yield f"For {group}, the {verdict.words}"
    if len(verdicts) > MOST_PARTS:
        yield f"The comparison table has {counted(len(verdicts) - MOST_PARTS, 'more part')}."


def _groups(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The whole study, each session and each cue, but not each pairing of the two."""
    single = table[(table["session"] == "") | (table["cue"] == "")]
    return {str(group): rows for group, rows in single.groupby("group", sort=False)}


def _verdict(rows: pd.DataFrame) -> _Verdict:
    by_sum = rows.sort_values("sum_bic", kind="stable").to_dict("records")
    lowest, people = by_sum[0], by_sum[0]["n_participants"]
    if people == 1:
        lead = by_sum[1]["sum_bic"] - lowest["sum_bic"]
        margin = f"BIC is {lead:.1f} lower than that of {by_sum[1]['model']}"
        if lead < NEGLIGIBLE_BIC:
            words = f"comparison is inconclusive for the one participant: {lowest['model']}'s"
            return _Verdict(None, lowest["model"], f"{words} {margin}.")
        words = f"one participant's ratings favour {lowest['model']}: its {margin}."
        return _Verdict(lowest["model"], lowest["model"], words)

    best = max(by_sum, key=lambda row: row["protected_exceedance"])
    model, exceedance = best["model"], best["protected_exceedance"]
    wins = f"has the lowest BIC for {best['wins']:,} of {people:,} participants"
    sureness = f"protected exceedance probability {probability(exceedance)}"
    dissent = "" if best is lowest else f" The summed BIC is lowest for {lowest['model']}, though."
    if exceedance >= CONVINCING:
        return _Verdict(model, model, f"ratings favour {model}: it {wins} ({sureness}).{dissent}")
    words = f"comparison is inconclusive: {model} {wins} ({sureness}, short of {CONVINCING})."
    return _Verdict(None, model, words + dissent)


def _calibration(result: Result) -> Iterator[str]:
    series = result.analyses["calibration"].dropna(subset="p_value")
    if series.empty:
        yield "The calibration has no p-value for any selected series."
        return
    null, rival = series.iloc[0][["null_model", "rival_model"]]
    groups = {
        group: rows.to_dict("records")[0]
        for group, rows in _groups(result.analyses["calibration_groups"]).items()
    }
    overall = groups.pop(OVERALL, None)
    if overall:
        yield f"Calibration: {_against_the_null(overall, null, rival)}"
    for group, row in list(groups.items())[:MOST_PARTS]:
        if overall is None or _beyond_noise(row) != _beyond_noise(overall):
            yield f"Calibration for {group}: {_against_the_null(row, null, rival)}"
    testable = series[1 / (series["simulations"] + 1) <= SIGNIFICANT]
    if not testable.empty:
        yield (
            f"Taken singly, {(testable['p_value'] <= SIGNIFICANT).sum():,} of {len(testable):,} "
            f"series lean further towards {rival} than {null} explains (p ≤ {SIGNIFICANT}); "
            f"chance alone would give about {SIGNIFICANT * len(testable):.1f}."
        )


def _beyond_noise(group: dict[Any, Any]) -> bool:
    return bool(group["p_mean_difference"] <= SIGNIFICANT)


def _against_the_null(group: dict[Any, Any], null: str, rival: str) -> str:
    learners = f"{null} learners with the same noise"
    if _beyond_noise(group):
        verdict = f"{rival} does better than it would on {learners}"
    elif 1 / (group["simulations"] + 1) > SIGNIFICANT:
        verdict = f"there are too few simulations to test {rival} against {learners}"
    else:
        verdict = f"{rival} does not do reliably better than it would on {learners}"
    return (
        f"{verdict}. The mean BIC difference ({null} minus {rival}) is "
        f"{group['mean_difference']:.1f}, against {group['simulated_mean_difference']:.1f} in "
        f"simulation ({p_value(group['p_mean_difference'])}), and {rival} wins for "
        f"{group['wins']:,} of {counted(group['n_participants'], 'participant')}, against "
        f"{group['simulated_wins']:.1f} in simulation ({p_value(group['p_wins'])})."
    )


def _cross_validation(result: Result) -> Iterator[str]:
    groups = _groups(result.analyses["cross_validation_groups"])
    if not groups:
        yield "The cross-validation has no participant with a score for every model."
        return
    by_bic = {group: _verdict(rows).favoured for group, rows in _compared_groups(result).items()}
    overall_best = None
    for group, rows in list(groups.items())[: MOST_PARTS + 1]:
        best, *others = rows.sort_values("mean_held_out_nll", kind="stable").to_dict("records")
        if group == OVERALL:
            overall_best = best["model"]
        elif best["model"] == overall_best:
            continue
        opening = "Cross-validation" if group == OVERALL else f"Cross-validation for {group}"
        score = f"mean negative log likelihood {best['mean_held_out_nll']:.1f}"
        if not others:
            yield f"{opening}: {best['model']} has a {score} on held-out ratings."
            continue
        favoured = by_bic.get(group)
        dissent = "" if favoured in (None, best["model"]) else f" BIC favours {favoured} instead."
        yield (
            f"{opening}: {best['model']} predicts held-out ratings best on average ({score}, "
            f"against {others[0]['mean_held_out_nll']:.1f} for {others[0]['model']}), and is best "
            f"for {best['wins']:,} of {counted(best['n_participants'], 'participant')}.{dissent}"
        )


def _compared_groups(result: Result) -> dict[str, pd.DataFrame]:
    return _groups(result.comparison) if len(result.spec.models) > 1 else {}


def _recovery(result: Result) -> Iterator[str]:
    matrix = result.analyses["model_recovery"]
    if matrix.empty:
        yield "The recovery has no simulation of the selected series with a fit of every model."
        return
    if matrix["fitted"].nunique() > 1:
        own = matrix[matrix["generator"] == matrix["fitted"]].to_dict("records")
        rates = (f"{r['generator']} {r['wins']:,} of {r['simulations']:,}" for r in own)
        yield f"Model recovery, as wins on each model's own simulations: {joined(rates)}."
        for row in result.analyses["recovery_rates"].to_dict("records"):
            if row["single_state"] > 0:
                rest = row["rate_without_single_state"]
                yield (
                    f"In {row['single_state']:,.0f} of its simulations {row['generator']} never "
                    "left its first state, and so learned gradually."
                    + ("" if pd.isna(rest) else f" It won {rest:.0%} of the others.")
                )
    parameters = result.analyses["parameter_recovery"].dropna(subset="pearson")
    if not parameters.empty:
        poor = parameters[parameters["pearson"] < POOR_CORRELATION]
        named = [
            f"{joined(rows['parameter'])} of {model}"
            for model, rows in poor.groupby("model", sort=False)
        ]
        yield (
            f"Parameter recovery: true and recovered values correlate at r ≥ {POOR_CORRELATION} "
            f"for {len(parameters) - len(poor)} of {counted(len(parameters), 'parameter')}."
            + (f" They do not for {'; '.join(named)}." if named else "")
        )
