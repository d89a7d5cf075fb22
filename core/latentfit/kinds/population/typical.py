"""Effects in a quantity's own units: the typical person's values, and their differences."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentfit.analysis.hypotheses import LEARNING_RATES, Quantity
from latentfit.data.arrays import Floats
from latentfit.inference.design_matrix import Label, ScaledScore
from latentfit.jobs.regression import CURVE_POINTS, DRAW_SUMMARY, cell_name, summary_of
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws
from latentfit.kinds.population.new_people import weighed_places
from latentfit.kinds.population.rates import Rates

OUTER = 0.05
MOST_LEVELS_PAIRED = 4
"""A label with more is set against its reference alone."""
SCORE_LEVELS = {"1 SD below its mean": -1.0, "1 SD above its mean": 1.0}
VALUE_COLUMNS = ["cell", "score", "score_value", *DRAW_SUMMARY, "near_bound"]
DIFFERENCE_COLUMNS = [
    "factor", "level", "against", "by", "by_level", "by_against", "at", *DRAW_SUMMARY, "p_positive",
    "term",
]  # fmt: skip
CURVE_COLUMNS = ["cell", "score", "score_value", *DRAW_SUMMARY]


class Pair(NamedTuple):
    name: str
    level: str
    against: str


class Typical:
    """A quantity in the person whose deviations are 0, under each draw of the coefficients."""

    def __init__(self, quantity: Quantity, cohort: Cohort, draws: Draws, rates: Rates) -> None:
        self.quantity, self._cohort, self._rates = quantity, cohort, rates
        target = cohort.targets[0]
        self.words = quantity.words(target.model_name, target.response_name)
        focus, designs = cohort.focus(quantity), list(cohort.designs.items())
        self._designs = dict(designs[p] for p in focus)
        flat = draws.coefficients.reshape(*draws.coefficients.shape[:2], -1)
        is_costly = rates.runs_the_model and not LEARNING_RATES.keys().isdisjoint(quantity.names)
        self.places = weighed_places(draws) if is_costly else np.arange(flat.shape[2])
        """The draws that it uses."""
        self._curve_points = CURVE_POINTS // 3 if is_costly else CURVE_POINTS
        self._coefficients = [flat[p, : len(designs[p][1].terms)][:, self.places] for p in focus]
        self.variables = list(dict.fromkeys(v for d in self._designs.values() for v in d.variables))
        self._scores = [
            variable for variable in self.variables if isinstance(variable, ScaledScore)
        ]

    def values(self) -> Iterator[list[Any]]:
        """Rows of VALUE_COLUMNS. A score that is not named is at its mean."""
        places: list[tuple[dict[str, str], str, float]] = []
        for cell in self.cells():
            places.append((cell, "", np.nan))
            for score, step in product(self._scores, SCORE_LEVELS.values()):
                places.append((cell, score.name, score.mean + step * score.sd))
        rows = self._rows([{**cell, **({name: at} if name else {})} for cell, name, at in places])
        for (cell, name, at), row in zip(places, rows, strict=True):
            outer = (abs(np.median(ndtr(self._z(row)), axis=1) - 0.5) > 0.5 - OUTER).any()
            yield [cell_name(cell), name, at, *summary_of(self._value(row)), outer]

    def counts(self) -> Counter[str]:
        """The series in each cell."""
        return Counter(self._cohort.cells(*self._designs))

    def curves(self) -> Iterator[list[Any]]:
        """Rows of CURVE_COLUMNS, over the scores that people have."""
        for score, cell in product(self._scores, self.cells()):
            had = self._cohort.table[score.name]
            grid = np.linspace(had.min(), had.max(), self._curve_points)
            each = self.at([{**cell, score.name: at} for at in grid])
            for at, values in zip(grid, each, strict=True):
                yield [cell_name(cell), score.name, at, *summary_of(values)]

    def differences(self) -> Iterator[list[Any]]:
        """Rows of DIFFERENCE_COLUMNS. `term` names the coefficient that is the same contrast."""
        crossed = [both for both in combinations(self.variables, 2) if Label in map(type, both)]
        contrasts = [
            (pairs, rest)
            for varied in (*((v,) for v in self.variables), *(both[::-1] for both in crossed))
            for rest in self.cells(*varied)
            for pairs in product(*map(_pairs, varied))
        ]
        corners = [
            rest | {pair.name: x for pair, x in zip(pairs, levels, strict=True)}
            for pairs, rest in contrasts
            for levels in product(*(pair[1:] for pair in pairs))
        ]
        rows = iter(self._rows(corners))
        terms = [term for design in self._designs.values() for term in design.terms]
        for pairs, rest in contrasts:
            signs = np.array([1, -1] if len(pairs) == 1 else [1, -1, -1, 1])
            own = np.array([next(rows) for _ in signs])
            involved = np.flatnonzero(abs(signs @ own) > 1e-9)
            # Without an interaction in the formula, the curve of the scale alone would make one.
            if not len(involved):
                continue
            same = len(involved) == 1 and (signs @ own)[involved[0]] > 0
            draws = signs @ np.array([self._value(row) for row in own])
            yield [
                *pairs[0], *(pairs[1] if len(pairs) > 1 else [""] * 3), cell_name(rest),
                *summary_of(draws), (draws > 0).mean(), terms[involved[0]] if same else "",
            ]  # fmt: skip

    def cells(self, *varied: Label | ScaledScore) -> list[dict[str, str]]:
        """Of the labels but those."""
        labels = [v for v in self.variables if isinstance(v, Label) and v not in varied]
        names, levels = [label.name for label in labels], (label.levels for label in labels)
        return [dict(zip(names, cell, strict=True)) for cell in product(*levels)]

    def at(self, places: Sequence[Mapping[str, Any]]) -> Iterator[Floats]:
        """A score may be given as a number or as one of SCORE_LEVELS, and else is at its mean."""
        return map(self._value, self._rows(places))

    def _rows(self, places: Sequence[Mapping[str, Any]]) -> Floats:
        """The parameters' rows of their designs, side by side."""
        table = pd.DataFrame(places, range(len(places)))
        for score in self._scores:
            table[score.name] = [
                x if isinstance(x, float) else score.mean + SCORE_LEVELS.get(x, 0) * score.sd
                for x in (place.get(score.name, "") for place in places)
            ]
        made = {d: d.at(table) for d in set(self._designs.values())} if places else {}
        return np.hstack(
            [np.empty((len(places), 0)), *(made[d] for d in self._designs.values() if made)]
        )

    def _z(self, row: Floats) -> Floats:
        parts = np.split(row, np.cumsum([len(each) for each in self._coefficients], dtype=int))
        z = [part @ each for part, each in zip(parts, self._coefficients, strict=False)]
        return np.reshape(z, (-1, len(self.places)))

    def _value(self, row: Floats) -> Floats:
        target, z = self._cohort.targets[0], self._z(row)

        def of(name: str) -> Floats:
            name = target.tie.get(name, name)
            if name in self._designs:
                own = z[list(self._designs).index(name)]
                return target.prior.by_name[name].to_value(ndtr(own))
            return np.asarray(
                self._rates(z[: len(self._cohort.learned)])[[*LEARNING_RATES].index(name)]
            )

        return np.asarray(np.array(self.quantity.signs) @ [*map(of, self.quantity.names)])


def _pairs(variable: Label | ScaledScore) -> list[Pair]:
    levels = variable.levels if isinstance(variable, Label) else tuple(SCORE_LEVELS)
    pairs = [Pair(variable.name, later, earlier) for earlier, later in combinations(levels, 2)]
    return pairs if len(levels) <= MOST_LEVELS_PAIRED else pairs[: len(levels) - 1]
