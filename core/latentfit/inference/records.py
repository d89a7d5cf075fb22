"""What a fit produces, and what became of a step. These are stored: give a new field a default."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, Field

Point = dict[str, float]
"""A value for every parameter, fixed ones included."""

FitKey = tuple[str, str, str, str]
Output = dict[str, Any]
"""JSON, which may hold NumPy arrays."""


class Winner(NamedTuple):
    """The best candidate, scored afresh."""

    parameters: Point
    nll: float
    nll_se: float | None = None


class Restart(BaseModel):
    """One run of BADS."""

    number: int
    from_search: bool = Field(description="Whether it started from a point that the search found.")
    start: Point
    end: Point | None = Field(description="Null if the run crashed.")
    nll: float | None
    evaluations: int
    stopped: str = Field(description="Why the run stopped.")


class Flag(BaseModel):
    """A reason to doubt a fit."""

    code: str
    message: str


class Penalised:
    """The information criteria of whatever has a likelihood and these two counts."""

    if TYPE_CHECKING:
        nll: float
        n_ratings: int
        n_parameters: int

    @property
    def bic(self) -> float:
        return 2 * self.nll + self.n_parameters * math.log(self.n_ratings)

    @property
    def aic(self) -> float:
        return 2 * self.nll + 2 * self.n_parameters


class Estimate(BaseModel, Penalised):
    """A fit's result."""

    parameters: Point
    nll: float
    nll_se: float | None = Field(None, description="The Monte Carlo error of a noisy likelihood.")
    n_ratings: int
    n_parameters: int
    restarts_at_best: int
    flags: list[Flag]
    versions: dict[str, str] = Field(description="The software that computed it.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels:
    participant: str = ""
    session: str = ""
    cue: str = ""
    model: str = ""
    tag: dict[str, Any] = field(default_factory=dict)
    """What a job kind must remember about a step of a later round, such as its fold."""

    @property
    def key(self) -> FitKey:
        return self.participant, self.session, self.cue, self.model

    def labels(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Labels.__dataclass_fields__}


@dataclass(frozen=True, eq=False, kw_only=True)
class Record(Labels):
    id: int
    status: str
    """pending, provisional, final, skipped or failed."""
    identity: str = ""
    estimate: Estimate | None = None
    """A fit's result."""
    restarts_done: int = 0
    note: str | None = None
    """Why it was skipped, or failed."""
    load_output: Callable[[], Output] = dict
    """Any other step's result, once it is final. It may be large, so it is read when asked for."""


Rounds = Sequence[Sequence[Record]]
"""A job's records, round by round. The first holds the fits to people's own ratings."""


def estimates_by_key(records: Iterable[Record]) -> dict[FitKey, Estimate]:
    return {record.key: record.estimate for record in records if record.estimate}
