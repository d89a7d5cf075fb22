"""Which model won: per series, and per group with the participant as the unit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.group_selection import random_effects
from latentfit.data.arrays import Bools, Floats
from latentfit.data.selection import Selection
from latentfit.data.units import ALL_CUES
from latentfit.inference.records import Penalised, Record

ROUNDING = 1e-6
"""Scores this close are equal."""

SERIES = ["participant", "session", "cue"]
SERIES_COLUMNS = [
    *SERIES, "model", "n_ratings", "n_parameters", "nll", "bic", "aic",
    "bic_difference", "winner", "within_monte_carlo_error", "tied", "lowest_model", "bic_se",
]  # fmt: skip
GROUP_COLUMNS = [
    "group", "session", "cue", "model", "n_participants", "mean_bic", "sum_bic", "wins",
    "expected_frequency", "exceedance", "protected_exceedance", "ties",
]  # fmt: skip
OVERALL = "overall"
CONVINCING = 0.95
"""The protected exceedance probability from which a group is said to favour a model."""

SeriesKey = tuple[str, str, str]

SIGNIFICANT = 0.05


def level_with_best(scores: Floats, variances: Floats | float = 0.0) -> Bools:
    """Along the last axis: the lowest score, and those within rounding or two standard errors."""
    best = scores.argmin(axis=-1)[..., None]
    spread = np.broadcast_to(variances, scores.shape)
    error = np.sqrt(spread + np.take_along_axis(spread, best, axis=-1))
    behind = scores - np.take_along_axis(scores, best, axis=-1)
    return np.asarray(behind <= np.maximum(ROUNDING, 2 * error))


def wins_and_ties(scores: Floats, variances: Floats | float = 0.0) -> tuple[Bools, Bools]:
    """Who is lowest alone, and who shares that place. A lone score has beaten nothing."""
    level = level_with_best(scores, variances)
    shared = level.sum(axis=-1, keepdims=True) > 1
    return level & ~shared & (scores.shape[-1] > 1), level & shared


@dataclass
class Score(Penalised):
    """A model on one unit. A per-cue model's cues are added up to face a model of all cues."""

    n_ratings: int
    n_parameters: int
    nll: float
    nll_variance: float

    @property
    def bic_variance(self) -> float:
        return 4 * self.nll_variance


