"""A step: the unit of work that the library and the queue both run."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self, cast

from latentfit.inference.cost import fit_costs, fit_seconds, work_name
from latentfit.inference.packing import pack, serialised, unpack
from latentfit.inference.procedure import fit_whole
from latentfit.inference.records import Output
from latentfit.inference.request import Checkpoint, FitRequest, digest
from latentfit.inference.target import Target

NO_RATINGS = "The series has no rating."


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
