"""A step: the unit of work that the library and the queue both run, and its rough CPU cost."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self, cast

from latentfit.inference.packing import pack, serialised, unpack
from latentfit.inference.procedure import fit_whole, restarts_needed
from latentfit.inference.records import Output
from latentfit.inference.request import Checkpoint, FitRequest, digest
from latentfit.inference.target import Target

NO_RATINGS = "The series has no rating."

REFERENCE_ROWS = 200
SCORING_SECONDS = 0.02
COMPILE_SECONDS = 6
"""For one model under one response, once per machine."""


@dataclass(frozen=True, eq=False)
class Step(ABC):
    """A pure function of its targets and its request. Aim at 10 s, so that a crash loses little.

    Every random number must come from those two. A step's result is then the same on any
    worker, and is reused by any later step with the same identity.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it with any change to the numbers, so that old results are not reused."""

    targets: Sequence[Target] = ()
    request: Mapping[str, Any] = field(default_factory=dict)
    """JSON, which may hold NumPy arrays."""

    @abstractmethod
    def run(self, checkpoint: Checkpoint) -> Output:
        """Call `checkpoint` about once a second, so that the step can be cancelled."""

    @property
    def seconds(self) -> float:
        """A rough CPU cost, for the time left."""
        return 1.0

    @property
    def costs(self) -> dict[str, float]:
        """Those seconds by the kind of work."""
        return {work_name(self.name, next(iter(self.targets), None)): self.seconds}

    @property
    def obstacle(self) -> str | None:
        """Why it is to be skipped."""
        unrated = self.targets and not any(target.series.n_ratings for target in self.targets)
        return NO_RATINGS if unrated else None

    @cached_property
    def identity(self) -> str:
        targets = [[target.content(), dict(target.priors)] for target in self.targets]
        request = hashlib.sha256(serialised(dict(self.request))).hexdigest()
        return digest([self.name, self.version, targets, request])

    def packed(self) -> bytes:
        own = [each.name for each in fields(Target)]
        stated = (target.to_json() for target in self.targets)
        targets = [{name: target[name] for name in own} for target in stated]
        return pack({"step": self.name, "targets": targets, "request": dict(self.request)})

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls([Target.from_json(target) for target in content["targets"]], content["request"])


class FitStep(Step):
    """One fit. The queue runs its search, its restarts and its scoring as separate tasks."""

    name = "fit"

    @property
    def fit(self) -> FitRequest:
        return cast(FitRequest, self.targets[0])

    def run(self, checkpoint: Checkpoint) -> Output:
        estimate, restarts = fit_whole(self.fit, checkpoint)
        return {"estimate": estimate.model_dump(), "restarts": [r.model_dump() for r in restarts]}

    @property
    def seconds(self) -> float:
        return fit_seconds(self.fit)

    @property
    def costs(self) -> dict[str, float]:
        return fit_costs(self.fit)

    @cached_property
    def identity(self) -> str:
        return self.fit.identity

    def packed(self) -> bytes:
        return pack(self.fit.to_json())

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls([FitRequest.from_json(content)])


def unpack_step(packed: bytes, known: Mapping[str, type[Step]]) -> Step:
    content = unpack(packed)
    return known[content.get("step", FitStep.name)].from_content(content)


def work_name(stage: str, target: Target | None) -> str:
    """Work of one name runs at one pace, which the service learns."""
    return f"{stage}: {target.model_name}, {target.response_name}" if target else stage


def subject_of(work: str) -> str:
    return work.rpartition(": ")[2]


def restarts_name(request: FitRequest) -> str:
    return work_name("restarts" if request.search else "plain restarts", request)


def search_seconds(request: FitRequest) -> float:
    if not (request.search and request.free):
        return SCORING_SECONDS
    length = len(request.series) / REFERENCE_ROWS
    return SCORING_SECONDS + request.model.search_seconds * request.effort * length


def restart_seconds(request: FitRequest) -> float:
    # BADS's own surrogate dominates, unless the likelihood is a particle filter.
    likelihood_share, with_default_options = (0.5, 12) if request.is_sampled else (0.05, 3.5)
    seconds = request.model.restart_seconds * (1 if request.search else with_default_options)
    return seconds * (1 + likelihood_share * (len(request.series) / REFERENCE_ROWS - 1))


def fit_costs(request: FitRequest) -> dict[str, float]:
    if not request.series.n_ratings:
        return {}
    costs = {work_name("search", request): search_seconds(request)}
    if restarts := restarts_needed(request):
        costs[restarts_name(request)] = restarts * restart_seconds(request)
    return costs


def fit_seconds(request: FitRequest) -> float:
    return sum(fit_costs(request).values())
