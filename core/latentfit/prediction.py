"""What a model expects on each row of a series."""

from dataclasses import dataclass

from latentfit.arrays import Floats, Ints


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
