"""What a model expects on each row of a series."""

from dataclasses import dataclass
from typing import Any

from latentfit.data.arrays import Floats, Ints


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

    def columns(self) -> dict[str, Any]:
        """The arrays that users see, under their column names."""
        named = {"prediction": self.expectancy, "sd": self.sd, "state": self.state}
        return {name: values for name, values in named.items() if values is not None}
