"""Models that can show the hidden structure that they inferred."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from latentfit.data.arrays import Floats
from latentfit.data.series import Series


@runtime_checkable
class InfersStructure(Protocol):
    def posteriors(
        self, parameters: Mapping[str, float], series: Series, particles: int, seed: int
    ) -> dict[str, Floats]:
        """Per hidden variable, such as "cause", its posterior as an array `[row, value]`.

        A trial's row sums to 1. A probe is no trial, so its row is NaN.
        """
