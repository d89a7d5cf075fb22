"""What a model must declare, and what it gets in return."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.errors import ImpossibleError, LatentfitError, Problem, SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import COMMON_SIGNALS, Prediction
from latentfit.data.series import Series, per_series
from latentfit.data.stimuli import Part
from latentfit.data.units import Scope
from latentfit.kernels.forecast import WIDTH, Forecast, to_lanes
from latentfit.responses.base import Response

# Candidates times rows in one forecast, which then stays in the CPU's cache until it is scored.
FORECAST_ROWS = 32_768


class BatchScores(NamedTuple):
    nll: Floats
    pieces: Ints | None = None
    """For a piecewise likelihood: per candidate, a key to the piece that it lies in."""


class Model(ABC):
    """A learning model. Subclasses declare the class attributes and write `predict`."""

    name: ClassVar[str]
    printed_name: ClassVar[str] = ""
    """As a paper spells it, if not as `name`."""
    description: ClassVar[str]
    """When to use it, in a line."""
    parameters: tuple[Parameter, ...]
    version: ClassVar[int] = 1
    """Raise it with any change to the numbers, so that old fits are not reused.

    Fits are stored by name and version. So a built-in model whose name a plug-in may have starts
    at 1001, and the fits of one never pass for the other's.
    """
    cited_as: ClassVar[str] = ""
    citation: ClassVar[str] = ""
    """Its source as it stands in a sentence, and in a list of references."""
    responses: ClassVar[tuple[str, ...]] = ("gaussian",)
    """Its own response first. Any that reads only the expectancy serves without being named."""
    signals: ClassVar[Mapping[str, str]] = {}
    """What it gives per row besides the common signals, each with a description."""
    all_cues: ClassVar[bool] = False
    """Whether the model sees all of a session's cues in one sequence."""
    uses: ClassVar[tuple[Part, ...]] = ()
    """The parts of a trial that it reads. It is shown no others, and refuses unread magnitudes."""
    specialist: ClassVar[bool] = False
    """Whether it is offered only where a table has elements, contexts or positions that it uses."""
    creates_states: ClassVar[bool] = False
    """Whether it can leave its first state. Recovery counts the simulations that never do."""
    preset: ClassVar[Mapping[str, float]] = {}
    """Values for simulation. Without them, people are drawn from the typical ranges."""
    corners: ClassVar[tuple[Mapping[str, tuple[float, float]], ...]] = ()
    """Small parts of the bounds that can hide an optimum. Each gets a search of its own."""
    search_runs: ClassVar[int] = 1
    """Multiplies the search's independent runs, for a likelihood with several basins."""
    search_seconds: ClassVar[float] = 2.0
    restart_seconds: ClassVar[float] = 1.0
    """Rough CPU costs on 200 rows. They size tasks and estimates, and never change a result."""
    by: Mapping[str, str] = {}
    conditions: Mapping[str, Sequence[str]] = {}
    """Set by `by_condition`: each parameter's column, and each column's labels."""

    def by_condition(self, by: Mapping[str, str], conditions: Mapping[str, Sequence[str]]) -> Self:
        """This model with one of each such parameter for each label, like `rate_shock[stable]`."""
        if not by:
            return self
        varied = copy.copy(self)
        varied.by, varied.conditions = dict(by), {c: conditions[c] for c in by.values()}
        varied.parameters = tuple(
            replace(p, name=name) for p in self.parameters for name in varied.names_of(p.name)
        )
        return varied

    def names_of(self, name: str) -> list[str]:
        """What a declared parameter has become."""
        if name not in self.by:
            return [name]
        return [f"{name}[{label}]" for label in self.conditions[self.by[name]]]

    def per_row(self, parameters: Mapping[str, Any], name: str, series: Series) -> list[Any]:
        """The value that each row learns with, of a parameter that may differ by condition."""
        values = [parameters[each] for each in self.names_of(name)]
        if name not in self.by:
            return values * len(series)
        return [values[label] for label in series.conditions[self.by[name]].tolist()]

    def columns(self, series: Series) -> Ints:
        """For a kernel, `[row, declared parameter]`: the candidates' column that is in force."""
        return _columns(series, self)

    def require(self, series: Series) -> None:
        """Raise a LimitError, before any fit, if the series is too large for this model."""
        return

    @property
    def scope(self) -> Scope:
        return "all" if self.all_cues else "cue"

    @property
    def all_signals(self) -> dict[str, str]:
        return {name: each.description for name, each in COMMON_SIGNALS.items()} | {**self.signals}

    def offers(self, response: Response) -> bool:
        return not self.objection_to(response)

    def objection_to(self, response: Response) -> str:
        """Why this response cannot score it, if it cannot."""
        if response.signal not in (known := self.all_signals):
            return f"{self.name} has no signal {response.signal!r}. It has {', '.join(known)}."
        if response.name in self.responses:
            return ""
        if response.needs_belief:
            return f"{self.name} has no {response.name} response."
        if both := {p.name for p in self.parameters} & {p.name for p in response.parameters}:
            return f"{self.name} and the {response.name} response both have a {min(both)!r}."
        return ""

    def adapt(self, response: Response) -> Response:
        """The response as it serves this model."""
        return response

    def held_under(self, response: Response) -> Mapping[str, float]:
        """The parameters of either that no ratings could tell apart, and where they are fixed."""
        return {}

    @abstractmethod
    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        """The expectation on every row, in plain arithmetic. It must not read the ratings.

        Where the parameters make the arithmetic break down, raise an ImpossibleError.
        """

    def score(self, parameters: Mapping[str, float], series: Series, response: Response) -> float:
        """The negative log likelihood of the series' ratings."""
        try:
            return response.nll(self.predict(parameters, series), series, parameters)
        except ImpossibleError:
            return math.inf

    def predict_batch(self, parameters: Mapping[str, Floats], series: Series) -> Floats:
        """Optional: `predict`'s expectancy for many candidates at once, to speed up fitting.

        Each parameter is an array with one value per candidate. The result has a row for each
        candidate and a column for each row of the series. An impossible candidate's row is NaN.
        It serves every response that reads neither a belief nor one of the model's own signals.
        """
        raise NotImplementedError

    def forecast(self, candidates: Floats, series: Series) -> Forecast:
        """The predictions for rows of the model's own parameters. A kernel overrides this."""
        names = [parameter.name for parameter in self.parameters]
        columns = dict(zip(names, candidates.T.copy(), strict=True))
        expectancies = np.asarray(self.predict_batch(columns, series), dtype=np.float64)
        if expectancies.shape != (wanted := (len(candidates), len(series))):
            raise LatentfitError(
                f"{self.name}: predict_batch must return the shape {wanted}, which is "
                f"(candidates, rows), not {expectancies.shape}."
            )
        return Forecast(len(candidates), lambda: to_lanes(expectancies))

    def forecasts_for(self, response: Response) -> bool:
        """Whether `forecast` gives what this response reads."""
        kind = type(self)
        expectancy_is_enough = not response.needs_belief and response.signal in COMMON_SIGNALS
        return kind.forecast is not Model.forecast or (
            kind.predict_batch is not Model.predict_batch and expectancy_is_enough
        )

    def is_batched(self, response: Response) -> bool:
        """Whether `score_batch` is much faster than `score`, which buys a larger search."""
        own_scorer = type(self).score_batch is not Model.score_batch
        return (own_scorer and response.name in self.responses) or (
            self.forecasts_for(response) and response.is_compiled
        )

    def score_batch(self, candidates: Floats, series: Series, response: Response) -> BatchScores:
        """Score each row of `candidates`: the model's parameters, then the response's."""
        names = [p.name for p in self.parameters + response.parameters]
        candidates = self._checked_batch(candidates, response)
        if not (self.forecasts_for(response) and len(candidates)):
            points = (dict(zip(names, row, strict=True)) for row in candidates.tolist())
            return BatchScores(np.array([self.score(point, series, response) for point in points]))

        own, scorer = len(self.parameters), response.scorer(series)
        size = WIDTH * max(1, FORECAST_ROWS // WIDTH // max(1, len(series)))
        unrated = len(series) and not series.n_ratings
        scores, pieces = [], []
        for first in range(0, len(candidates), size):
            chunk = candidates[first : first + size]
            forecast = self.forecast(chunk[:, :own], series)
            nll = scorer(forecast, chunk[:, own:])
            if unrated:
                # No scorer looks at such a series, yet it can make shared parameters impossible.
                nll = nll + 0 * forecast.expectancy[:, 0].ravel()[: forecast.count]
            scores.append(nll)
            if forecast.pieces is not None:
                pieces.append(forecast.pieces)
        return BatchScores(np.concatenate(scores), np.concatenate(pieces) if pieces else None)

    def _checked_batch(self, candidates: Floats, response: Response) -> Floats:
        """Kernels do not check their indices, and compile anew for each kind of array."""
        columns = len(self.parameters + response.parameters)
        if candidates.shape[1:] != (columns,):
            raise ValueError(
                f"Candidates need {columns} columns, not the shape {candidates.shape}."
            )
        return np.ascontiguousarray(candidates, dtype=np.float64)

    def simulate(
        self, parameters: Mapping[str, float], series: Series, response: Response, noise: Floats
    ) -> Series:
        """Replace the series' ratings, given standard normal noise for each row."""
        prediction = self.predict(parameters, series)
        return series.with_ratings(response.draw(prediction, series, parameters, noise))

    def accept(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check a user's values and keep those that `predict` needs."""
        return checked_values(self.parameters, given)


class SampledModel(Model):
    """A model whose predictions are Monte Carlo estimates, so that its likelihood is noisy."""

    particles: ClassVar[int] = 200
    """How many particles one evaluation uses during a fit."""

    @abstractmethod
    def sample(
        self, parameters: Mapping[str, float], series: Series, particles: int, seed: int
    ) -> Prediction:
        """One run. The same seed gives the same run."""

    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        return self.sample(parameters, series, particles=200, seed=0)


@per_series
def _columns(series: Series, model: Model) -> Ints:
    places = {parameter.name: place for place, parameter in enumerate(model.parameters)}
    # A series without rows gets one too, since kernels read the steady parameters from the first.
    columns = np.zeros((max(len(series), 1), len(type(model).parameters)), dtype=np.int64)
    for number, parameter in enumerate(type(model).parameters):
        columns[: len(series), number] = model.per_row(places, parameter.name, series)
    return columns


def checked_values(parameters: tuple[Parameter, ...], given: Mapping[str, Any]) -> dict[str, Any]:
    values, problems = {}, []
    for parameter in parameters:
        name = parameter.name
        try:
            values[name] = float(given[name])
        except (KeyError, TypeError, ValueError):
            problems.append(Problem(f"The parameter {name} needs a number.", field=name))
            continue
        if not parameter.allows(values[name]):
            message = f"{parameter.describe_limits()}, not {values[name]}."
            problems.append(Problem(message, field=name))
    if problems:
        raise SpecError(problems)
    return values


@runtime_checkable
class InfersStructure(Protocol):
    def posteriors(
        self, parameters: Mapping[str, float], series: Series, particles: int, seed: int
    ) -> dict[str, Floats]:
        """Per hidden variable, such as "cause", its posterior as an array `[row, value]`.

        A trial's row sums to 1. A probe is no trial, so its row is NaN.
        """
