"""Faults and their remedies, kept as facts so that each way in can use its own words."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from latentfit.data.errors import Problem


@dataclass(frozen=True)
class Remedy:
    """A setting that settles a doubt."""

    action: str
    """The start of a sentence, such as "State the scale"."""
    option: str
    value: Any = None
    """As the library takes it."""
    exact: bool = False
    """Whether the value can be used as it stands, rather than showing the form."""


Words = Callable[[Remedy], str]


def in_python(remedy: Remedy) -> str:
    """These words serve HTTP too, whose fields take the same names and values."""
    if remedy.value is None:
        return f"with the option {remedy.option}"
    value = "True" if remedy.value is True else json.dumps(remedy.value, ensure_ascii=False)
    return f"with {remedy.option}={value}"


@dataclass(frozen=True)
class Note:
    """A fault or a doubt, however often it occurs."""

    fault: str
    place: str = ""
    remedies: tuple[Remedy, ...] = ()

    @property
    def statement(self) -> str:
        return f"{self.place}: {self.fault}" if self.place else self.fault

    def worded(self, words: Words = in_python) -> str:
        ways_on = (f"{remedy.action} {words(remedy)}." for remedy in self.remedies)
        return " ".join([self.statement, *ways_on])

    def as_problem(self, line: int | None = None, column: str | None = None) -> "NotedProblem":
        field = self.remedies[0].option if self.remedies else None
        return NotedProblem(self.worded(), line, column, field, self)


@dataclass(frozen=True)
class NotedProblem(Problem):
    """A problem that keeps the facts from which its message was made."""

    note: Note = Note("")


def note_of(problem: Problem) -> Note:
    return problem.note if isinstance(problem, NotedProblem) else Note(problem.message)
