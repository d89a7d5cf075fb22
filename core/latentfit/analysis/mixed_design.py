"""The fixed effects of a full factorial model, and contrasts of their coefficients.

A contrast weighs the model's predictions on a grid of every variable's levels, which lets one
variable be tested while the others are averaged over. A number's levels are its mean, and 1 more.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from latentfit.data.arrays import Floats
from latentfit.inference.formula import stand_in


@dataclass(frozen=True, eq=False)
class Predictor:
    name: str
    values: Any
    """Per row: the centred number, or the level's position."""
    levels: list[str]
    """Empty for a number. The first is the base level."""

    @property
    def labels(self) -> list[str]:
        """Of its effects."""
        return [f"{self.name}[{level}]" for level in self.levels[1:]] or [self.name]

    @property
    def at_each_level(self) -> Floats:
        return np.eye(len(self.levels) or 2)

    @property
    def at_base(self) -> Floats:
        return self.at_each_level[:1]

    @property
    def effect(self) -> Floats:
        """The slope, or each later level against the base."""
        return self.at_each_level[1:] - self.at_base

    @property
    def average(self) -> Floats:
        """At a number's mean, or over a factor's levels with equal weights."""
        return self.at_each_level.mean(axis=0, keepdims=True) if self.levels else self.at_base


def number(name: str, values: Floats) -> Predictor:
    return Predictor(name, values - values.mean(), [])


def factor(name: str, labels: pd.DataFrame, reference: Mapping[str, str]) -> Predictor:
    """A level for each combination of the labels that occurs: stated ones first, then sorted."""
    rows = list(labels.itertuples(index=False, name=None))
    stated = [reference.get(column) for column in labels.columns]
    levels = sorted(
        set(rows), key=lambda level: ([a != b for a, b in zip(level, stated, strict=True)], level)
    )
    places = {level: place for place, level in enumerate(levels)}
    return Predictor(name, [places[row] for row in rows], [", ".join(level) for level in levels])


def crossed_sets(rows: pd.DataFrame, factors: Sequence[str]) -> list[list[str]]:
    """Merge factors, as few as possible, until every combination of levels occurs."""

    def crossed(sets: list[list[str]]) -> bool:
        cells = prod(len(rows[names].drop_duplicates()) for names in sets)
        return cells == len(rows[list(factors)].drop_duplicates())

    if not factors:
        return []
    apart = [[name] for name in factors]
    one_pair_merged = (
        [*([name] for name in factors if name not in pair), list(pair)]
        for pair in combinations(factors, 2)
    )
    return next(sets for sets in (apart, *one_pair_merged, [list(factors)]) if crossed(sets))


class Factorial:
    def __init__(self, variables: Sequence[Predictor]) -> None:
        self.variables = variables
        self.matrix = self._at([variable.values for variable in variables])
        grid = product(*(range(len(variable.at_each_level)) for variable in variables))
        self._grid = self._at(list(zip(*grid, strict=True)))

    def contrast(self, chosen: Mapping[Predictor, Floats]) -> Floats:
        """The chosen weights for some variables, averaged over the rest."""
        weights: Any = np.ones((1, 1))
        for variable in self.variables:
            weights = np.kron(weights, chosen.get(variable, variable.average))
        return np.asarray(weights @ self._grid, np.float64)

    def _at(self, columns: Sequence[Any]) -> Floats:
        from formulaic import model_matrix

        data = {
            stand_in(k): pd.Categorical(values, categories=range(len(variable.levels)))
            if variable.levels
            else np.asarray(values, np.float64)
            for k, (variable, values) in enumerate(zip(self.variables, columns, strict=True))
        }
        matrix = model_matrix(" * ".join(data), pd.DataFrame(data), context={}, output="numpy")
        return np.asarray(matrix, np.float64)


def terms(variables: Sequence[Predictor]) -> Iterator[tuple[Predictor, ...]]:
    """The main effects, and then the interactions."""
    for order in range(1, len(variables) + 1):
        yield from combinations(variables, order)


def coefficients(model: Factorial) -> tuple[list[str], Floats]:
    """The coefficients' names in reading order, and the contrast that picks them out."""
    at_base = {variable: variable.at_base for variable in model.variables}
    names, picks = ["(intercept)"], [model.contrast(at_base)]
    for term in terms(model.variables):
        names += [":".join(labels) for labels in product(*(variable.labels for variable in term))]
        picks.append(model.contrast(at_base | {variable: variable.effect for variable in term}))
    return names, np.vstack(picks)
