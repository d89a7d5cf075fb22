"""Which model won: per series, and per group with the participant as the unit."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from latentfit.analysis.group_selection import random_effects
from latentfit.data.selection import Selection
from latentfit.data.units import ALL_CUES
from latentfit.inference.outcome import Penalised
from latentfit.jobs.fits import FitRecord

SERIES = ["participant", "session", "cue"]
SERIES_COLUMNS = [
    *SERIES, "model", "n_ratings", "n_parameters", "nll", "bic", "aic",
    "bic_difference", "winner", "within_monte_carlo_error",
]  # fmt: skip
GROUP_COLUMNS = [
    "group", "session", "cue", "model", "n_participants", "mean_bic", "sum_bic", "wins",
    "expected_frequency", "exceedance", "protected_exceedance",
]  # fmt: skip
OVERALL = "overall"

SeriesKey = tuple[str, str, str]


@dataclass
class Score(Penalised):
    """A model on one unit. A per-cue model's cues are added up to face a model of all cues."""

    n_ratings: int
    n_parameters: int
    nll: float
    nll_variance: float


def unit_scores(records: Sequence[FitRecord]) -> dict[SeriesKey, dict[str, Score | None]]:
    """None where a model's fit is missing, in whole or in part."""
    pooled = any(record.cue == ALL_CUES for record in records)
    grouped: dict[SeriesKey, dict[str, list[FitRecord]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        cue = ALL_CUES if pooled else record.cue
        grouped[record.participant, record.session, cue][record.model].append(record)
    return {
        key: {model: _added(parts) for model, parts in models.items()}
        for key, models in grouped.items()
    }


def comparable_bics(records: Sequence[FitRecord]) -> dict[SeriesKey, dict[str, float]]:
    """The BICs of the units on which every model has one."""
    return {
        key: {model: score.bic for model, score in scores.items() if score}
        for key, scores in unit_scores(records).items()
        if all(scores.values())
    }


def _added(parts: Sequence[FitRecord]) -> Score | None:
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


def compare(records: Sequence[FitRecord], selection: Selection) -> dict[str, pd.DataFrame]:
    rows = [row for key, scores in unit_scores(records).items() for row in _ranked(key, scores)]
    series = selection.apply_to_part(pd.DataFrame(rows, columns=SERIES_COLUMNS))

    groups: list[tuple[Any, ...]] = []
    left_out = [(OVERALL, name, f"Excluded: {why}") for name, why in selection.exclude.items()]
    for labels, part in groups_of(series):
        lacking = part[part["bic"].isna()].drop_duplicates("participant")
        left_out += [
            (labels[0], str(row.participant), f"No {row.model} fit for {_describe(row)}.")
            for row in lacking.itertuples()
        ]
        complete = part[~part["participant"].isin(lacking["participant"])]
        if not complete.empty:
            groups += [(*labels, *row) for row in _group_rows(complete)]
    return {
        "comparison": pd.DataFrame(groups, columns=GROUP_COLUMNS),
        "comparison_series": series,
        "left_out": pd.DataFrame(left_out, columns=["group", "participant", "reason"]),
    }


def groups_of(table: pd.DataFrame) -> Iterator[tuple[tuple[str, str, str], pd.DataFrame]]:
    """All rows, then those of each session, cue, and both. Labels are (group, session, cue)."""
    yield (OVERALL, "", ""), table
    varying = [column for column in ("session", "cue") if table[column].nunique() > 1]
    for columns in [[column] for column in varying] + [varying] * (len(varying) == 2):
        for values, part in table.groupby(columns, sort=False):
            named = {column: str(value) for column, value in zip(columns, values, strict=True)}
            title = ", ".join(f"{column} {value}" for column, value in named.items())
            yield (title, named.get("session", ""), named.get("cue", "")), part


def _ranked(key: SeriesKey, scores: dict[str, Score | None]) -> Iterator[tuple[Any, ...]]:
    known = {model: score for model, score in scores.items() if score}
    best = min(known, key=lambda model: known[model].bic) if len(known) == len(scores) else None
    for model, score in scores.items():
        if score is None:
            yield *key, model, *[math.nan] * 6, False, False
            continue
        figures = (score.n_ratings, score.n_parameters, score.nll, score.bic, score.aic)
        if best is None:
            yield *key, model, *figures, math.nan, False, False
            continue
        behind = score.bic - known[best].bic
        standard_error = 2 * math.sqrt(score.nll_variance + known[best].nll_variance)
        close = model != best and behind < 2 * standard_error
        yield *key, model, *figures, behind, model == best, close


def _group_rows(series: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    bics = series.pivot_table("bic", "participant", "model", aggfunc="sum", sort=False)
    values = bics.to_numpy(dtype=float)
    selected = random_effects(-values / 2)
    winners = values.argmin(axis=1)
    for k, model in enumerate(bics.columns):
        yield (
            model, len(values), values[:, k].mean(), values[:, k].sum(), (winners == k).sum(),
            selected.expected_frequency[k], selected.exceedance[k],
            selected.protected_exceedance[k],
        )  # fmt: skip


def _describe(row: Any) -> str:
    named = [f"{name} {value}" for name in ("session", "cue") if (value := getattr(row, name))]
    return ", ".join(named) or "this person"
