"""A model with parameters for each of its parts of a unit: its residuals and its simulations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from latentfit.data.arrays import Floats, Ints
from latentfit.data.prediction import Prediction
from latentfit.data.units import Unit
from latentfit.inference.procedure import method_for
from latentfit.inference.records import Estimate, FitKey, Point
from latentfit.inference.request import FitRequest, random_stream
from latentfit.jobs.fits import fit_request
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.simulation.people import MAX_CORRELATION, autoregressive_noise, lag_one_correlation

# Keeps one wild rating from having an infinite normal score.
QUANTILE_CLIP = 1e-6
# Matching an autocorrelation: the ratings simulated at each of so many trial values.
MATCHED_RATINGS = 3000
MATCHING_GRID = (0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.95, MAX_CORRELATION)


@dataclass(frozen=True, eq=False)
class FittedPart:
    unit: Unit
    positions: Ints
    request: FitRequest
    parameters: Point
    prediction: Prediction

    @classmethod
    def of(
        cls, spec: JobSpec, entry: ModelSpec, part: Unit, positions: Ints, parameters: Point
    ) -> Self:
        request = fit_request(spec, entry, part.series)
        return cls(part, positions, request, parameters, method_for(request).predict(parameters))

    def log_likelihood(self) -> Floats:
        return self.request.response.log_likelihood(
            self.prediction, self.unit.series, self.parameters
        )

    def expected(self) -> Floats:
        return self.request.response.expected(self.prediction, self.unit.series, self.parameters)


@dataclass(frozen=True, eq=False)
class FittedUnit:
    unit: Unit
    parts: list[FittedPart]

    @classmethod
    def find(
        cls, spec: JobSpec, entry: ModelSpec, unit: Unit, estimates: Mapping[FitKey, Estimate]
    ) -> Self | None:
        """None if the unit has no rating, or a rated part of it has no fit."""
        parts = []
        for part, positions in unit.parts(entry):
            if estimate := estimates.get((*part.key, entry.title)):
                parts.append(FittedPart.of(spec, entry, part, positions, estimate.parameters))
            elif part.series.n_ratings:
                return None
        return cls(unit, parts) if parts else None

    def log_likelihood(self) -> Floats:
        values = np.full(len(self.unit.series), np.nan)
        for part in self.parts:
            values[part.positions] = part.log_likelihood()
        return values

    def autocorrelation(self) -> float:
        """Of the ratings' normal scores, from one rating to the next."""
        quantiles = np.full(len(self.unit.series), np.nan)
        for part in self.parts:
            cdf = part.request.response.cdf(part.prediction, part.unit.series, part.parameters)
            quantiles[part.positions] = np.clip(cdf, QUANTILE_CLIP, 1 - QUANTILE_CLIP)
        return lag_one_correlation(ndtri(quantiles[self.unit.series.rated]))

    def matching_autocorrelation(self) -> float:
        """That of the noise under which simulated ratings are as autocorrelated as these.

        Rounding to a few levels hides much of it, and so does a short series.
        """
        if self.parts[0].request.response.drifts:
            return 0.0
        observed, series = self.autocorrelation(), self.unit.series
        repeats = min(100, math.ceil(MATCHED_RATINGS / series.n_ratings))

        def shortfall(correlation: float) -> float:
            # The same noise at each value, which makes this a smooth function.
            rng = random_stream(self.parts[0].request.identity, "matching")
            simulated = (self._rated(self.simulate(correlation, rng)) for _ in range(repeats))
            return observed - float(np.mean([each.autocorrelation() for each in simulated]))

        if observed == 0:
            return 0.0
        # The first crossing. Very slow noise barely moves within a series, so the curve bends back.
        tried: list[tuple[float, float]] = []
        for value in np.copysign(MATCHING_GRID, observed).tolist():
            gap = shortfall(value)
            if gap * observed <= 0:
                before, its_gap = tried[-1] if tried else (value, 0.0)
                return float(before + (value - before) * its_gap / ((its_gap - gap) or 1))
            tried.append((value, gap))
        return min(tried, key=lambda each: abs(each[1]))[0]

    def _rated(self, other: Unit) -> "FittedUnit":
        """The same predictions, with another's ratings."""
        ratings = other.series.ratings
        parts = [replace(p, unit=p.unit.with_ratings(ratings[p.positions])) for p in self.parts]
        return FittedUnit(other, parts)

    def simulate(self, autocorrelation: float, rng: np.random.Generator) -> Unit:
        noise = autoregressive_noise(self.unit.series.rated, autocorrelation, rng)
        ratings = np.full(len(noise), np.nan)
        for part in self.parts:
            ratings[part.positions] = part.request.response.draw(
                part.prediction,
                part.unit.series,
                part.parameters,
                noise[part.positions],
            )
        return self.unit.with_ratings(ratings)
