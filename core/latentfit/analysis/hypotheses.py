"""Hypotheses such as `rate_noshock ~ arm:session`, read as text and never evaluated."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.data.selection import listed
from latentfit.inference.formula import Formula, built, read_formula, stand_in
from latentfit.inference.sampling.importance import MOST_PARETO_K
from latentfit.models.registry import all_models
from latentfit.responses.registry import all_responses

LEARNING_RATES = {
    "learning_rate": "overall learning rate",
    "learning_rate_shock": "implied learning rate after a shock",
    "learning_rate_noshock": "implied learning rate after no shock",
}
"""Every model implies them: the share of its error by which its prediction moves."""
MOST_CROSSED = 4
FAR_MOVE, MOST_ERROR = 0.5, 0.7
"""In posterior SDs. A reweighted interval's end errs by up to `MOST_ERROR`. After less than a
`FAR_MOVE`, a new fit's own Monte Carlo error is typically as large as what it would correct."""
WHEN_TO_REFIT = (
    f"where Pareto's k passed {MOST_PARETO_K}, or an interval's end moved over {FAR_MOVE} "
    f"posterior SDs to within {MOST_ERROR} SDs of 0"
)
_NAME = r"[^\W\d]\w*(?:\[[^\[\]~]+\])?"
"""Perhaps of one condition, as in rate_shock[stable]."""
_SUM = re.compile(rf"{_NAME}(?:\s*[+-]\s*{_NAME})*")


@dataclass(frozen=True)
class Quantity:
    """A parameter or an implied learning rate, or a sum or difference of them."""

    names: tuple[str, ...]
    signs: tuple[int, ...]

    @property
    def text(self) -> str:
        return self._joined(self.names, "+", "-")

    def words(self, *owners: str) -> str:
        """As it stands in a sentence. `owners` are as for `in_words`."""
        phrases = (in_words(name, *owners) for name in self.names)
        clause = re.compile(r"(how|what|whether) ")
        return self._joined(
            (p if clause.match(p) else f"the {p}" for p in phrases), "plus", "minus"
        )

    def _joined(self, parts: Iterable[str], plus: str, minus: str) -> str:
        pairs = zip(self.signs, parts, strict=True)
        signed = " ".join(f"{plus if sign > 0 else minus} {part}" for sign, part in pairs)
        return signed.removeprefix(f"{plus} ")

    def is_among(self, parameters: Collection[str]) -> bool:
        """Whether a model with these parameters has it."""
        return all(name in parameters or name in LEARNING_RATES for name in self.names)

    def require_among(self, each_model: Collection[Collection[str]], field: str) -> None:
        """Refuse it unless one of the models, given by their estimated parameters, has it."""
        if any(map(self.is_among, each_model)):
            return
        known = list(dict.fromkeys([*(n for names in each_model for n in names), *LEARNING_RATES]))
        for name in self.names:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                message = f"no model here estimates {name!r}.{hint} Choose from {listed(known)}."
                raise SpecError(message, field=field)
        raise SpecError(f"no one model has every part of {self.text}.", field=field)


@dataclass(frozen=True)
class Hypothesis:
    measured: Quantity
    columns: tuple[str, ...]
    """Those that its term crosses. There is none where it asks whether a difference is 0."""

    @property
    def quantity(self) -> str:
        return self.measured.text

    @property
    def names(self) -> tuple[str, ...]:
        return self.measured.names

    @property
    def term(self) -> str:
        return term_of(self.columns) or "1"

    @property
    def text(self) -> str:
        return f"{self.quantity} ~ {self.term}"

    def renamed(self, mapping: Mapping[str, str]) -> "Hypothesis":
        """The same question of other parameters, such as their counterparts in another model."""
        names = tuple(mapping.get(name, name) for name in self.names)
        return Hypothesis(Quantity(names, self.measured.signs), self.columns)


def term_of(columns: Iterable[str]) -> str:
    return ":".join(built([name], []) for name in columns)


def read_quantity(text: str, field: str = "contrasts") -> Quantity:
    text = text.replace("\N{MINUS SIGN}", "-").strip()
    if not _SUM.fullmatch(text):
        raise SpecError(
            f"{text[:60]!r} is no quantity. Give a parameter, a learning rate such as "
            "learning_rate, or a sum or difference such as rate_shock - rate_noshock.",
            field=field,
        )
    signs, names = zip(*re.findall(rf"([+-])\s*({_NAME})", f"+{text}"), strict=True)
    if len(set(names)) < len(names):
        raise SpecError(f"{text[:60]!r} names a parameter twice.", field=field)
    return Quantity(names, tuple(-1 if sign == "-" else 1 for sign in signs))


