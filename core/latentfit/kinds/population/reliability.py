"""Test-retest reliability: the correlation between two sessions of one person, on the same cue.

With one series a session, that is the people's share of the population's variance. With several
cues it is not, since the population takes a person's cues and sessions as all alike.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import chdtri, ndtr, ndtri, softmax

from latentfit.data.arrays import Floats
from latentfit.inference.design_matrix import RELIABILITY
from latentfit.inference.request import random_stream
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws

PROPOSED = (256, 1024)
WIDER, TAILS = 2, 3
"""Of the proposal: with few people, the lower limit lies in a long and thin tail."""
_CHUNK = 2_000_000


def reliability(
    cohort: Cohort,
    draws: Draws,
    people: Mapping[str, Floats],
    effects: pd.DataFrame,
    posterior: pd.DataFrame,
) -> pd.DataFrame:
    rows = []
    found = effects.loc[effects["term"] == RELIABILITY, ["parameter", "mean", "lower", "upper"]]
    each_parameter = cue_by_cue(cohort, draws, people) if cohort.retests_cues else found.to_numpy()
    for name, *figures in each_parameter:
        wide = by_session(posterior[posterior["parameter"] == name], "separate_fit").dropna()
        each = pd.Series([agreement(own.to_numpy()) for _, own in wide.groupby("cue")], dtype=float)
        rows.append((name, *figures, each.mean(), wide.index.unique("participant").size))
    columns = ["parameter", "mean", "lower", "upper", "plain_icc", "plain_icc_people"]
    return pd.DataFrame(rows, columns=columns)


def by_session(series: pd.DataFrame, values: str) -> pd.DataFrame:
    """A row for each person and cue. A session's only cue is the same cue, whatever its name."""
    if not series.duplicated(["participant", "session"]).any():
        series = series.assign(cue="")
    return series.pivot(index=["participant", "cue"], columns="session", values=values)


def agreement(values: Floats) -> float:
    """McGraw and Wong's ICC(A,1), of a row for each person and a column for each occasion."""
    people, occasions = values.shape
    if people < 3 or np.ptp(values) == 0:
        return np.nan
    rows, columns = values.mean(axis=1, keepdims=True), values.mean(axis=0)
    between, drift = occasions * rows.var(ddof=1), people * columns.var(ddof=1)
    error = ((values - rows - columns + values.mean()) ** 2).sum() / (people - 1) / (occasions - 1)
    total = between + (occasions - 1) * error + occasions * (drift - error) / people
    return float((between - error) / total)


def cue_by_cue(cohort: Cohort, draws: Draws, people: Mapping[str, Floats]) -> Iterator[list[Any]]:
    """From the series' normal sites, with the other parameters integrated out of each person's."""
    hierarchy = cohort.hierarchy
    centres = np.einsum("psk,pk->sp", hierarchy.matrix, draws.coefficients.mean(axis=(2, 3)))
    stable, passing = (draws.sds**2).mean(axis=(2, 3))
    width = hierarchy.counts.max()
    for p, name in enumerate(cohort.designs):
        precision, shift = np.zeros((len(hierarchy.counts), width, width)), np.zeros(len(centres))
        for person, count in enumerate(hierarchy.counts):
            rows = np.flatnonzero(hierarchy.person == person)
            own = np.tile(np.arange(len(stable)) == p, count)
            # The others keep what a person's series share, or it would count as noise.
            shared = np.kron(np.ones((count, count)), np.diag(stable))
            prior = np.linalg.inv(shared + np.diag(np.tile(passing, count))) * np.outer(~own, ~own)
            joint = scipy.linalg.block_diag(*people["precision"][rows]) + prior
            pull = people["shift"][rows].ravel() + prior @ centres[rows].ravel()
            link = joint[~own][:, own]
            gain = np.linalg.solve(joint[~own][:, ~own], link).T
            precision[person, :count, :count] = joint[own][:, own] - gain @ link
            shift[rows] = pull[own] - gain @ pull[~own]
        model = _Components(cohort, p, precision, shift)
        yield [name, *model.reliability(random_stream("reliability", name))]


