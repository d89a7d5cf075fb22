"""A measure with no scale, such as skin conductance: linear in a signal, and habituating."""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np
from pydantic import Field
from scipy.special import ndtr, ndtri

from latentfit.data.arrays import Floats
from latentfit.data.parameters import LOG, Parameter
from latentfit.data.prediction import PREDICTION, Prediction, needs_outcome
from latentfit.data.series import Series
from latentfit.kernels.forecast import Forecast, to_lanes
from latentfit.responses.base import Options, Response, Scorer

DECIMALS = 10
"""Standardised values are rounded, so that another unit gives the same floats, and so seeds."""
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class AmplitudeOptions(Options):
    signal: str = Field(
        PREDICTION,
        max_length=100,
        title="Signal",
        description="Which of the model's signals the amplitude follows.",
    )
    score_shocked: bool = Field(
        False,
        title="Score shocked trials",
        description="By default they are not scored, since the shock itself moves the measure.",
    )


class AmplitudeResponse(Response):
    name = "amplitude"
    description = "For skin conductance, pupil size or startle: a signal of the model, plus noise."
    parameters = (
        Parameter(
            "baseline",
            (-4, 4),
            "The standardised amplitude at a signal of 0, on a cue's first trial",
            limits=(-1e3, 1e3),
            typical=(-1, 0),
        ),
        Parameter(
            "gain",
            (0, 10),
            "How much the amplitude rises with the signal",
            limits=(-1e3, 1e3),
            typical=(1, 3),
        ),
        Parameter(
            "habituation",
            (-3, 3),
            "How much it falls from a cue's first trial to its last",
            limits=(-1e3, 1e3),
            typical=(0, 1),
        ),
        Parameter(
            "sigma",
            (0.1, 2),
            "The SD of a standardised amplitude around its mean",
            scale=LOG,
            limits=(1e-4, 100),
            typical=(0.5, 0.9),
        ),
    )
    preset = MappingProxyType({"baseline": -0.75, "gain": 2.0, "habituation": 0.5, "sigma": 0.7})
    takes = ("amplitude",)
    held_if_flat = MappingProxyType({"gain": 0.0})
    options_type = AmplitudeOptions
    options: AmplitudeOptions

    @property
    def method(self) -> str:  # type: ignore[override]
        shocked = (
            "Shocked trials were included."
            if self.options.score_shocked
            else "Shocked trials were learned from, but left out of the standardising and scoring."
        )
        return (
            "Amplitudes were standardised within each participant's session, over all cues. Each "
            "was scored as normal with SD sigma around baseline + gain x - habituation t, where x "
            f"is the model's {self.signal.replace('_', ' ')}, and t runs from 0 to 1 over the "
            f"cue's measured trials in that session. {shocked}"
        )

    def prepare(self, session: Series) -> Series:
        counted = session.rated & (self.options.score_shocked | ~(session.outcomes > 0))
        scores = np.full(len(session), np.nan)
        scores[counted] = _standardised(session.ratings[counted])
        scores[np.isnan(session.outcomes) & needs_outcome(self.signal)] = np.nan
        # The places are noted now, so that leaving a row unscored moves no other.
        return replace(session, ratings=scores, regressors={"place": _places(session)})

    def expected(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        x, t = prediction.signal(self.signal, series.outcomes), _places(series)
        return parameters["baseline"] + parameters["gain"] * x - parameters["habituation"] * t

    def log_likelihood(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        z = self._residuals(prediction, series, parameters)
        return -(z**2) / 2 - math.log(parameters["sigma"]) - LOG_ROOT_TWO_PI

    def cdf(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        return np.asarray(ndtr(self._residuals(prediction, series, parameters)))

    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        noise = parameters["sigma"] * ndtri(np.clip(at, 1e-16, 1 - 1e-16))
        return np.asarray(self.expected(prediction, series, parameters) + noise)

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_amplitude

        rows = np.flatnonzero(series.rated)
        terms = rows, series.ratings[rows], _places(series)[rows]

        def score(forecast: Forecast, values: Floats) -> Floats:
            signal = forecast.signal(self.signal, series.outcomes)
            return score_amplitude(signal, to_lanes(values), *terms).ravel()[: forecast.count]

        return score

    def chance_nll(self, series: Series) -> float:
        """With no scale to guess over, that of the session's own mean and SD."""
        return float((series.ratings[series.rated] ** 2 / 2 + LOG_ROOT_TWO_PI).sum())

    def _residuals(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        means = self.expected(prediction, series, parameters)
        return (series.ratings - means) / parameters["sigma"]


def _standardised(values: Floats) -> Floats:
    """NaN throughout where they do not vary, as in a person who never responds."""
    if len(values) < 2 or values.min() == values.max():
        return np.full(len(values), np.nan)
    # In some units, the squares would overflow or vanish.
    scaled = values / np.abs(values).max()
    return np.asarray(np.round((scaled - scaled.mean()) / scaled.std(ddof=1), DECIMALS))


def _places(series: Series) -> Floats:
    """From 0 on a cue's first measured row to 1 on its last. Other rows lie between those."""
    if "place" in series.regressors:
        return series.regressors["place"]
    places = np.zeros(len(series))
    for cue in range(series.n_cues):
        rows = np.flatnonzero(series.cues == cue)
        if len(measured := rows[series.rated[rows]]):
            places[rows] = np.interp(rows, measured, np.linspace(0, 1, len(measured)))
    return places
