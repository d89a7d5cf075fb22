"""The signals that follow from any model's prediction. A model may declare more of its own."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from latentfit.data.arrays import Floats

PREDICTION = "prediction"


class CommonSignal(NamedTuple):
    description: str
    of: Callable[[Floats, Floats], Floats]
    """From the predictions and the outcomes."""
    needs_outcome: bool = False
    """If so, a probe has none."""


COMMON_SIGNALS: Mapping[str, CommonSignal] = {
    PREDICTION: CommonSignal("The expectancy of the outcome", lambda p, _: p),
    "prediction_error": CommonSignal("The outcome less the prediction", lambda p, o: o - p, True),
    "uncertainty": CommonSignal("p (1 - p), for the prediction p", lambda p, _: p * (1 - p)),
}


def needs_outcome(signal: str) -> bool:
    return signal in COMMON_SIGNALS and COMMON_SIGNALS[signal].needs_outcome
