"""From a formula and a table of covariates to the columns of a regression."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from latentfit.data.arrays import Floats
from latentfit.data.errors import LimitError, Note, Remedy, SpecError
from latentfit.data.selection import listed
from latentfit.inference.formula import MOST_TERMS, Formula, stand_in

INTERCEPT = "Intercept"
SD_PERSON, SD_SERIES, RELIABILITY = "sd_person", "sd_series", "reliability"
MOST_CELLS = 128
FEWEST_PEOPLE = 3
MOST_SIZE = 1e280
_SPARE_PEOPLE = 2
_FEW_CODES, _HIGHEST_CODE = 6, 10
_COLLINEAR = 1e-6
_CODED = re.compile(r"v(\d+)(?:\[(T\.)?(\d+)\])?")


@dataclass(frozen=True)
class Label:
    name: str
    levels: tuple[str, ...]
    """The reference comes first."""

    def coded(self, values: pd.Series) -> Any:
        codes = pd.Index(self.levels).get_indexer(pd.Index(as_text(values)))
        return pd.Categorical(codes, categories=range(len(self.levels)))


@dataclass(frozen=True)
class ScaledScore:
    name: str
    mean: float
    sd: float

    def coded(self, values: pd.Series) -> Any:
        return (values.to_numpy(np.float64) - self.mean) / self.sd


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    formula: Formula
    variables: tuple[Label | ScaledScore, ...]
    terms: tuple[str, ...]
    matrix: Floats
    """`[row, term]`."""

    @property
    def labels(self) -> list[Label]:
        return [variable for variable in self.variables if isinstance(variable, Label)]

    @property
    def scores(self) -> list[ScaledScore]:
        return [variable for variable in self.variables if isinstance(variable, ScaledScore)]

    def at(self, table: pd.DataFrame) -> Floats:
        """The matrix for other values of the same covariates."""
        key = len(table), *(tuple(table[variable.name]) for variable in self.variables)
        if key not in self._made:
            self._made[key] = _columns(self.formula, self.variables, table).to_numpy(np.float64)
        return self._made[key].copy()

    @cached_property
    def _made(self) -> dict[tuple[Any, ...], Floats]:
        """Every quantity asks for the same few tables, and formulaic is slow."""
        return {}


def as_text(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values.map("{:.15g}".format)
    return values.astype(str)


def lacking(table: pd.DataFrame, formulas: Iterable[Formula], field: str = "formula") -> pd.Series:
    """Per row, the formulas' columns that it has no value for, as text: "" if it has all."""
    names = list(dict.fromkeys(name for formula in formulas for name in formula.columns))
    known = [str(name) for name in table if name != "participant" and _filled(table[name]).any()]
    for name in names:
        if name == "participant":
            raise SpecError("each participant has an effect already: leave it out.", field=field)
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            choices = f"Choose from {listed(known)}." if known else "The table has none."
            raise SpecError(f"there is no covariate {name!r}.{hint} {choices}", field=field)
    filled = {name: _filled(table[name]).to_numpy() for name in names}
    gaps = [", ".join(n for n in names if not filled[n][row]) for row in range(len(table))]
    return pd.Series(gaps, index=table.index, dtype=object)


