"""What a row means. Models take its rating to predict its outcome, and the outcome to be the cue's.

A file that means something else looks no different, except in how the answers follow the outcomes.
So that is tested, and the user is asked.
"""

import re

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from latentfit.data.arrays import Floats, Ints
from latentfit.data.errors import Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Cells, TextColumn, combined
from latentfit.reading.checks.rare_labels import as_cue, rival_cues
from latentfit.reading.covariates import KEYS
from latentfit.reading.findings import RATED_AFTER, Findings, quoted
from latentfit.reading.numbers import to_numbers
from latentfit.wording import counted

_CHOICE = re.compile(r"choice|cho+se|pick|select|option|bandit|(?<![a-z])(action|arm|deck)", re.I)
_FALSE_ALARMS = 0.002
_RATES = (0.1, 0.5)
"""Two learners between them account for most of what earlier outcomes do to a rating."""
_LAGS = 3
_FOLDS = 40
_LEAST_FOLDS = 4
_LEAST_SPARE = 10
"""Degrees of freedom. A handful of ratings can follow anything exactly."""
_TINY = 1e-9
_LEAST_WEIGHT = 0.02
"""Of the scale. Below it, a large study would be asked about a trace of foresight."""
_MOST_ROWS = 200_000
"""More would only take longer."""

_BEFORE = Remedy("If it came before, say so", "rating_time", "before", exact=True)
_UNNAMED_CUE = Remedy("If a cue foretold the outcome, name its column", "columns", {"cue": "NAME"})
_OF_CHOSEN = Remedy("If it is the chosen option's, say so", "outcome_of", "chosen", exact=True)
_NO_CUE = Remedy("If so, leave that column out", "columns", {"cue": ""}, exact=True)
_OF_CUE = Remedy("If it does not depend on the answer, say so", "outcome_of", "cue", exact=True)


def ask_about_meaning(
    cells: Cells, table: pd.DataFrame, rows: Ints, options: ReadOptions, findings: Findings
) -> None:
    """`rows` are the table's positions among the cells."""
    if options.outcome_of == "chosen":
        return
    table, cells = table.head(_MOST_ROWS), cells.take(rows[:_MOST_ROWS])
    series = cells.groups(*KEYS, "cue", "context", "position")
    rating = cells.role("rating")
    first = int(table["rating"].notna().to_numpy().argmax())
    if options.outcome_of is None and set(table["rating"].dropna().unique()) == {0, 1}:
        why = "people repeat an answer after one outcome, and switch after the other"
        if _CHOICE.search(rating.name):
            why = "it has two levels, and is named as a choice"
        if _CHOICE.search(rating.name) or _stays_after_wins(table, series):
            fault = f"this may be a choice between two options: {why}. Whose outcome is it?"
            findings.problems.append(cells.problem(first, rating, fault, _OF_CHOSEN, _OF_CUE))
            return
    if options.rating_time or ("cue", "") in findings.doubted:
        return
    weight, is_clear = _own_outcomes_weight(table, series)
    # Where runs are limited, the last outcomes foretell the next, and people may expect that.
    if not is_clear or _own_outcomes_weight(table, series, lags=_LAGS)[0] < weight / 3:
        return
    # A cue that foretells the outcome, but was not read as one, gives the same picture.
    rivals = rival_cues(cells, cells.groups(*KEYS))
    telling = [
        column
        for column in rivals
        if _own_outcomes_weight(table, combined(series, column.codes))[0] < weight / 3
    ]
    if labels := [column for column in telling if not _may_be_a_rating(column)]:
        fault = f"People seem to foresee outcomes by {quoted(labels[0].name)}, which no model sees."
        findings.warn(fault, *as_cue(labels[:1]), RATED_AFTER)
        findings.doubted.add(("cue", ""))
        return
    fault = (
        f"ratings move with their own row's outcome, by {weight:.0%} of the scale, which a "
        "prediction of it cannot do. When was each rating given?"
    )
    cues = [] if "cue" in cells.roles else as_cue(rivals) or [_UNNAMED_CUE] * bool(cells.others)
    cues = as_cue(telling) or cues
    findings.problems.append(cells.problem(first, rating, fault, RATED_AFTER, _BEFORE, *cues))


