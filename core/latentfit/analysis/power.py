"""How often a study finds an effect, from cohorts drawn out of a pool of simulated people."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, softmax, stdtr

from latentfit.analysis.group_selection import random_effects
from latentfit.data.arrays import Bools, Floats, Ints

ALPHA = 0.05
CONVINCING = 0.95
"""The protected exceedance that a model must pass."""
CERTAIN = 50.0
"""A lead in log evidence that leaves no doubt about a person's model."""
CELLS_PER_BATCH = 200_000
FEWEST_PER_BOOTSTRAP = 10
WANTED = 0.8
SEARCHED = np.unique(np.geomspace(6, 5000, 72).round().astype(int)).tolist()
"""The sizes among which the wanted power is sought, a tenth apart."""
ROUGH_COHORTS, FAR = 100, 0.17
"""So few cohorts settle that a power lies this far from the wanted one."""

Stream = Callable[[str], np.random.Generator]
"""Gives the same random numbers for the same purpose."""


class Power(NamedTuple):
    power: float
    lower: float
    upper: float
    power_if_exact: float
    false_positives: float
    false_wins: float | None
    """How often a model is named where everyone follows another, at worst."""


class Needed(NamedTuple):
    """People for the wanted power. None lies past the largest size that is searched."""

    estimate: int | None
    lower: int | None
    upper: int | None
    size_if_exact: int | None
    false_wins: float | None


class Question(ABC):
    bootstraps: ClassVar[int] = 100
    share_per_bootstrap: ClassVar[float] = 0.1
    """Of the cohorts. The noise that so few leave is taken out again."""

    @abstractmethod
    def found(self, size: int, cohorts: int, rng: np.random.Generator) -> Bools:
        """Whether each of so many fresh cohorts finds the effect."""

    @abstractmethod
    def resampled(self, rng: np.random.Generator) -> Self:
        """With a bootstrap sample of its pool."""

    @abstractmethod
    def exact(self) -> Self:
        """With every person measured perfectly."""

    @abstractmethod
    def without_effect(self) -> Self: ...

    def false_forms(self) -> Sequence[Self]:
        """With each rival of its model being the true one."""
        return ()


@dataclass(frozen=True, eq=False)
class _OfParameter(Question):
    true: Floats
    estimates: Floats
    effect: float

    def resampled(self, rng: np.random.Generator) -> Self:
        chosen = rng.integers(len(self.true), size=len(self.true))
        return replace(self, true=self.true[chosen], estimates=self.estimates[chosen])

    def exact(self) -> Self:
        return replace(self, estimates=self.true)

    def without_effect(self) -> Self:
        return replace(self, effect=0.0)

    @property
    def _z(self) -> Floats:
        """Of SD 1 even where true values tie, so that the effect is the stated one."""
        scores = normal_scores(self.true)
        return np.asarray((scores - scores.mean()) / (scores.std() or 1))

    def _counts(self, t: Floats, df: Floats | int) -> Bools:
        """An effect of 0 has no right direction, so either counts."""
        significant: Bools = 2 * stdtr(df, -np.abs(t)) < ALPHA
        return significant & (np.sign(t) * self.effect >= 0)


class Correlation(_OfParameter):
    """A score correlates with the parameter's normal score at `effect`."""

    def found(self, size: int, cohorts: int, rng: np.random.Generator) -> Bools:
        people = rng.integers(len(self.true), size=(cohorts, size))
        noise = rng.standard_normal(people.shape)
        score = self.effect * self._z[people] + np.sqrt(1 - self.effect**2) * noise
        r = pearson(normal_scores(self.estimates, people), score)
        with np.errstate(divide="ignore"):
            return self._counts(r * np.sqrt((size - 2) / (1 - r**2)), size - 2)


class Difference(_OfParameter):
    """The second half of a cohort lies `effect` SDs of the normal score above the first."""

    def found(self, size: int, cohorts: int, rng: np.random.Generator) -> Bools:
        pool, first = len(self.true), size // 2
        people = np.hstack([
            rng.integers(pool, size=(cohorts, first)),
            rng.choice(pool, size=(cohorts, size - first), p=softmax(self.effect * self._z)),
        ])  # fmt: skip
        low, high = np.hsplit(normal_scores(self.estimates, people), [first])
        # Welch's test. SciPy's warns wherever a group's estimates all lie on one bound.
        a, b = (group.var(axis=1, ddof=1) / group.shape[1] for group in (low, high))
        with np.errstate(divide="ignore", invalid="ignore"):
            t = (high.mean(axis=1) - low.mean(axis=1)) / np.sqrt(a + b)
            df = (a + b) ** 2 / (a**2 / (first - 1) + b**2 / (size - first - 1))
        return self._counts(t, df)


@dataclass(frozen=True, eq=False)
class Leadership(Question):
    """People follow the models in these shares, and the group's verdict is to name `leader`."""

    evidence: list[Floats]
    """For each model's pool, the log evidence as `[person, fitted model]`."""
    shares: Floats
    leader: int

    bootstraps = 50
    share_per_bootstrap = 0.05

    def found(self, size: int, cohorts: int, rng: np.random.Generator) -> Bools:
        counts = np.array([len(pool) for pool in self.evidence])
        everyone, weights = np.vstack(self.evidence), np.repeat(self.shares / counts, counts)
        people = np.sort(rng.choice(len(everyone), size=(cohorts, size), p=weights))
        # Perfectly measured cohorts mostly repeat one another.
        distinct, which = np.unique(people, axis=0, return_inverse=True)
        verdicts = [random_effects(everyone[own]).protected_exceedance for own in distinct]
        return np.asarray(np.array(verdicts)[which, self.leader] > CONVINCING)

    def resampled(self, rng: np.random.Generator) -> Self:
        return replace(self, evidence=[rng.choice(pool, len(pool)) for pool in self.evidence])

    def exact(self) -> Self:
        return replace(self, evidence=list(CERTAIN * np.eye(len(self.shares))[:, None]))

    def without_effect(self) -> Self:
        return replace(self, shares=np.full(len(self.shares), 1 / len(self.shares)))

    def false_forms(self) -> Sequence[Self]:
        alone = np.delete(np.eye(len(self.shares)), self.leader, axis=0)
        return [replace(self, shares=shares) for shares in alone]


