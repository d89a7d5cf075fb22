"""A model with parameters for each of its parts of a unit: its residuals and its simulations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from latentfit.data.arrays import Floats, Ints
from latentfit.data.prediction import Prediction
from latentfit.data.units import Unit
from latentfit.inference.outcome import Estimate, Point
from latentfit.inference.procedure import method_for
from latentfit.inference.request import FitRequest
from latentfit.jobs.fits import FitKey, fit_request
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.simulation.noise import autoregressive_noise, lag_one_correlation

# Keeps one wild rating from having an infinite normal score.
QUANTILE_CLIP = 1e-6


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