def _may_be_a_rating(column: TextColumn) -> bool:
    """A second rating, such as of unpleasantness beside pain, explains the first as a cue would."""
    return bool(np.isfinite(to_numbers(column.labels)).sum() > 2)


def _own_outcomes_weight(table: pd.DataFrame, series: Ints, lags: int = 0) -> tuple[float, bool]:
    """How much a rating follows its own outcome, and whether it clearly came after it.

    Knowing how likely shocks now are would relate it as much to the next one. A rating that came
    after its outcome also follows that about as much as the one before, or more.
    """
    # A probe that shares a trial's number is that trial's rating.
    trials = table.groupby(series)
    probe = trials[["trial", "outcome", "rating"]].shift()
    shared = probe["outcome"].isna() & (probe["trial"] == table["trial"])
    ratings = table["rating"].fillna(probe["rating"].where(shared))
    taught = table["outcome"].notna().to_numpy()
    outcomes, ratings, series = table["outcome"][taught], ratings[taught], series[taught]
    following = outcomes.groupby(series).shift(-1)
    if not (following == outcomes).any() and outcomes.nunique() <= 2:
        return np.nan, False  # Outcomes that alternate cannot be told from the ones before them.
    learned = [_learned(outcomes, series, rate) for rate in _RATES]
    last = [outcomes.groupby(series).shift(lag + 1) for lag in range(lags)]
    table, rated = table[taught], ratings.notna().to_numpy()
    # Ratings are compared within the finest groups that have enough of them.
    groupings = [combined(series, _codes(table, "phase")), series, _codes(table, "participant")]
    enough = (g for g in groupings if rated.sum() >= 2 * len(np.unique(g[rated])))
    within = next(enough, np.zeros(len(table), np.int64))
    weights, is_clear = _regressed(
        ratings, [outcomes, following, *learned, *last], _places(table, series), within
    )
    own, of_next, *of_learned = weights[: 2 + len(_RATES)] * np.sign(weights[0])
    large = own - of_next >= max(_LEAST_WEIGHT, own / 2) and own >= np.dot(of_learned, _RATES) / 2
    return float(own), bool(large and is_clear)


def _learned(outcomes: pd.Series, series: Ints, rate: float) -> pd.Series:
    """What a delta rule that starts at one half expects before each outcome."""
    earlier = outcomes.groupby(series).shift(fill_value=0.5).groupby(series)
    return earlier.ewm(alpha=rate, adjust=False).mean().droplevel(0).sort_index()


def _stays_after_wins(table: pd.DataFrame, series: Ints) -> bool:
    """A prediction follows the last outcome. A choice follows it together with the last choice."""
    signs = 2 * table[["rating", "outcome"]] - 1
    last = signs.groupby(series).shift()
    terms = [last["rating"] * last["outcome"], last["outcome"], last["rating"]]
    weights, is_clear = _regressed(
        signs["rating"], terms, _places(table, series), np.zeros(len(table), np.int64)
    )
    together, alone, _ = np.abs(weights)
    return bool(is_clear and together > max(alone, 2 * _LEAST_WEIGHT))


def _codes(table: pd.DataFrame, role: str) -> Ints:
    return np.asarray(table[role].cat.codes, np.int64)


def _places(table: pd.DataFrame, series: Ints) -> Ints:
    """One number for everyone's n-th trial of a cue."""
    return combined(_codes(table, "cue"), table.groupby(series).cumcount().to_numpy())