def power_of(
    question: Question,
    size: int,
    cohorts: int,
    stream: Stream,
    checkpoint: Callable[[], None] = lambda: None,
) -> Power:
    share = partial(_share, checkpoint, size)
    power = share(question, cohorts, stream("cohorts"))
    rng, few = stream("pools"), round(cohorts * question.share_per_bootstrap)
    few = max(FEWEST_PER_BOOTSTRAP, few)
    others = [share(question.resampled(rng), few, rng) for _ in range(question.bootstraps)]
    false_wins = (share(each, cohorts, stream("false")) for each in question.false_forms())
    return Power(
        power,
        *_interval(power, cohorts, np.array(others), few),
        power_if_exact=share(question.exact(), cohorts, stream("cohorts")),
        false_positives=share(question.without_effect(), cohorts, stream("no effect")),
        false_wins=max(false_wins, default=None),
    )


def size_needed(
    question: Question, cohorts: int, stream: Stream, checkpoint: Callable[[], None] = lambda: None
) -> Needed:
    """By bisection, with fresh cohorts at each size. The limits are those of the power there."""
    exact = question.exact()

    @cache
    def power(asked: Question, size: int, count: int) -> float:
        return _share(checkpoint, size, asked, count, stream(f"{count} cohorts of {size}"))

    def search(asked: Question, wanted: float) -> int | None:
        def reaches(size: int) -> bool:
            rough = power(asked, size, ROUGH_COHORTS)
            return (rough if abs(rough - wanted) > FAR else power(asked, size, cohorts)) >= wanted

        at = bisect_left(SEARCHED, True, key=reaches)
        if at in (0, len(SEARCHED)):
            return None if at else SEARCHED[0]
        near = SEARCHED[at - 1 : at + 1]
        powers = [power(asked, size, cohorts) for size in near]
        return int(np.ceil(np.interp(wanted, powers, near))) if powers[0] < powers[1] else near[1]

    if (size := search(question, WANTED)) is None:
        return Needed(None, None, None, search(exact, WANTED), None)
    there = power_of(question, size, cohorts, stream, checkpoint)
    middle, *limits = ndtri(np.clip([there.power, there.upper, there.lower], 0.001, 0.999))
    lower, upper = (search(question, ndtr(ndtri(WANTED) + middle - limit)) for limit in limits)
    return Needed(
        size, min(size, lower or size), upper and max(size, upper), search(exact, WANTED),
        there.false_wins,
    )  # fmt: skip


def _share(
    checkpoint: Callable[[], None], size: int, asked: Question, count: int, rng: np.random.Generator
) -> float:
    found, batch = 0, min(500, max(1, CELLS_PER_BATCH // size))
    for start in range(0, count, batch):
        checkpoint()
        found += int(asked.found(size, min(batch, count - start), rng).sum())
    return found / count


def _interval(power: float, cohorts: int, bootstrapped: Floats, each: int) -> tuple[float, float]:
    """Wilson's, for as many independent cohorts as would vary like these and their pool."""
    binomial = np.mean(bootstrapped * (1 - bootstrapped)) / (each - 1)
    of_pool = max(0.0, bootstrapped.var(ddof=1) - binomial)
    mean = bootstrapped.mean()
    effective = 1 / (1 / cohorts + (of_pool and of_pool / (mean * (1 - mean))))
    return wilson_interval(power, effective)


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's (1927) score interval. SciPy's takes only whole counts."""
    pull = ndtri(ALPHA / 2) ** 2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return float(np.clip(centre - half, 0, share)), float(np.clip(centre + half, share, 1))


def normal_scores(values: Floats, cohorts: Ints | None = None) -> Floats:
    """Of the values' ranks, or of those within each row of `values[cohorts]`.

    Ties share their mean rank. Cohorts repeat a pool's values, so counting beats sorting.
    """
    if cohorts is None:
        return np.asarray(normal_scores(values, np.arange(len(values))[None])[0])
    (rows, size), (levels, codes) = cohorts.shape, np.unique(values, return_inverse=True)
    cells = codes[cohorts] + len(levels) * np.arange(rows)[:, None]
    counts = np.bincount(cells.ravel(), minlength=rows * len(levels)).reshape(rows, -1)
    half_ranks = 2 * counts.cumsum(axis=1) - counts - 1
    return np.asarray(ndtri(np.arange(1, 2 * size) / (2 * size))[half_ranks.ravel()[cells]])


def pearson(x: Floats, y: Floats) -> Floats:
    """Along the last axis. It is 0 where either does not vary."""
    varies = (np.ptp(x, axis=-1) > 0) & (np.ptp(y, axis=-1) > 0)
    x, y = x - x.mean(axis=-1, keepdims=True), y - y.mean(axis=-1, keepdims=True)
    scale = np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
    return np.asarray(np.clip(np.vecdot(x, y) / np.where(varies, scale, np.inf), -1, 1))
