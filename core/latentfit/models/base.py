"""What a model must declare, and what it gets in return."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.errors import LatentfitError, Problem, SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.responses import Response, ResponseName


class BatchScores(NamedTuple):
    nll: Floats
    pieces: Ints | None = None
    """For a piecewise likelihood: per candidate, a key to the piece that it lies in."""


class Model(ABC):
    """A learning model. Subclasses declare the class attributes and write `predict`."""

    name: ClassVar[str]
    description: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]]
    version: ClassVar[int] = 1
    """Raise it with any change to the numbers, so that old fits are not reused."""
    responses: ClassVar[tuple[ResponseName, ...]] = ("gaussian",)
    """The responses that can score this model, its own first."""
    all_cues: ClassVar[bool] = False
    """Whether the model sees all of a session's cues in one sequence."""
    creates_states: ClassVar[bool] = False
    """Whether it can leave its first state. Recovery counts the simulations that never do."""
    preset: ClassVar[Mapping[str, float]] = {}
    """Values for simulation. Without them, people are drawn from the typical ranges."""
    corners: ClassVar[tuple[Mapping[str, tuple[float, float]], ...]] = ()
    """Small parts of the bounds that can hide an optimum. Each gets a search of its own."""
    search_seconds: ClassVar[float] = 2.0
    restart_seconds: ClassVar[float] = 1.0
    """Rough CPU costs on 200 rows. They size tasks and estimates, and never change a result."""

    @abstractmethod
    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        """The expectation on every row, in plain arithmetic. It must not read the ratings."""

    def score(self, parameters: Mapping[str, float], series: Series, response: Response) -> float:
        """The negative log likelihood of the series' ratings."""
        return response.nll(self.predict(parameters, series), series, parameters)

    def predict_batch(self, parameters: Mapping[str, Floats], series: Series) -> Floats:
        """Optional: `predict`'s expectancy for many candidates at once, to speed up fitting.

        Each parameter is an array with one value per candidate. The result has a row for each
        candidate and a column for each row of the series. It serves the gaussian response.
        """
        raise NotImplementedError

    def is_batched(self, response: Response) -> bool:
        """Whether `score_batch` is much faster than `score`, which buys a larger search."""
        return type(self).score_batch is not Model.score_batch or (
            type(self).predict_batch is not Model.predict_batch and response.name == "gaussian"
        )

    def score_batch(self, candidates: Floats, series: Series, response: Response) -> BatchScores:
        """Score each row of `candidates`: the model's parameters, then the response's."""
        names = [p.name for p in self.parameters + response.parameters]
        candidates = self._checked_batch(candidates, response)
        if type(self).predict_batch is Model.predict_batch or response.name != "gaussian":
            points = (dict(zip(names, row, strict=True)) for row in candidates.tolist())
            return BatchScores(np.array([self.score(point, series, response) for point in points]))

        from latentfit.kernels.scoring import rating_terms, score_expectancies

        columns = dict(zip(names, candidates.T.copy(), strict=True))
        expectancies = np.ascontiguousarray(self.predict_batch(columns, series), dtype=np.float64)
        if expectancies.shape != (wanted := (len(candidates), len(series))):
            raise LatentfitError(
                f"{self.name}: predict_batch must return the shape {wanted}, which is "
                f"(candidates, rows), not {expectancies.shape}."
            )
        sigmas = columns["sigma"].reshape(-1, 1)
        nll = score_expectancies(expectancies, sigmas, rating_terms(series, response))
        return BatchScores(nll.ravel()[: len(candidates)])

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
