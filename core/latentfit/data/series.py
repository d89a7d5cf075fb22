"""A series: the rows that one fit sees, stripped of every label."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from latentfit.data.arrays import Bools, Floats, Ints

SLIDER_LEVELS = 101
NO_SCALE = 0
"""The levels of an amplitude, such as skin conductance."""
LEVELS_COLUMN = "rating_levels"
"""In a table that latentfit wrote: the levels of its ratings, unless they are a slider's."""

Answers = Literal["graded", "binary", "amplitude"]
"""What the ratings are: points on a scale, yes or no, or a measure with no scale."""


def answers_of(ratings: Floats, levels: int) -> Answers:
    """A scale that nobody stated counts as a slider, so there the ratings decide."""
    if levels == NO_SCALE:
        return "amplitude"
    if levels == SLIDER_LEVELS:
        given = ratings[~np.isnan(ratings)]
        return "binary" if len(given) and ((given == 0) | (given == 1)).all() else "graded"
    return "binary" if levels == 2 else "graded"


@dataclass(frozen=True, eq=False)
class Series:
    """Rows in their true order. A rating is given before its row's outcome."""

    outcomes: Floats
    """1 or 0; NaN on a probe, which is scored, teaches nothing and takes no time."""
    ratings: Floats
    """0..1, or amplitudes; NaN where the row is learned from but not scored."""
    cues: Ints
    """Each row's cue, from 0 to `n_cues - 1`. The value `n_cues` marks a break."""
    n_cues: int = 1
    levels: int = SLIDER_LEVELS
    """How many distinct answers the rating scale allows."""
    regressors: Mapping[str, Floats] = field(default_factory=dict)
    """What a response noted of each row when it prepared the whole session."""

    @classmethod
    def of_one_cue(cls, outcomes: Any, ratings: Any, levels: int = SLIDER_LEVELS) -> Self:
        return cls(
            outcomes=np.array(outcomes, dtype=np.float64),
            ratings=np.array(ratings, dtype=np.float64),
            cues=np.zeros(len(outcomes), dtype=np.int64),
            levels=levels,
        )

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def rated(self) -> Bools:
        return ~np.isnan(self.ratings)

    @property
    def n_ratings(self) -> int:
        return int(self.rated.sum())

    def one_cue(self, rows: Ints) -> Self:
        """These rows, as a series of their own."""
        part = self.of_one_cue(self.outcomes[rows], self.ratings[rows], self.levels)
        return replace(part, regressors={name: x[rows] for name, x in self.regressors.items()})

    def with_ratings(self, ratings: Floats) -> Self:
        return replace(self, ratings=ratings)

    def to_json(self) -> dict[str, Any]:
        regressors = {name: values.tolist() for name, values in self.regressors.items()}
        return {
            "outcomes": [None if o != o else int(o) for o in self.outcomes.tolist()],
            # Adding 0.0 turns -0.0 into 0.0, which would otherwise change a fit's identity.
            "ratings": [None if r != r else r + 0.0 for r in self.ratings.tolist()],
            "cues": self.cues.tolist(),
            "n_cues": self.n_cues,
            "levels": self.levels,
            **({"regressors": regressors} if regressors else {}),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            outcomes=np.array(data["outcomes"], dtype=np.float64),
            ratings=np.array(data["ratings"], dtype=np.float64),
            cues=np.array(data["cues"], dtype=np.int64),
            n_cues=data["n_cues"],
            levels=data["levels"],
            regressors={name: np.array(x) for name, x in data.get("regressors", {}).items()},
        )
