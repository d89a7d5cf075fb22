"""The right-hand side of a formula, read as text.

formulaic evaluates Python, so it never sees a user's words: only `Formula.safe`, in which every
column's name has been replaced by one of ours.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from latentfit.data.errors import LimitError, Note, Remedy, SpecError

MOST_CHARACTERS = 500
MOST_TERMS = 30
"""Coefficients for one parameter."""
_MOST_EXPANDED = 256
_MOST_DEPTH = 10

_TOKEN = re.compile(r"\s*(?:`(?P<quoted>[^`]+)`|(?P<word>\w+)|(?P<sign>\S))")
_AS_LABEL = re.compile(r"(?<![\w`])(?:C|factor)\(\s*(\w+)")
_ALLOWED = (
    "A formula holds only column names, 1, +, -, *, : and brackets, as in arm * session + age. "
    "Put backticks around a name with other characters in it."
)


@dataclass(frozen=True)
class Formula:
    text: str
    columns: tuple[str, ...]
    safe: str
    """The same formula, with `stand_in(k)` for its k-th column."""


def stand_in(number: int) -> str:
    return f"v{number}"


def built(crossed: Sequence[str], added: Sequence[str]) -> str:
    """These columns with all their interactions, and those on their own."""

    def written(name: str) -> str:
        return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"

    terms = [" * ".join(map(written, crossed)), *(written(n) for n in added if n not in crossed)]
    return " + ".join(filter(None, terms))


def read_formula(text: str, field: str = "formula") -> Formula:
    if len(text) > MOST_CHARACTERS:
        raise LimitError(f"a formula may have {MOST_CHARACTERS} characters.", field=field)
    text = text.strip().removeprefix("~").strip() or "1"
    if call := _AS_LABEL.search(text):
        way = Remedy(f"To make labels of numbers, name a level, such as {call[1]}=1,", "reference")
        raise SpecError([Note(f"write {call[1]} alone.", field, (way,)).as_problem()])
    columns: dict[str, str] = {}
    tokens, written = [], []
    for match in _TOKEN.finditer(text):
        word, sign = match["word"], match["sign"]
        if sign == "~":
            raise SpecError("give only what stands to the right of the ~.", field=field)
        if sign == "|":
            message = "each person's own intercept is already in the model, so leave (1|...) out."
            raise SpecError(message, field=field)
        if (sign and sign not in "+-*:()") or (word and word != "1" and word[0].isdigit()):
            raise SpecError(f"{sign or word!r} is not allowed. {_ALLOWED}", field=field)
        name = match["quoted"] or (None if word == "1" else word)
        tokens.append(columns.setdefault(name, stand_in(len(columns))) if name else sign or word)
        written.append(match[0].strip())
    _Grammar(tokens, written, field).check()
    return Formula(text, tuple(columns), " ".join(tokens))


class _Grammar:
    """Each rule gives the most terms that its part can expand to."""

    def __init__(self, tokens: list[str], written: list[str], field: str) -> None:
        self.tokens, self.written, self.field, self.at = [*tokens, ""], written, field, 0

    def check(self) -> None:
        terms = self._sum(depth=0)
        if self.tokens[self.at]:
            self._refuse()
        if terms > _MOST_EXPANDED:
            message = f"it expands to more than the {MOST_TERMS} terms that a parameter may have."
            raise LimitError(message, field=self.field)

    def _took(self, *signs: str) -> bool:
        found = self.tokens[self.at] in signs
        self.at += found
        return found

    def _sum(self, depth: int) -> int:
        if not depth:
            self._took("+", "-")
        terms = 0
        while True:
            terms += 1 if not depth and self._took("1") else self._crossed(depth)
            if not self._took("+", "-"):
                return terms

    def _crossed(self, depth: int) -> int:
        terms = self._interaction(depth)
        while self._took("*"):
            terms = (terms + 1) * (self._interaction(depth) + 1) - 1
        return terms

    def _interaction(self, depth: int) -> int:
        terms = self._factor(depth)
        while self._took(":"):
            terms *= self._factor(depth)
        return terms

    def _factor(self, depth: int) -> int:
        if self.tokens[self.at].isidentifier():
            self.at += 1
            return 1
        if depth >= _MOST_DEPTH or not self._took("("):
            self._refuse()
        terms = self._sum(depth + 1)
        if not self._took(")"):
            self._refuse()
        return terms

    def _refuse(self) -> NoReturn:
        token, before = self.tokens[self.at], self.tokens[self.at - 1]
        if not token:
            fault = "it ends too soon"
        elif token == "(" and before.isidentifier():
            fault = f"{self.written[self.at - 1]}(...) is a call, which is not allowed"
        else:
            fault = f"{self.written[self.at]!r} is out of place"
        raise SpecError(f"{fault}. {_ALLOWED}", field=self.field)
