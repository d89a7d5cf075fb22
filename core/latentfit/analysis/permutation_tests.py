"""Correlations and group differences across participants, one session at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import scipy

from latentfit.data.arrays import Floats

FEWEST_PEOPLE = 4
FEWEST_PER_GROUP = 2
CONFIDENCE = 0.95
PERFECT = 1e-12
VALUES_PER_BATCH = 1_000_000


def correlations(
    points: pd.DataFrame, permutations: int, seed: int
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    rows, notes = [], []
    for session, people in _sessions(points):
        x, y = (people[name].to_numpy(np.float64) for name in ("covariate_value", "result_value"))
        obstacle = _obstacle(y) or ("the covariate does not vary" if is_constant(x) else None)
        if obstacle:
            notes.append(f"No correlation{_within(session)}: {obstacle}.")
        for method in ("pearson", "spearman"):
            found = {} if obstacle else _correlation(method, x, y, permutations, seed)
            rows.append({"session": session, "method": method, "n": len(y), **found})
    columns = ["session", "method", "n", "r", "ci_low", "ci_high", "p_value"]
    return {"correlations": _with_holm(pd.DataFrame(rows, columns=columns))}, notes


def group_differences(
    points: pd.DataFrame, permutations: int, seed: int
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    rows, notes = [], []
    for session, people in _sessions(points):
        members = pd.get_dummies(people["covariate_value"]).to_numpy(np.float64)
        y = people["result_value"].to_numpy(np.float64)
        obstacle = _obstacle(y)
        if (members.sum(axis=0) >= FEWEST_PER_GROUP).sum() < 2:
            obstacle = f"it needs two groups of at least {FEWEST_PER_GROUP} people"
        if obstacle:
            notes.append(f"No comparison of groups{_within(session)}: {obstacle}.")
        for method, values in (("means", y), ("ranks", scipy.stats.rankdata(y))):
            found = {} if obstacle else _group_difference(members, values, permutations, seed)
            counts = {"n": len(y), "groups": members.shape[1]}
            rows.append({"session": session, "method": method, **counts, **found})
    columns = ["session", "method", "n", "groups", "eta_squared", "p_value"]
    groups = points.rename(columns={"covariate_value": "group"}).groupby(["session", "group"])
    means = groups["result_value"].agg(n="size", mean="mean", sd="std", sem="sem").reset_index()
    tests = _with_holm(pd.DataFrame(rows, columns=columns))
    return {"group_means": means, "group_tests": tests}, notes


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's step-down correction, over the tests that could be made."""
    rising = p_values.dropna().sort_values()
    corrected = (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)
    return corrected.reindex(p_values.index)


def is_constant(values: Floats) -> bool:
    """Whether the values differ by no more than rounding."""
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def _sessions(points: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((str(session), people) for session, people in points.groupby("session"))


def _within(session: str) -> str:
    return f" in session {session!r}" if session else ""


def _obstacle(results: Floats) -> str | None:
    if len(results) < FEWEST_PEOPLE:
        return f"it needs {FEWEST_PEOPLE} participants and has {len(results)}"
    return "the result does not vary" if is_constant(results) else None


def _with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.assign(p_holm=tests.groupby("method")["p_value"].transform(holm))


def _correlation(
    method: str, x: Floats, y: Floats, permutations: int, seed: int
) -> dict[str, float]:
    if method == "spearman":
        x, y = scipy.stats.rankdata(x), scipy.stats.rankdata(y)
    x, y = _unit(x), _unit(y)
    r = float(np.clip(x @ y, -1, 1))
    # Fisher's z is infinite at a perfect r, so the interval then starts half a step short of it:
    # a step is what swapping the two closest values would cost.
    centre = r
    if 1 - abs(r) < PERFECT:
        centre = r * (1 - max(PERFECT, np.diff(np.unique(x)).min() ** 2 / 2))
    # Bonett and Wright's variance is the larger one for ranks.
    variance = (1 + centre**2 / 2 if method == "spearman" else 1) / (len(x) - 3)
    margin = np.tanh(scipy.stats.norm.ppf((1 + CONFIDENCE) / 2) * np.sqrt(variance))
    return {
        "r": r,
        "ci_low": min(r, (centre - margin) / (1 - centre * margin)),
        "ci_high": max(r, (centre + margin) / (1 + centre * margin)),
        "p_value": _p_value(lambda shuffled: np.abs(shuffled @ x), y, permutations, seed),
    }


def _group_difference(members: Floats, y: Floats, permutations: int, seed: int) -> dict[str, float]:
    def explained(shuffled: Floats) -> Floats:
        share: Floats = ((shuffled @ members) ** 2 / members.sum(axis=0)).sum(axis=-1)
        return share

    y = _unit(y)
    return {
        "eta_squared": float(explained(y)),
        "p_value": _p_value(explained, y, permutations, seed),
    }


def _unit(values: Floats) -> Floats:
    centred: Floats = values - values.mean()
    return centred / float(np.linalg.norm(centred))


def _p_value(
    statistic: Callable[[Floats], Floats], y: Floats, permutations: int, seed: int
) -> float:
    """How often a shuffle of y gives a statistic, in 0..1, at least as large."""
    test = scipy.stats.permutation_test(
        (y,),
        # scipy's allowance for rounding is relative, so it would miss ties near 0.
        lambda shuffled, axis: 1 + statistic(shuffled),
        permutation_type="pairings",
        vectorized=True,
        n_resamples=permutations,
        batch=max(1, VALUES_PER_BATCH // len(y)),
        alternative="greater",
        rng=np.random.default_rng(seed),
    )
    return float(test.pvalue)
