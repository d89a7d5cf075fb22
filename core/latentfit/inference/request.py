"""Everything that decides one fit's numbers, and nothing else."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latentfit.inference.target import Target

PROCEDURE_VERSION = 2
"""Raise it with any change to the search, restarts or scoring that changes a result."""
OLDEST_SOUND_PROCEDURE = 1
"""Stored fits from this version on are reused. Raise it when a change makes them worse or wrong."""

Checkpoint = Callable[[], None]
"""Called between evaluations. It stops the work by raising a BaseException."""


def carry_on() -> None:
    """The checkpoint of work that nobody can cancel."""


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def random_stream(*key: Any) -> np.random.Generator:
    """A generator that depends on the key's content alone."""
    return np.random.default_rng(int(digest(key), 16))


@dataclass(frozen=True, eq=False)
class FitRequest(Target):
    restarts: int = 45
    search: bool = True
    effort: float = 1.0
    seed: int = 0

    @property
    def identity(self) -> str:
        """Equal for two requests exactly when they ask for the same computation."""
        return digest([self._stream_key, self.restarts, OLDEST_SOUND_PROCEDURE])

    def stream(self, *purpose: str | int) -> np.random.Generator:
        return random_stream(self._stream_key, *purpose)

    @cached_property
    def _stream_key(self) -> str:
        # Without the number of restarts, so that more restarts only add to what fewer found.
        effort = float(self.effort) if self.search else None
        return digest({**self.content(), "effort": effort, "seed": self.seed})
