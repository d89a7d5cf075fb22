"""What became of a step, with the labels that its job gave it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from latentfit.inference.outcome import Estimate

FitKey = tuple[str, str, str, str]
Output = dict[str, Any]
"""JSON, which may hold NumPy arrays."""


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
