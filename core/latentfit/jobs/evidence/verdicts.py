"""Which model the evidence favours: per series, and per group with the person as the unit."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import (
    SERIES,
    Group,
    Score,
    SeriesKey,
    frequencies,
    groups_of,
    wins_and_ties,
)
from latentfit.data.arrays import Floats
from latentfit.data.units import ALL_CUES
from latentfit.jobs.evidence.sampling import UNSETTLED

ODDS = 3
UNDECIDED = "undecided"
PAIR_COLUMNS = [
    *SERIES, "model", "against", "log_bayes_factor", "log_bayes_factor_se", "verdict",
    "bic_difference", "bic_response", "flags",
]  # fmt: skip
GROUP_COLUMNS = [
    "group", "session", "cue", "model", "n_participants", "favoured", "undecided", "lowest_bic",
    "sum_log_evidence", "sum_log_evidence_se", "expected_frequency", "exceedance",
    "protected_exceedance", "unsettled",
]  # fmt: skip


def level_units(
    evidence: pd.DataFrame, scores: Mapping[SeriesKey, Mapping[str, Score]]
) -> pd.DataFrame:
    """A row per unit and model. To face a model of all cues, another's cues are added up.

    The log evidence is missing where any part of it failed. `scores` give the BICs.
    """
    table = evidence[evidence["status"] != "skipped"]
    if (evidence["cue"] == ALL_CUES).any():
        table = table.assign(cue=ALL_CUES)
    parts = table.assign(variance=table["log_evidence_se"] ** 2).groupby(
        [*SERIES, "model"], sort=False
    )
    units = (
        parts[["log_evidence", "variance"]]
        .sum()
        .where(parts["log_evidence"].count() == parts.size(), axis=0)
    )
    bics = {(*key, model): own.bic for key, each in scores.items() for model, own in each.items()}
    return units.assign(
        flags=parts["flags"].agg(_merged), bic=[bics.get(key, math.nan) for key in units.index]
    ).reset_index()


def _merged(flags: Sequence[str]) -> str:
    return " ".join(dict.fromkeys(" ".join(flags).split()))


def flagged(table: pd.DataFrame, code: str) -> "pd.Series[bool]":
    return pd.Series([code in flags.split() for flags in table["flags"]], table.index, dtype=bool)


def is_decisive(log_odds: Any, error: Any) -> Any:
    return (log_odds >= math.log(ODDS)) & (log_odds > 2 * error)


def favoured(log_evidence: Floats, variance: Floats) -> Any:
    """`[unit, model]`: whether the model decisively beats every other."""
    lead = log_evidence[:, :, None] - log_evidence[:, None, :]
    error = np.sqrt(variance[:, :, None] + variance[:, None, :])
    return (is_decisive(lead, error) | np.eye(log_evidence.shape[1], dtype=bool)).all(axis=2)


def bayes_factors(units: pd.DataFrame, bic_response: str) -> pd.DataFrame:
    """Each later model against each earlier one. Positive figures are for the later."""
    by_series: dict[SeriesKey, list[dict[Any, Any]]] = {}
    for row in units.dropna(subset="log_evidence").to_dict("records"):
        by_series.setdefault((row["participant"], row["session"], row["cue"]), []).append(row)
    rows = []
    for key, models in by_series.items():
        for first, second in combinations(models, 2):
            log_odds = second["log_evidence"] - first["log_evidence"]
            error = math.sqrt(first["variance"] + second["variance"])
            leader = second["model"] if log_odds > 0 else first["model"]
            verdict = leader if is_decisive(abs(log_odds), error) else UNDECIDED
            rows.append((
                *key, second["model"], first["model"], log_odds, error, verdict,
                first["bic"] - second["bic"], bic_response,
                _merged([first["flags"], second["flags"]]),
            ))  # fmt: skip
    return pd.DataFrame(rows, columns=PAIR_COLUMNS)


class People:
    """What the evidence, and BIC, say of each person of a group."""

    def __init__(self, group: Group) -> None:
        self.group = group
        self.models, self.names = group.models, group.people
        self.log_evidence, self.variance = group.total("log_evidence"), group.total("variance")
        self.unsettled = group.total(UNSETTLED) > 0
        self.favoured = favoured(self.log_evidence, self.variance)
        has_bic = group.total("no_bic").sum(axis=1) == 0
        self.lowest_bic = wins_and_ties(group.total("bic"))[0] & has_bic[:, None]

    def figures(self) -> dict[str, Any]:
        return {
            "favoured": self.favoured.sum(axis=0),
            "undecided": [int((~self.favoured.any(axis=1)).sum())] * len(self.models),
            "lowest_bic": self.lowest_bic.sum(axis=0),
            "sum_log_evidence": [each.sum() for each in self.log_evidence.T],
            "sum_log_evidence_se": [math.sqrt(each.sum()) for each in self.variance.T],
            "unsettled": self.unsettled.sum(axis=0),
            **frequencies(self.log_evidence),
        }


def comparable_groups(units: pd.DataFrame) -> dict[tuple[str, str, str], People]:
    marked = units.assign(no_bic=units["bic"].isna(), **{UNSETTLED: flagged(units, UNSETTLED)})
    groups = groups_of(marked, "log_evidence") if units["model"].nunique() > 1 else ()
    return {group.labels: People(group) for group in groups if group.people}


def group_table(groups: Mapping[tuple[str, str, str], People]) -> pd.DataFrame:
    rows = [row for each in groups.values() for row in each.group.rows_with(each.figures())]
    return pd.DataFrame(rows, columns=GROUP_COLUMNS)
