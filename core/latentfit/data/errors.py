"""The errors that latentfit raises on purpose."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Settings = TypeVar("Settings", bound=BaseModel)


class LatentfitError(Exception):
    """The root of latentfit's errors."""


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
