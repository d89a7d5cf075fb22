"""A target's likelihood as a function of many points at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.parameters import Cube
from latentfit.inference.request import Checkpoint
from latentfit.inference.target import Target

# The work between two checkpoints, as candidates times rows. It also bounds the memory.
BATCHED_ROWS, PLAIN_ROWS = 500_000, 1_000


class Sample(NamedTuple):
    """Points in the search's unit cube, with their scores."""

    units: Floats
    nll: Floats
    pieces: Ints
    """The model's keys. Where it gives none, points of equal likelihood share a key."""

    def take(self, rows: Ints) -> "Sample":
        return Sample(self.units[rows], self.nll[rows], self.pieces[rows])


Sampler = Callable[[Floats], Sample]


def joined(*samples: Sample) -> Sample:
    units, nll, pieces = zip(*samples, strict=True)
    return Sample(np.concatenate(units), np.concatenate(nll), np.concatenate(pieces))


class Objective:
    """A target as the search sees it: on the search's scales, in chunks between checkpoints."""

    def __init__(self, target: Target, checkpoint: Checkpoint) -> None:
        self.target, self._checkpoint = target, checkpoint
        self.cube = Cube(target.free, for_search=True)
        self.dimensions = len(target.free)
        self.batched = target.is_batched
        self.completed = target.completed
        self.is_free = np.array([p in target.free for p in target.parameters], bool)
        rows = BATCHED_ROWS if self.batched else PLAIN_ROWS
        self._chunk = max(1, rows // len(target.series))

    def sample(self, units: Floats) -> Sample:
        """Score points of the cube. One outside it moves onto the nearest face, a bound."""
        inside = np.clip(units, 0.0, 1.0)
        nll, pieces = self._score(self.completed(self.cube.to_values(inside)))
        return Sample(inside, nll, nll.view(np.int64).copy() if pieces is None else pieces)

    def nll(self, candidates: Floats) -> Floats:
        """Score rows that hold every parameter's value."""
        return self._score(candidates)[0]

    def _score(self, candidates: Floats) -> tuple[Floats, Ints | None]:
        scores, keys = [], []
        for first in range(0, len(candidates), self._chunk):
            self._checkpoint()
            nll, pieces = self.target.nll_batch(candidates[first : first + self._chunk])
            scores.append(nll)
            if pieces is not None:
                keys.append(pieces)
        return np.concatenate(scores), np.concatenate(keys) if keys else None
