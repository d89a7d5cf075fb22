"""The white coordinates of `kernels.hierarchy`, for a group of chains.

With z held, effects are stuck where the series are weakly measured; with the standardised
deviations held, where they are well measured. With the white coordinates held, each series
follows the effects just as far as its data let it.
"""

from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.inference.population.hierarchy import Hierarchy
from latentfit.inference.population.position import Position
from latentfit.inference.population.tuning import Tuning


class White(NamedTuple):
    people: Floats
    series: Floats
    log_density: Floats
    """Per chain: that of these coordinates, given the effects and no data."""


class Whitener:
    def __init__(self, hierarchy: Hierarchy, tuning: Tuning) -> None:
        from latentfit.kernels.hierarchy import transform

        self._hierarchy, self._kernel = hierarchy, transform
        self._sites = tuning.precision, tuning.shift, hierarchy.starts

    def whitened(self, at: Position) -> White:
        centres = self._hierarchy.centres(at.coefficients)
        e = at.z - centres - at.a[self._hierarchy.person]
        deviations = at.a / at.sds[0], e / at.sds[-1]
        people, series, log_jacobian = self._transform(centres, at.sds, *deviations, to_white=True)
        return White(people, series, log_jacobian - self._energy(*deviations))

    def coloured(
        self, coefficients: Floats, sds: Floats, people: Floats, series: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """a, z, and the white coordinates' log density."""
        z = self._hierarchy.centres(coefficients)
        people, series, log_jacobian = self._transform(z, sds, people, series, to_white=False)
        a = people * sds[0]
        z += a if len(sds) == 1 else a[self._hierarchy.person] + series * sds[1]
        return a, z, log_jacobian - self._energy(people, series)

    def _energy(self, *deviations: Floats) -> Floats:
        used = deviations[: self._hierarchy.levels]
        return np.asarray(sum(np.einsum("upc,upc->c", each, each) for each in used) / 2)

    def _transform(self, *arrays: Floats, to_white: bool) -> tuple[Floats, Floats, Floats]:
        centres, sds, people, series = map(np.ascontiguousarray, arrays)
        return self._kernel(*self._sites, centres, sds, people, series, to_white)
