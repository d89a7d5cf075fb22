"""Everything that decides one fit's numbers, and nothing else."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.parameters import Parameter
from latentfit.data.series import Series
from latentfit.models.base import Model
from latentfit.models.registry import get_model
from latentfit.responses import RESPONSES, Response

PROCEDURE_VERSION = 1
"""Raise it with any change to the search, restarts or scoring that changes a result."""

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
class FitRequest:
    series: Series
    model_name: str
    response_name: str
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    restarts: int = 45
    search: bool = True
    effort: float = 1.0
    seed: int = 0

    @property
    def model(self) -> Model:
        return get_model(self.model_name)

    @property
    def response(self) -> Response:
        return RESPONSES[self.response_name]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The model's parameters and then the response's, with the user's bounds."""
        declared = self.model.parameters + self.response.parameters
        return tuple(replace(p, bounds=self.bounds.get(p.name, p.bounds)) for p in declared)

    @cached_property
    def free(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.name not in self.fixed)

    def point(self, free_values: Floats) -> dict[str, float]:
        """All parameters by name, given the values of the free ones."""
        names = (p.name for p in self.free)
        values = {**self.fixed, **dict(zip(names, free_values.tolist(), strict=True))}
        return {p.name: float(values[p.name]) for p in self.parameters}

    def free_values(self, point: Mapping[str, float]) -> Floats:
        return np.array([point[p.name] for p in self.free], dtype=np.float64)

    @property
    def identity(self) -> str:
        """Equal for two requests exactly when they ask for the same computation."""
        return digest([self._stream_key, self.restarts, PROCEDURE_VERSION])

    def stream(self, *purpose: str | int) -> np.random.Generator:
        return random_stream(self._stream_key, *purpose)

    @cached_property
    def _stream_key(self) -> str:
        # Without the number of restarts, so that more restarts only add to what fewer found.
        return digest(
            {
                "series": self.series.to_json(),
                "model": [self.model_name, self.model.version, self.response_name],
                "fixed": {name: float(value) for name, value in self.fixed.items()},
                "bounds": {p.name: [float(bound) for bound in p.bounds] for p in self.free},
                "effort": float(self.effort) if self.search else None,
                "seed": self.seed,
            }
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "series": self.series.to_json(),
            "model_name": self.model_name,
            "response_name": self.response_name,
            "fixed": dict(self.fixed),
            "bounds": {name: list(bounds) for name, bounds in self.bounds.items()},
            "restarts": self.restarts,
            "search": self.search,
            "effort": self.effort,
            "seed": self.seed,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        bounds = {name: tuple(pair) for name, pair in data["bounds"].items()}
        return cls(**{**data, "series": Series.from_json(data["series"]), "bounds": bounds})
