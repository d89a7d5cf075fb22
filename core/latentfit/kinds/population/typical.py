"""Effects in a parameter's own units: the typical person's values, and their differences."""

from collections.abc import Callable, Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentfit.data.arrays import Floats
from latentfit.data.design import Design, Label, Score
from latentfit.kinds.population.cohort import cell_name

OUTER = 0.05
MOST_LEVELS_PAIRED = 4
"""A label with more is set against its reference alone."""
CURVE_POINTS = 21
SCORE_LEVELS = {"1 SD below its mean": -1.0, "1 SD above its mean": 1.0}
FIGURES = ["mean", "sd", "median", "lower", "upper"]
VALUE_COLUMNS = ["cell", "score", "score_value", *FIGURES, "near_bound"]
DIFFERENCE_COLUMNS = [
    "factor", "level", "against", "by", "by_level", "by_against", "at", *FIGURES, "p_positive",
    "term",
]  # fmt: skip
CURVE_COLUMNS = ["cell", "score", "score_value", *FIGURES]


class Pair(NamedTuple):
    name: str
    level: str
    against: str


def figures(draws: Floats) -> list[float]:
    return [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.5, 0.025, 0.975]).tolist()]


class Typical:
    """The person whose deviations are 0, under each draw of the coefficients."""

    def __init__(
        self, design: Design, coefficients: Floats, to_value: Callable[[Floats], Floats]
    ) -> None:
        self._design, self._coefficients, self._to_value = design, coefficients, to_value

    def values(self) -> Iterator[list[Any]]:
        """Rows of VALUE_COLUMNS. A score that is not named is at its mean."""
        places: list[tuple[dict[str, str], Score | None, float]] = []
        for cell in self._cells():
            places.append((cell, None, np.nan))
            for score, step in product(self._design.scores, SCORE_LEVELS.values()):
                places.append((cell, score, score.mean + step * score.sd))
        rows = self._rows([{**cell, **({s.name: at} if s else {})} for cell, s, at in places])
        for (cell, named, at), row in zip(places, rows, strict=True):
            unit = ndtr(row @ self._coefficients)
            outer = not OUTER <= np.median(unit) <= 1 - OUTER
            name = named.name if named else ""
            yield [cell_name(cell), name, at, *figures(self._to_value(unit)), outer]

    def curves(self, table: pd.DataFrame) -> Iterator[list[Any]]:
        """Rows of CURVE_COLUMNS, over the scores that people have."""
        for score, cell in product(self._design.scores, self._cells()):
            grid = np.linspace(table[score.name].min(), table[score.name].max(), CURVE_POINTS)
            rows = self._rows([{**cell, score.name: at} for at in grid])
            for at, values in zip(grid, self._own_units(rows), strict=True):
                yield [cell_name(cell), score.name, at, *figures(values)]

    def differences(self) -> Iterator[list[Any]]:
        """Rows of DIFFERENCE_COLUMNS. `term` names the coefficient that is the same contrast."""
        variables = self._design.variables
        crossed = [both for both in combinations(variables, 2) if Label in map(type, both)]
        contrasts = [
            (pairs, rest)
            for varied in (*((each,) for each in variables), *(both[::-1] for both in crossed))
            for rest in self._cells(*varied)
            for pairs in product(*map(_pairs, varied))
        ]
        corners = [
            {
                **rest,
                **{
                    pair.name: self._at(pair.name, x) for pair, x in zip(pairs, levels, strict=True)
                },
            }
            for pairs, rest in contrasts
            for levels in product(*(pair[1:] for pair in pairs))
        ]
        rows = iter(self._rows(corners))
        for pairs, rest in contrasts:
            signs = np.array([1, -1] if len(pairs) == 1 else [1, -1, -1, 1])
            own = np.array([next(rows) for _ in signs])
            involved = np.flatnonzero(abs(signs @ own) > 1e-9)
            # Without an interaction in the formula, the curve of the scale alone would make one.
            if not len(involved):
                continue
            same = len(involved) == 1 and (signs @ own)[involved[0]] > 0
            draws = signs @ self._own_units(own)
            yield [
                *pairs[0], *(pairs[1] if len(pairs) > 1 else [""] * 3), cell_name(rest),
                *figures(draws), (draws > 0).mean(),
                self._design.terms[involved[0]] if same else "",
            ]  # fmt: skip

    def _cells(self, *varied: Label | Score) -> list[dict[str, str]]:
        labels = [label for label in self._design.labels if label not in varied]
        names, levels = [label.name for label in labels], (label.levels for label in labels)
        return [dict(zip(names, cell, strict=True)) for cell in product(*levels)]

    def _at(self, name: str, level: str) -> str | float:
        scores = (score for score in self._design.scores if score.name == name)
        return next((score.mean + SCORE_LEVELS[level] * score.sd for score in scores), level)

    def _rows(self, places: list[dict[str, Any]]) -> Floats:
        if not places:
            return np.empty((0, len(self._design.terms)))
        means = {score.name: score.mean for score in self._design.scores}
        return self._design.at(pd.DataFrame([means | p for p in places], range(len(places))))

    def _own_units(self, rows: Floats) -> Floats:
        return self._to_value(ndtr(rows @ self._coefficients))


def _pairs(variable: Label | Score) -> list[Pair]:
    levels = variable.levels if isinstance(variable, Label) else tuple(SCORE_LEVELS)
    pairs = [Pair(variable.name, later, earlier) for earlier, later in combinations(levels, 2)]
    return pairs if len(levels) <= MOST_LEVELS_PAIRED else pairs[: len(levels) - 1]
