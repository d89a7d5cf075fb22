"""Ratings, yes-or-no answers or amplitudes, on the part of a panel that runs from 0 to 1."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from latentfit.data.series import Answers
from latentfit.data.trials import Trials
from latentfit.data.units import answers_in
from latentfit.drawing import canvas
from latentfit.drawing.colours import INK
from latentfit.responses.base import Response

RUNNING_ANSWERS = 7
NAMES = {"graded": "Rating", "binary": "Answer", "amplitude": "Scored amplitude"}


@dataclass(frozen=True)
class RatingAxis:
    answers: Answers
    title: str
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, trials: Trials, response: Response, shown: Any) -> Self:
        """`shown` holds every value to be drawn, so that a figure's panels share one scale."""
        answers = answers_in(trials)
        if answers == "amplitude":
            values = np.asarray(shown, dtype=float)
            low, high = np.nanmin(values, initial=-1), np.nanmax(values, initial=1)
            return cls(answers, "Amplitude, in SDs", math.floor(low), math.ceil(high))
        return cls(answers, "Expectancy" if "graded" in response.takes else "Chance of a yes")

    def height(self, values: Any) -> Any:
        return (values - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> dict[float, str]:
        values = np.array([1, 0.5, 0])
        if self.answers == "amplitude":
            values = np.asarray(MaxNLocator(4, integer=True).tick_values(self.low, self.high))
        return {
            self.height(value): f"{value + 0.0:g}".replace("-", "\N{MINUS SIGN}")
            for value in values.tolist()
            if self.low <= value <= self.high
        }

    def legend(self) -> dict[str, Artist]:
        keys: dict[str, Artist] = {NAMES[self.answers]: canvas.marker_key(INK, markersize=3)}
        if self.answers == "binary":
            keys[f"Share of yes in {RUNNING_ANSWERS} answers"] = canvas.line_key(INK, linewidth=0.9)
        return keys

    def draw(self, axes: Axes, trials: Any, scored: Any) -> None:
        values = pd.Series(self.height(np.asarray(scored, dtype=float)), index=trials)
        canvas.dots(axes, values.index, values, INK, markersize=3, alpha=0.75, zorder=4)
        if self.answers == "binary":
            share = values.dropna().rolling(RUNNING_ANSWERS, center=True, min_periods=1).mean()
            axes.plot(share.index, share, color=INK, linewidth=0.9, zorder=4)
