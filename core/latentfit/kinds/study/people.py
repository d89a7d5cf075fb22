"""Marks the people whose ratings cannot tell of learning. Nobody is excluded for it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from latentfit.data.series import Answers

ONE_RATING, ENDS_ONLY, BACKWARDS, NO_LEARNING = (
    "gave nearly always the same rating",
    "used only the ends of the scale",
    "seemed to use the scale backwards",
    "fitted no learning model better than a constant",
)
NEARLY_ALWAYS = 0.95
RECENT_RATE = 0.2
BACKWARDS_CORRELATION = -0.3


def marks(
    table: pd.DataFrame, answers: Answers, evidence: pd.DataFrame, baselines: list[str]
) -> pd.DataFrame:
    """A row for each person and mark. `evidence` has a row per person and a column per model."""
    rated = table.assign(recent=_recent_outcomes(table)).dropna(subset="rating")
    rows = [
        (str(person), mark)
        for person, own in rated.groupby("participant", observed=True, sort=False)
        for mark in _of_ratings(own, answers)
    ]
    unexplained = evidence.drop(columns=baselines).max(axis=1) <= evidence[baselines].max(axis=1)
    rows += [(person, NO_LEARNING) for person in evidence.index[unexplained]]
    return pd.DataFrame(rows, columns=["participant", "mark"], dtype="str")


def _of_ratings(own: pd.DataFrame, answers: Answers) -> Iterator[str]:
    ratings = own["rating"]
    # Most amplitudes of a weak responder are 0, and the others still tell of learning.
    if ratings.value_counts(normalize=True).max() >= (
        1 if answers == "amplitude" else NEARLY_ALWAYS
    ):
        yield ONE_RATING
        return
    if answers == "graded" and ratings.isin([0, 1]).mean() >= NEARLY_ALWAYS:
        yield ENDS_ONLY
    varies = answers != "amplitude" and own["recent"].nunique() > 1
    with np.errstate(all="ignore"):
        if varies and ratings.corr(own["recent"]) < BACKWARDS_CORRELATION:
            yield BACKWARDS


def _recent_outcomes(table: pd.DataFrame) -> pd.Series:
    """The running mean of each cue's earlier outcomes, which any learner's ratings go with."""
    series = table.groupby(["participant", "session", "cue"], observed=True).ngroup()
    running = table["outcome"].groupby(series).ewm(alpha=RECENT_RATE, ignore_na=True).mean()
    return running.droplevel(0).reindex(table.index).groupby(series).shift()
