"""Which model the fits favour, in plain sentences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from latentfit.analysis.comparison import CONVINCING, OVERALL, main_groups, verdict
from latentfit.data.wording import MOST_LISTED, counted, joined, probability
from latentfit.jobs.contents import estimated_records
from latentfit.jobs.job_result import JobResult


def findings(result: JobResult) -> Iterator[str]:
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
    groups = main_groups(comparison)
    overall = groups.pop(OVERALL, None)
    if overall is None:
        yield "No participant has a result for every model and series, so only parts are compared."
    else:
        yield f"{'Overall, the' if groups else 'The'} {_in_words(overall)}"
        decided = verdict(overall)
        if all(verdict(rows) == decided for rows in groups.values()):
            outcome = f"favours {decided.favoured}" if decided.favoured else "is inconclusive"
            if groups:
                yield f"Taken alone, each of {joined(groups)} {outcome} too."
            return
    for group, rows in list(groups.items())[:MOST_LISTED]:
        yield f"For {group}, the {_in_words(rows)}"
    if len(groups) > MOST_LISTED:
        yield f"The comparison table has {counted(len(groups) - MOST_LISTED, 'more part')}."


def _in_words(rows: pd.DataFrame) -> str:
    favoured, leader = verdict(rows)
    by_sum = rows.sort_values("sum_bic", kind="stable").to_dict("records")
    lowest, people = by_sum[0], by_sum[0]["n_participants"]
    if not rows["wins"].any():
        level = joined(rows.loc[rows["ties"] > 0, "model"])
        return f"comparison is a tie: no participant's BICs tell {level} apart."
    if people == 1:
        lead = by_sum[1]["sum_bic"] - lowest["sum_bic"]
        margin = f"BIC is {lead:.1f} lower than that of {by_sum[1]['model']}"
        if favoured:
            return f"one participant's ratings favour {leader}: its {margin}."
        return f"comparison is inconclusive for the one participant: {leader}'s {margin}."

    best = next(row for row in by_sum if row["model"] == leader)
    exceedance = f"protected exceedance probability {probability(best['protected_exceedance'])}"
    dissent = "" if best is lowest else f" The summed BIC is lowest for {lowest['model']}, though."
    if favoured:
        wins = f"has the lowest BIC for {best['wins']:,} of {people:,} participants"
        return f"ratings favour {leader}: it {wins} ({exceedance}).{dissent}"
    return (
        f"comparison is inconclusive. Of {people:,} participants, the lowest BIC is "
        f"{_tally(by_sum)}. No model reaches a protected exceedance probability of {CONVINCING}: "
        f"the highest is {probability(best['protected_exceedance'])}, for {leader}.{dissent}"
    )


def _tally(models: list[dict[Any, Any]]) -> str:
    winners = sorted((row for row in models if row["wins"]), key=lambda row: -row["wins"])
    counts = [f"{row['model']}'s for {row['wins']:,}" for row in winners]
    tied = models[0]["n_participants"] - sum(row["wins"] for row in winners)
    return joined([*counts, f"tied for {tied:,}"] if tied else counts)