def _regressed(
    answers: pd.Series, terms: list[pd.Series], places: Ints, within: Ints
) -> tuple[Floats, bool]:
    """Least-squares weights within groups, and whether the first clearly differs from 0.

    People often share one schedule, and are then no independent evidence. So its error is at least
    that of a jackknife which leaves out the same trials of everyone. NaN if it cannot be told.
    """
    given = answers.notna().to_numpy()
    folds = pd.factorize(places[given])[0] % _FOLDS
    values = pd.DataFrame(np.column_stack([*terms, answers])[given])
    groups = values.groupby(within[given])
    centred = (values - groups.transform("mean")).fillna(0).to_numpy()
    sums = np.array([(own := centred[folds == fold]).T @ own for fold in range(_FOLDS)])
    whole, telling = sums.sum(axis=0), sums[sums[:, 0, 0] > _TINY]
    # All the trials first, then without each fold in which the first term varies.
    sums = np.array([whole, *(whole - telling)])
    inverses = np.linalg.pinv(sums[:, :-1, :-1], rtol=_TINY, hermitian=True)
    spare = len(centred) - groups.ngroups - len(terms)
    is_identified = np.allclose((inverses @ sums[:, :-1, :-1])[:, 0, 0], 1)
    if len(telling) < _LEAST_FOLDS or spare < _LEAST_SPARE or not is_identified:
        return np.full(len(terms), np.nan), False
    weights, *without = (inverses @ sums[:, :-1, -1:])[:, :, 0]
    ordinary = (whole[-1, -1] - weights @ whole[:-1, -1]) / spare * inverses[0, 0, 0]
    jackknife = (len(without) - 1) * np.var(without, axis=0)[0]
    bound = stdtrit(min(spare, len(without) - 1), 1 - _FALSE_ALARMS / 2)
    return weights, bool(abs(weights[0]) > bound * np.sqrt(max(ordinary, jackknife)))


def as_outcomes_of_high_end(
    cells: Cells, outcomes: Floats, ratings: Floats, findings: Findings
) -> Floats:
    """Of two options one is good, so the chosen one's outcome also tells the other's."""
    rating = cells.role("rating")
    findings.problems += cells.problems(
        (ratings != 0) & (ratings != 1) & ~np.isnan(ratings),
        rating,
        lambda row: f"the choice {quoted(rating.text(row))} is not one of the scale's two ends.",
        Remedy("State the two options", "rating_scale"),
    )
    cue, made = cells.role("cue"), np.isin(ratings, (0, 1))
    pairs = np.unique(np.column_stack([cue.codes, ratings])[made], axis=0)
    if len(pairs) == len(np.unique(pairs[:, 0])) == len(np.unique(pairs[:, 1])) == 2:
        fault = "each cue always has the same choice. Is this the chosen option, and no cue?"
        findings.problems.append(cells.problem(int(made.argmax()), cue, fault, _NO_CUE))
    high = f" ({quoted(rating.text(int((ratings == 1).argmax())))})" * bool((ratings == 1).any())
    turned = np.where(ratings == 1, outcomes, np.where(ratings == 0, 1 - outcomes, np.nan))
    unknown = int((np.isnan(turned) & ~np.isnan(outcomes)).sum())
    findings.warn(
        f"A shock now means that the option at the scale's high end{high} was the one with the "
        f"outcome: {(turned > 0).sum():,} of {counted((~np.isnan(turned)).sum(), 'trial')}, where "
        f"the chosen one had it in {(outcomes > 0).sum():,}."
        + f" Left out {counted(unknown, 'outcome')} without a choice."
        * bool(unknown)
    )
    return turned


def with_ratings_as_probes(table: pd.DataFrame) -> pd.DataFrame:
    """Each rating on a row of its own after the outcome, numbered between that and the next."""
    rated, taught = table["rating"].notna(), table["outcome"].notna()
    gap = np.diff(np.unique(table["trial"].dropna())).min(initial=1)
    probes = table[rated].assign(outcome=np.nan, trial=table["trial"][rated] + gap / 2)
    parts = pd.concat([table[taught | ~rated].assign(rating=np.nan), probes])
    return parts.sort_index(kind="stable").reset_index(drop=True)