class _Components:
    """A stable and a passing variance, of each of which a person's cues share a part.

    The two SDs have the population's priors, and the two shares are uniform. A point holds all
    four as standard normals.
    """

    def __init__(self, cohort: Cohort, parameter: int, precision: Floats, shift: Floats) -> None:
        hierarchy, table = cohort.hierarchy, cohort.table
        place = hierarchy.person, table.groupby("participant", sort=False).cumcount().to_numpy()

        def by_person(values: Any) -> Floats:
            """Those with fewer series are filled up with sites that say nothing."""
            filled = np.zeros((len(hierarchy.counts), hierarchy.counts.max(), *values.shape[1:]))
            filled[place] = values
            return filled

        def same(column: str) -> Floats:
            codes = by_person(pd.factorize(table[column])[0])
            return np.asarray(codes[..., None] == codes[:, None], dtype=float)

        used, session = hierarchy.used[parameter], same("session")
        everything, itself = np.ones_like(session), np.zeros_like(session) + np.eye(len(session[0]))
        recurs = table.duplicated(["participant", "cue"]).any()
        self._parts = np.array([everything, same("cue") if recurs else everything, session, itself])
        self._precision = precision
        matrix = by_person(hierarchy.matrix[parameter][:, used])
        self._shift, self._matrix = by_person(shift)[..., None], matrix
        self._prior = np.diag(hierarchy.prior_precision[parameter][used])
        self._scale = hierarchy.spread_prior

    def _variances(self, points: Floats) -> Floats:
        """`[point, part]`"""
        whole = (self._scale * ndtri(ndtr(-np.minimum(points[:, :2], 8)) / 2)) ** 2
        shared = whole * ndtr(points[:, 2:])
        return np.stack([shared, whole - shared], axis=2).reshape(len(points), 4)

    def _log_posterior(self, points: Floats) -> Floats:
        """The deviations and the coefficients are integrated out."""
        covariance = np.tensordot(self._variances(points), self._parts, 1)
        system = self._parts[-1] + self._precision @ covariance
        sides = np.concatenate([self._shift, self._precision @ self._matrix], axis=2)
        solved = np.linalg.solve(system, sides)
        fit = (self._shift * (covariance @ solved[..., :1])).sum(axis=(1, 2, 3))
        fit -= np.linalg.slogdet(system)[1].sum(axis=1)
        pooled = np.einsum("isk,nisl->nkl", self._matrix, solved, optimize=True)
        pull, precision = pooled[..., :1], pooled[..., 1:] + self._prior
        fit += (pull * np.linalg.solve(precision, pull)).sum(axis=(1, 2))
        return np.asarray((fit - np.linalg.slogdet(precision)[1] - (points**2).sum(axis=1)) / 2)

    def reliability(self, rng: np.random.Generator) -> list[float]:
        """Its mean and 95% interval, by importance sampling on Sobol points around the mode."""
        mode = scipy.optimize.minimize(
            lambda x: -self._log_posterior(x[None])[0], np.zeros(4), tol=1e-2
        )
        centre, spread = mode.x, mode.hess_inv
        for count in PROPOSED:
            proposal = scipy.stats.multivariate_t(
                centre, WIDER * spread + 1e-4 * np.eye(4), df=TAILS
            )
            even = scipy.stats.qmc.Sobol(5, rng=rng).random(count).clip(1e-9)
            radii = np.sqrt(TAILS / chdtri(TAILS, even[:, 4:]))
            points = centre + radii * ndtri(even[:, :4]) @ np.linalg.cholesky(proposal.shape).T
            chunks = np.array_split(points, min(count, 1 + count * self._parts[0].size // _CHUNK))
            logs = np.concatenate([self._log_posterior(chunk) for chunk in chunks])
            weights = softmax(logs - proposal.logpdf(points))
            centre, spread = weights @ points, np.cov(points.T, aweights=weights, ddof=0)
        variances = self._variances(points)
        shares = variances[:, :2].sum(axis=1) / (variances.sum(axis=1) + 1e-300)
        ends = np.quantile(shares, [0.025, 0.975], weights=weights, method="inverted_cdf")
        return [float(weights @ shares), *ends.tolist()]
