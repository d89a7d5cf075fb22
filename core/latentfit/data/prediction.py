"""What a model expects on each row of a series, and the signals that follow from that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from latentfit.data.arrays import Floats, Ints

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


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each array has one value per row, as it stands before that row's outcome."""

    expectancy: Floats
    """The predicted rating, 0..1."""
    belief: tuple[Floats, Floats] | None = None
    """The (a, b) of a Beta belief. The beta response needs it."""
    sd: Floats | None = None
    state: Ints | None = None
    """The active state, numbered from 1 in order of creation."""
    signals: Mapping[str, Floats] = field(default_factory=dict)
    """Those that the model declares, by name."""

    @classmethod
    def interleaved(cls, parts: Sequence[tuple[Ints, "Prediction"]]) -> Self:
        """From predictions that each cover some rows of a series, and together all."""
        order = np.argsort(np.concatenate([rows for rows, _ in parts]))

        def joined(arrays: Sequence[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays, axis=-1)[..., order]

        each = [prediction for _, prediction in parts]
        belief = joined([prediction.belief for prediction in each])
        return cls(
            expectancy=joined([prediction.expectancy for prediction in each]),
            belief=None if belief is None else (belief[0], belief[1]),
            sd=joined([prediction.sd for prediction in each]),
            state=joined([prediction.state for prediction in each]),
            signals={name: joined([p.signals[name] for p in each]) for name in each[0].signals},
        )

    def signal(self, name: str, outcomes: Floats) -> Floats:
        if name in COMMON_SIGNALS:
            return COMMON_SIGNALS[name].of(np.asarray(self.expectancy), outcomes)
        return np.asarray(self.signals[name])

    def all_signals(self, outcomes: Floats) -> dict[str, Floats]:
        return {name: self.signal(name, outcomes) for name in (*COMMON_SIGNALS, *self.signals)}

    def columns(self) -> dict[str, Any]:
        """The arrays that users see, under their column names."""
        named = {"prediction": self.expectancy, "sd": self.sd, "state": self.state}
        return {name: values for name, values in named.items() if values is not None}
