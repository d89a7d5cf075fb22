"""The errors that latentfit raises on purpose, with their remedies.

A remedy is kept as facts, so that each way in can use its own words.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Settings = TypeVar("Settings", bound=BaseModel)


class LatentfitError(Exception):
    """The root of latentfit's errors."""


class StoreError(LatentfitError):
    """The store that holds the results could not do what was asked. No number is at fault."""


@dataclass(frozen=True)
class Problem:
    """One thing wrong with an input. The message stands alone, and says how to go on."""

    message: str
    line: int | None = None
    column: str | None = None
    field: str | None = None
    """The setting at fault, or the one that would settle the matter."""

    @property
    def fault(self) -> str:
        """The message without the field's name, for a form that has its own label for it."""
        return self.message.removeprefix(f"{self.field}: ")


class InputError(LatentfitError, ValueError):
    """Input that cannot be used, with everything that is wrong with it."""

    def __init__(self, problems: str | Iterable[Problem], *, field: str | None = None) -> None:
        if isinstance(problems, str):
            problems = [Problem(f"{field}: {problems}" if field else problems, field=field)]
        self.problems = tuple(problems)
        super().__init__("\n".join(problem.message for problem in self.problems))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems,)


class TableError(InputError):
    """A table that cannot be read, or that does not suit what was asked of it."""


class SpecError(InputError):
    """Settings that are malformed or contradict one another."""


class LimitError(InputError):
    """Input past a stated limit."""


class ImpossibleError(InputError):
    """What a model's `predict` raises where its arithmetic breaks down at these parameters.

    Their likelihood is 0. `row` counts the series' rows from 0, and `place` names it for a user.
    """

    def __init__(self, row: int, reason: str, place: str = "") -> None:
        self.row, self.reason, self.place = row, reason, place
        where = place or f"row {row + 1} of the series"
        super().__init__(f"These parameters are impossible: after {where}, {reason}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.row, self.reason, self.place)


_PLAINER = {
    "missing": "this is needed.",
    "int_parsing": "it must be a whole number.",
    "int_from_float": "it must be a whole number.",
    "float_parsing": "it must be a number, such as 0.5.",
    "finite_number": "it must be a finite number.",
    "greater_than": "it must be above {gt}.",
    "greater_than_equal": "it must be at least {ge}.",
    "less_than": "it must be below {lt}.",
    "less_than_equal": "it must be at most {le}.",
}


def parsed(kind: type[Settings], given: Any) -> Settings:
    """Validate a user's settings, raising a SpecError that names each field at fault."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise SpecError(validation_problems(error.errors())) from None


def validation_problems(details: Iterable[Any]) -> list[Problem]:
    """Turn pydantic's error details into problems that name their field."""
    problems = []
    for detail in details:
        field = ".".join(str(part) for part in detail["loc"])
        plainer = _PLAINER.get(detail["type"], "").format_map(detail.get("ctx", {}))
        message = plainer or detail["msg"].removeprefix("Value error, ")
        problems.append(Problem(f"{field}: {message}" if field else message, field=field or None))
    return problems


def describe_failure(error: BaseException) -> str:
    """An error as the cause of a failed fit or job."""
    return str(error) if isinstance(error, LatentfitError) else repr(error)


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