def unit_scores(records: Sequence[Record]) -> dict[SeriesKey, dict[str, Score | None]]:
    """None where a model's fit is missing, in whole or in part."""
    pooled = any(record.cue == ALL_CUES for record in records)
    grouped: dict[SeriesKey, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        cue = ALL_CUES if pooled else record.cue
        grouped[record.participant, record.session, cue][record.model].append(record)
    return {
        key: {model: _added(parts) for model, parts in models.items()}
        for key, models in grouped.items()
    }


def comparable_scores(records: Sequence[Record]) -> dict[SeriesKey, dict[str, Score]]:
    """Those of the units on which every model has one."""
    return {
        key: {model: score for model, score in scores.items() if score}
        for key, scores in unit_scores(records).items()
        if all(scores.values())
    }


def _added(parts: Sequence[Record]) -> Score | None:
    rated = [part for part in parts if part.status != "skipped"]
    estimates = [part.estimate for part in rated if part.estimate]
    if not rated or len(estimates) < len(rated):
        return None
    return Score(
        n_ratings=sum(e.n_ratings for e in estimates),
        n_parameters=sum(e.n_parameters for e in estimates),
        nll=sum(e.nll for e in estimates),
        nll_variance=sum((e.nll_se or 0.0) ** 2 for e in estimates),
    )


def compare(records: Sequence[Record], selection: Selection) -> dict[str, pd.DataFrame]:
    rows = [row for key, scores in unit_scores(records).items() for row in _ranked(key, scores)]
    series = selection.apply_to_part(pd.DataFrame(rows, columns=SERIES_COLUMNS))

    groups: list[dict[str, Any]] = []
    left_out = [(OVERALL, name, f"Excluded: {why}") for name, why in selection.exclude.items()]
    for group in groups_of(series.assign(variance=series["bic_se"] ** 2), "bic"):
        left_out += [
            (group.labels[0], str(row.participant), f"No {row.model} fit for {_describe(row)}.")
            for row in group.lacking.itertuples()
        ]
        if group.people:
            groups += group.rows_with(_by_bic(group))
    return {
        "comparison": pd.DataFrame(groups, columns=GROUP_COLUMNS),
        "comparison_series": series,
        "left_out": pd.DataFrame(left_out, columns=["group", "participant", "reason"]),
    }


class Group:
    """Some series, added up for each person. Whoever lacks a score on any of them is left out."""

    def __init__(self, labels: tuple[str, str, str], rows: pd.DataFrame, score: str) -> None:
        self.labels = labels
        self.lacking = rows[rows[score].isna()].drop_duplicates("participant")
        self.rows = rows[~rows["participant"].isin(self.lacking["participant"])]
        (person, people), (model, models) = (
            pd.factorize(self.rows[name]) for name in ("participant", "model")
        )
        self.people, self.models = list(people), list(models)
        self._cells = self.rows.groupby(person * len(models) + model)

    def total(self, column: str) -> Floats:
        """As [person, model]."""
        people, models = len(self.people), len(self.models)
        sums = self._cells[column].sum().reindex(range(people * models))
        return sums.to_numpy(float).reshape(people, models)

    def tally(self, column: str, variance: str | None = None) -> dict[str, Any]:
        """For how many people each model is lowest alone, and for how many level with another."""
        wins, ties = wins_and_ties(self.total(column), self.total(variance) if variance else 0.0)
        return {"wins": wins.sum(axis=0), "ties": ties.sum(axis=0)}

    def rows_with(self, figures: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Its rows in a table of groups. Each of `figures` has a value for each model."""
        labels = dict(zip(("group", "session", "cue"), self.labels, strict=True))
        for k, model in enumerate(self.models):
            own = {name: values[k] for name, values in figures.items()}
            yield {**labels, "model": model, "n_participants": len(self.people), **own}


def frequencies(log_evidence: Floats) -> dict[str, Floats]:
    """The columns of random-effects model selection."""
    selected = random_effects(log_evidence)
    names = ("expected_frequency", "exceedance", "protected_exceedance")
    return {name: getattr(selected, name) for name in names}


def groups_of(table: pd.DataFrame, score: str) -> Iterator[Group]:
    """Of a table with a row per series and model."""
    return (Group(labels, rows, score) for labels, rows in parts_of(table))


def parts_of(table: pd.DataFrame) -> Iterator[tuple[tuple[str, str, str], pd.DataFrame]]:
    """All rows, then those of each session, cue, and both. Labels are (group, session, cue)."""
    yield (OVERALL, "", ""), table
    varying = [column for column in ("session", "cue") if table[column].nunique() > 1]
    for columns in [[column] for column in varying] + [varying] * (len(varying) == 2):
        for values, part in table.groupby(columns, sort=False):
            named = {column: str(value) for column, value in zip(columns, values, strict=True)}
            title = ", ".join(f"{column} {value}" for column, value in named.items())
            yield (title, named.get("session", ""), named.get("cue", "")), part


def main_groups(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The whole study, each session and each cue, but not each pairing of the two."""
    single = table[(table["session"] == "") | (table["cue"] == "")]
    return {str(group): rows for group, rows in single.groupby("group", sort=False)}


def _ranked(key: SeriesKey, scores: dict[str, Score | None]) -> Iterator[tuple[Any, ...]]:
    known = [score for score in scores.values() if score]
    ranks: Iterable[tuple[Any, ...]] = [(math.nan, False, False, False, "")] * len(scores)
    if len(known) == len(scores) > 1:
        bics = np.array([score.bic for score in known])
        variances = np.array([score.bic_variance for score in known])
        wins, ties = wins_and_ties(bics, variances)
        best = int(bics.argmin())
        by_chance = ties & (np.arange(len(bics)) != best) & (variances + variances[best] > 0)
        lowest = [list(scores)[best]] * len(bics)
        ranks = zip(bics - bics[best], wins, by_chance, ties, lowest, strict=True)
    for (model, score), rank in zip(scores.items(), ranks, strict=True):
        if score is None:
            yield *key, model, *[math.nan] * 5, *rank, math.nan
        else:
            figures = (score.n_ratings, score.n_parameters, score.nll, score.bic, score.aic)
            yield *key, model, *figures, *rank, math.sqrt(score.bic_variance)


def _by_bic(group: Group) -> dict[str, Any]:
    bics = group.total("bic")
    own = {"mean_bic": [each.mean() for each in bics.T], "sum_bic": [each.sum() for each in bics.T]}
    if len(group.models) == 1:  # A lone model has beaten nothing.
        return own
    return own | group.tally("bic", "variance") | frequencies(-bics / 2)


def _describe(row: Any) -> str:
    named = [f"{name} {value}" for name in ("session", "cue") if (value := getattr(row, name))]
    return ", ".join(named) or "this person"


@dataclass(frozen=True, eq=False)
class Contrast:
    first: str
    second: str
    series: pd.DataFrame
    """Indexed by series. `difference` is the first minus the second, so positive for the second.

    A tested one has `p_value`, and the `low` and `high` of the differences that noise gives.
    """

    @property
    def is_tested(self) -> bool:
        return "p_value" in self.series

    def repeats(self, other: "Contrast") -> bool:
        mine, theirs = (contrast.series["difference"].sort_index() for contrast in (self, other))
        same_models = (self.first, self.second) == (other.first, other.second)
        return same_models and mine.index.equals(theirs.index) and np.allclose(mine, theirs)


def contrast(table: pd.DataFrame, score: str, first: str, second: str) -> Contrast:
    wide = table.pivot(index=SERIES, columns="model", values=score).astype(float)
    wide = wide.reindex(columns=[first, second])
    return Contrast(first, second, (wide.iloc[:, 0] - wide.iloc[:, 1]).to_frame("difference"))


def with_leaders(table: pd.DataFrame, score: str) -> Iterator[Contrast]:
    """Each pair that holds the model with the lowest total, or the one most often lowest."""
    models = table["model"].unique()
    wide = table.pivot(index=SERIES, columns="model", values=score)[models].astype(float).dropna()
    leaders = {wide.sum().idxmin(), *wide.idxmin(axis=1).mode()}
    pairs = (pair for pair in combinations(models, 2) if leaders.intersection(pair))
    return (contrast(table, score, *pair) for pair in pairs)