def _filled(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return pd.Series(np.isfinite(values.to_numpy(np.float64)), index=values.index)
    return values.notna() & (values.astype(str) != "")


def design_of(
    formula: Formula,
    table: pd.DataFrame,
    reference: Mapping[str, str],
    field: str = "formula",
    whole_numbers: str = "ask",
) -> DesignMatrix:
    """`table` has a `participant` column, and no gap in the formula's columns."""
    people = table["participant"].nunique()
    if people < FEWEST_PEOPLE:
        message = (
            f"it takes at least {FEWEST_PEOPLE} people to describe a population, not {people}."
        )
        raise SpecError(message, field=field)
    variables = tuple(_variable(name, table[name], reference, field) for name in formula.columns)
    for variable in variables:
        if isinstance(variable, ScaledScore) and whole_numbers == "ask":
            _ask_if_labels(variable.name, table[variable.name])
    cells = math.prod(len(v.levels) for v in variables if isinstance(v, Label))
    if cells > MOST_CELLS:
        sizes = ", ".join(
            f"{v.name} has {len(v.levels)}" for v in variables if isinstance(v, Label)
        )
        message = f"its labels make {cells:,} cells ({sizes}), and the limit is {MOST_CELLS}."
        raise LimitError(message, field=field)

    def named(match: re.Match[str]) -> str:
        variable = variables[int(match[1])]
        if isinstance(variable, ScaledScore):
            return variable.name
        return f"{variable.name}[{match[2] or ''}{variable.levels[int(match[3])]}]"

    columns = _columns(formula, variables, table)
    used = {int(match[1]) for name in columns.columns for match in _CODED.finditer(name)}
    if unused := [name for k, name in enumerate(formula.columns) if k not in used]:
        message = f"it leaves no term with {unused[0]}, since - takes a term away."
        raise SpecError(message, field=field)
    terms = tuple(_CODED.sub(named, name) for name in columns.columns)
    if not terms:
        raise SpecError("it leaves no term, not even the intercept.", field=field)
    if len(terms) > MOST_TERMS:
        raise LimitError(f"it has {len(terms)} terms, and the limit is {MOST_TERMS}.", field=field)
    design = DesignMatrix(formula, variables, terms, columns.to_numpy(np.float64))
    _require_people(design, table["participant"], field)
    _require_independent(design, table, field)
    return design


def check_reference(reference: Mapping[str, str], formulas: Iterable[Formula]) -> None:
    used = {name for formula in formulas for name in formula.columns}
    for name in reference:
        if name not in used:
            raise SpecError(f"{name!r} is in no formula.", field="reference")


def _variable(
    name: str, values: pd.Series, reference: Mapping[str, str], field: str
) -> Label | ScaledScore:
    """A number with a stated reference is a label, such as a group coded 1 and 2."""
    if name in (INTERCEPT, SD_PERSON, SD_SERIES, RELIABILITY):
        raise SpecError(f"{name!r} is the name of a result. Rename that column.", field=field)
    levels = sorted(as_text(values).unique())
    if len(levels) < 2:
        message = f"{name} is {levels[0]!r} throughout, so it can have no effect. Leave it out."
        raise SpecError(message, field=field)
    if pd.api.types.is_numeric_dtype(values) and name not in reference:
        return _score(name, values, field)
    first = reference.get(name, levels[0])
    if first not in levels:
        message = f"{name} has no level {first!r}. Choose from {listed(levels)}."
        raise SpecError(message, field="reference")
    return Label(name, (first, *(level for level in levels if level != first)))


def _ask_if_labels(name: str, values: pd.Series) -> None:
    """Two codes give the same comparison as a score or as labels. Three or more do not."""
    levels = np.unique(values)
    few = 3 <= len(levels) <= min(_FEW_CODES, len(values) / 2)
    if few and np.isin(levels, range(_HIGHEST_CODE + 1)).all():
        fault = f"{name} is {', '.join(f'{x:g}' for x in levels)}. Are these labels, or a score?"
        remedies = (
            Remedy(
                f"If labels, name a reference level, such as {name}={levels[0]:g},", "reference"
            ),
            Remedy("If a score, say so", "whole_numbers", "scores"),
        )
        raise SpecError([Note(fault, remedies=remedies).as_problem()])


def _score(name: str, values: pd.Series, field: str) -> ScaledScore:
    if not 1 / MOST_SIZE < (size := values.abs().max()) < MOST_SIZE:
        message = f"{name} has values near {size:.0e}, past what can be computed with. Rescale it."
        raise SpecError(message, field=field)
    # Squares of very small or large numbers leave the floats' range. A power of 2 divides exactly.
    unit = 2.0 ** math.frexp(size)[1]
    return ScaledScore(name, float(values.mean()), float((values / unit).std(ddof=1)) * unit)


def _columns(
    formula: Formula, variables: Iterable[Label | ScaledScore], table: pd.DataFrame
) -> pd.DataFrame:
    from formulaic import model_matrix

    coded = {stand_in(k): each.coded(table[each.name]) for k, each in enumerate(variables)}
    data = pd.DataFrame(coded, index=range(len(table)))
    return pd.DataFrame(model_matrix(formula.safe, data, context={}, na_action="raise"))


def _require_people(design: DesignMatrix, participants: pd.Series, field: str) -> None:
    by_person = pd.DataFrame(design.matrix).groupby(participants.to_numpy())
    between = int((by_person.nunique() == 1).all().sum())
    if by_person.ngroups < (needed := between + _SPARE_PEOPLE):
        raise SpecError(
            f"{by_person.ngroups} people are too few for {between} terms that compare people. "
            f"It takes at least {needed}, or a simpler formula.",
            field=field,
        )


def _require_independent(design: DesignMatrix, table: pd.DataFrame, field: str) -> None:
    for k, term in enumerate(design.terms):
        column, earlier = design.matrix[:, k], design.matrix[:, :k]
        weights = np.linalg.lstsq(earlier, column)[0]
        if np.linalg.norm(column - earlier @ weights) <= _COLLINEAR * np.linalg.norm(column):
            _require_cells(design, term, table, field)
            others = ", ".join(design.terms[j] for j in np.flatnonzero(abs(weights) > _COLLINEAR))
            raise SpecError(
                f"{term} is collinear with {others}, so their effects cannot be told apart. "
                "Leave one out.",
                field=field,
            )


def _require_cells(design: DesignMatrix, term: str, table: pd.DataFrame, field: str) -> None:
    """An interaction needs someone in each combination of its labels."""
    crossed = [label for label in design.labels if f":{label.name}[" in f":{term}"]
    present = set(zip(*(as_text(table[label.name]) for label in crossed), strict=True))
    for cell in product(*(label.levels for label in crossed)) if crossed else ():
        if cell not in present:
            *whose, what = (f"{v.name} {x!r}" for v, x in zip(crossed, cell, strict=True))
            raise SpecError(
                f"nobody with {' and '.join(whose)} has {what}, so {term} cannot be estimated. "
                "Leave that term out.",
                field=field,
            )
