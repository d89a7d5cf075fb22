"""What the stages of a fit produce. These are stored, so a new field needs a default."""

import math
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, Field

Point = dict[str, float]
"""A value for every parameter, fixed ones included."""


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
