"""The fixed effects of a full factorial model, and contrasts of their coefficients.

The columns are the Kronecker product of each variable's [1, its own columns]. So is every
contrast, which lets one variable be tested while the others are averaged over.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product
from math import prod

import numpy as np
import pandas as pd
from scipy import linalg

from latentfit.data.arrays import Floats


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    columns: Floats
    """As [row, column]: ones, then the centred values or an indicator of each later level."""
    levels: list[str]
    """Empty for a number. The first is the base level."""

    @property
    def labels(self) -> list[str]:
        """Of the columns after the ones."""
        return [f"{self.name}[{level}]" for level in self.levels[1:]] or [self.name]

    @property
    def effect(self) -> Floats:
        """The slope, or each later level against the base."""
        return np.eye(self.columns.shape[1])[1:]

    @property
    def at_each_level(self) -> Floats:
        weights = np.eye(len(self.levels))
        weights[:, 0] = 1
        return weights

    @property
    def average(self) -> Floats:
        """At a number's mean, or over a factor's levels with equal weights."""
        return self.at_each_level.mean(axis=0, keepdims=True) if self.levels else np.eye(1, 2)


def number(name: str, values: Floats) -> Variable:
    return Variable(name, np.column_stack([np.ones(len(values)), values - values.mean()]), [])


def factor(name: str, labels: pd.DataFrame) -> Variable:
    """A level for each combination of the labels that occurs, in sorted order."""
    codes, levels = pd.MultiIndex.from_frame(labels).factorize(sort=True)
    columns = np.eye(len(levels))[codes]
    columns[:, 0] = 1
    return Variable(name, columns, [", ".join(level) for level in levels])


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


def design_matrix(variables: Sequence[Variable]) -> Floats:
    matrix: Floats = reduce(linalg.khatri_rao, (variable.columns.T for variable in variables)).T
    return matrix


def contrast(variables: Sequence[Variable], chosen: Mapping[Variable, Floats]) -> Floats:
    """The chosen weights for some variables, averaged over the rest."""
    weights: Floats = np.ones((1, 1))
    for variable in variables:
        weights = np.asarray(np.kron(weights, chosen.get(variable, variable.average)), np.float64)
    return weights


def terms(variables: Sequence[Variable]) -> Iterator[tuple[Variable, ...]]:
    """The main effects, and then the interactions."""
    for order in range(1, len(variables) + 1):
        yield from combinations(variables, order)


def coefficients(variables: Sequence[Variable]) -> tuple[list[str], Floats]:
    """The coefficients' names in reading order, and the contrast that picks them out."""
    at_base = {variable: np.eye(1, variable.columns.shape[1]) for variable in variables}
    names, picks = ["(intercept)"], [contrast(variables, at_base)]
    for term in terms(variables):
        names += [":".join(labels) for labels in product(*(variable.labels for variable in term))]
        picks.append(
            contrast(variables, at_base | {variable: variable.effect for variable in term})
        )
    return names, np.vstack(picks)