def read_hypothesis(text: str, field: str = "tests") -> Hypothesis:
    left, _, right = text.partition("~")
    if not right.strip():
        message = f"write a quantity, ~ and a term, as in learning_rate ~ arm, not {text[:60]!r}."
        raise SpecError(message, field=field)
    quantity, term = read_quantity(left, field), read_formula(right, field)
    if term.safe != (" : ".join(map(stand_in, range(len(term.columns)))) or "1"):
        raise SpecError(
            f"a hypothesis has one term, such as arm or arm:session, not {term.text[:60]!r}. Give "
            "each its own hypothesis, and put what you only adjust for in the formula.",
            field=field,
        )
    if len(term.columns) > MOST_CROSSED:
        raise SpecError(f"a term may cross {MOST_CROSSED} columns.", field=field)
    if not term.columns and min(quantity.signs) > 0:
        message = f"~ 1 asks whether a difference is 0, and {quantity.text} is no difference."
        raise SpecError(message, field=field)
    return Hypothesis(quantity, term.columns)


def terms_of(formula: Formula) -> list[tuple[str, ...]]:
    """The columns that each of its terms crosses."""
    import formulaic

    names = {stand_in(k): name for k, name in enumerate(formula.columns)}
    parsed = formulaic.SimpleFormula.from_spec(formula.safe)
    return [tuple(names[f.expr] for f in term.factors if f.expr in names) for term in parsed]


def formula_for(hypotheses: Iterable[Hypothesis], formula: str = "1") -> str:
    """The formula, with each hypothesis's term and its lower-order ones where it lacks them."""
    wanted = [
        columns
        for each in hypotheses
        for size in range(1, len(each.columns) + 1)
        for columns in combinations(each.columns, size)
    ]
    if not wanted:
        return formula
    stated = read_formula(formula)
    parts, had = [] if stated.safe == "1" else [stated.text], set(map(frozenset, terms_of(stated)))
    for columns in wanted:
        if frozenset(columns) not in had:
            had.add(frozenset(columns))
            parts.append(term_of(columns))
    return " + ".join(parts)


def in_words(name: str, *owners: str) -> str:
    """Such as "learning rate after a shock", from the parameter's description.

    `owners` name the model and the response, since `gamma` or `eta` is not the same in all.
    """
    name, bracket, condition = name.removesuffix("]").partition("[")
    if bracket:
        return f"{in_words(name, *owners)} ({condition})"
    every: list[Any] = [*all_models().values(), *all_responses().values()]
    searched = [each for each in every if each.name in owners] or every
    found = (p.description or name for each in searched for p in each.parameters if p.name == name)
    description = next(found, None)
    if description is None or description == name:
        return LEARNING_RATES.get(name, name)
    words = re.split(r"[;:]|, and ", description)[0].removesuffix(".").removeprefix("The ")
    words = words.replace("after an omitted outcome", "after no shock")
    words = words.replace("an omitted outcome", "an omitted shock").replace("an outcome", "a shock")
    return words if words[:2].isupper() else words[0].lower() + words[1:]


def side(rows: pd.DataFrame) -> pd.Series:
    """1 where the interval is above 0, -1 where it is below, and 0 where it holds 0."""
    return (rows["lower"] > 0).astype(int) - (rows["upper"] < 0).astype(int)


def needs_new_fit(reweighted: pd.DataFrame, main: pd.DataFrame) -> pd.Series:
    """Where reweighting cannot tell whether the interval holds 0."""
    key, ends = ["hypothesis", "contrast"], ["lower", "upper"]
    before = reweighted[key].merge(main, "left", key)[ends].to_numpy(float)
    after, sd = reweighted[ends].to_numpy(float), np.diff(before) / (2 * 1.96)
    is_close_call = (abs(after - before) > FAR_MOVE * sd) & (abs(after) < MOST_ERROR * sd)
    is_weighed_well = reweighted["pareto_k"] <= MOST_PARETO_K
    return pd.Series(is_close_call.any(axis=1), reweighted.index, bool) | ~is_weighed_well
