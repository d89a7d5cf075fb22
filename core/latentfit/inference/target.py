"""What inference is about: a series, a model, a response, and which parameters are free.

A target knows nothing of who is asking: the search, BADS or a sampler.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.parameters import Distribution, Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.inference.priors import Priors, prior_of
from latentfit.inference.records import Point
from latentfit.models.base import BatchScores, Model, SampledModel
from latentfit.models.registry import get_model
from latentfit.responses.base import Response
from latentfit.responses.registry import get_response

_PIECE_HASH = 1_000_003


@dataclass(frozen=True, eq=False)
class Target:
    """A point holds every parameter by name. A candidate holds them in a row, in their order."""

    series: Series
    model_name: str
    response_name: str
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    _: KW_ONLY
    tie: Mapping[str, str] = field(default_factory=dict)
    """Each key always equals its value."""
    shared: bool = False
    """Whether each of the series' cues is learned apart, with the same parameters."""
    priors: Mapping[str, Distribution] = field(default_factory=dict)
    response_options: Mapping[str, Any] = field(default_factory=dict)
    by: Mapping[str, str] = field(default_factory=dict)
    conditions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For the parameters that differ by condition: each one's column, and its labels."""

    def __post_init__(self) -> None:
        read = self.series.limited_to(self.model.uses, self.by.values())
        object.__setattr__(self, "series", read)
        if held := self.model.held_under(self.response):
            object.__setattr__(self, "fixed", {**held, **self.fixed})

    @cached_property
    def model(self) -> Model:
        return get_model(self.model_name).by_condition(self.by, self.conditions)

    @cached_property
    def response(self) -> Response:
        return self.model.adapt(get_response(self.response_name, self.response_options))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The model's parameters and then the response's, with the user's bounds."""
        declared = self.model.parameters + self.response.parameters
        return tuple(replace(p, bounds=self.bounds.get(p.name, p.bounds)) for p in declared)

    @cached_property
    def free(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.name not in {*self.fixed, *self.tie})

    @cached_property
    def prior(self) -> Priors:
        """The map from the unit cube to the free parameters."""
        declared = {p.name: p for p in self.model.parameters + self.response.parameters}
        return Priors({
            p.name: prior_of(declared[p.name], p.bounds, self.priors.get(p.name)) for p in self.free
        })  # fmt: skip

    def point(self, free_values: Floats) -> Point:
        names = (p.name for p in self.parameters)
        return dict(zip(names, self.completed(free_values[None])[0].tolist(), strict=True))

    def free_values(self, point: Mapping[str, float]) -> Floats:
        return np.array([point[p.name] for p in self.free], dtype=np.float64)

    def completed(self, free_values: Floats) -> Floats:
        """Candidates from rows of the free parameters' values."""
        constants, places, sources = self.layout
        candidates = np.empty((len(free_values), len(constants)))
        candidates[:] = constants
        candidates[:, places] = free_values[:, sources]
        return candidates

    @cached_property
    def layout(self) -> tuple[Floats, Ints, Ints]:
        """The fixed values; and for every other parameter, its place and its free column."""
        columns = {p.name: k for k, p in enumerate(self.free)}
        leaders = [self.tie.get(p.name, p.name) for p in self.parameters]
        places = [k for k, name in enumerate(leaders) if name in columns]
        return (
            np.array([self.fixed.get(name, np.nan) for name in leaders], dtype=np.float64),
            np.array(places, dtype=np.int64),
            np.array([columns[leaders[k]] for k in places], dtype=np.int64),
        )

    @cached_property
    def parts(self) -> Sequence[tuple[Ints, Series]]:
        """The stretches that the model learns apart, each with its rows in the series."""
        whole = self.series
        if not self.shared:
            return [(np.arange(len(whole)), whole)]
        by_cue = (np.flatnonzero(whole.cues == cue) for cue in np.unique(whole.cues))
        return [(rows, whole.one_cue(rows)) for rows in by_cue]

    @property
    def is_sampled(self) -> bool:
        """Whether the likelihood is a Monte Carlo estimate."""
        return isinstance(self.model, SampledModel)

    @property
    def is_batched(self) -> bool:
        return self.model.is_batched(self.response)

    def predict(self, point: Mapping[str, float]) -> Prediction:
        """Like `sample` and `log_likelihood`, it raises an ImpossibleError at such a point."""
        return self._gathered(lambda part: self.model.predict(point, part))

    def sample(self, point: Mapping[str, float], particles: int, seed: int) -> Prediction:
        """One run of a sampled model."""
        model = self.model
        assert isinstance(model, SampledModel)
        own = {p.name: point[p.name] for p in model.parameters}
        return self._gathered(lambda part: model.sample(own, part, particles, seed))

    def _gathered(self, predict: Callable[[Series], Prediction]) -> Prediction:
        if not self.shared:
            return predict(self.series)
        return Prediction.interleaved([(rows, predict(part)) for rows, part in self.parts])

    def log_likelihood(self, point: Mapping[str, float]) -> Floats:
        """Per row, in plain arithmetic; NaN where there is no rating."""
        return self.response.log_likelihood(self.predict(point), self.series, point)

    def nll(self, point: Mapping[str, float]) -> float:
        """In plain arithmetic, which alone is ever reported. What is not finite is infinite."""
        with np.errstate(all="ignore"):
            nll = sum(self.model.score(point, part, self.response) for _, part in self.parts)
        return nll if np.isfinite(nll) else np.inf

    def nll_batch(self, candidates: Floats) -> BatchScores:
        """`nll` for each candidate, by the model's fast path."""
        model, response = self.model, self.response
        # A plug-in's own `score_batch` knows only the responses that it names.
        kind = type(model) if response.name in model.responses else Model
        with np.errstate(all="ignore"):
            (nll, pieces), *others = (
                kind.score_batch(model, candidates, part, response) for _, part in self.parts
            )
        for more, its_pieces in others:
            nll = nll + more
            if pieces is not None and its_pieces is not None:
                pieces = pieces * _PIECE_HASH + its_pieces
        return BatchScores(np.where(np.isfinite(nll), nll, np.inf), pieces)

    @property
    def is_piecewise(self) -> bool:
        """Whether the likelihood jumps between pieces, of which the best may be slivers."""
        if self.is_sampled:
            return False
        middle = self.completed(np.array([[np.mean(p.bounds) for p in self.free]]))
        return self.nll_batch(middle).pieces is not None

    def content(self) -> dict[str, Any]:
        """All that decides the likelihood. Identities and random streams derive from it.

        A setting that is not used stays out, so that adding one keeps the fits that exist.
        """
        optional = {
            "tie": dict(self.tie),
            "shared": self.shared,
            "by": dict(self.by),
            "response_version": self.response.version - 1,
            "response_options": self.response.stated,
        }
        return {
            "series": self.series.to_json(),
            "model": [self.model_name, self.model.version, self.response_name],
            "fixed": {name: float(value) for name, value in self.fixed.items()},
            "bounds": {p.name: [float(bound) for bound in p.bounds] for p in self.free},
            **{name: value for name, value in optional.items() if value},
        }

    def to_json(self) -> dict[str, Any]:
        stated = {each.name: getattr(self, each.name) for each in fields(self)}
        plain = {k: dict(v) if isinstance(v, Mapping) else v for k, v in stated.items()}
        bounds = {name: list(pair) for name, pair in self.bounds.items()}
        return plain | {"series": self.series.to_json(), "bounds": bounds}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        bounds = {name: tuple(pair) for name, pair in data["bounds"].items()}
        return cls(**{**data, "series": Series.from_json(data["series"]), "bounds": bounds})
