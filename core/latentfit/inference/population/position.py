"""Where a group of chains stands. Every array's last axis is the chain."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from latentfit.data.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Position:
    coefficients: Floats
    """`[parameter, term, chain]`"""
    sds: Floats
    """`[level, parameter, chain]`: of people, and then of series."""
    a: Floats
    """`[person, parameter, chain]`"""
    z: Floats
    """`[series, parameter, chain]`"""
    log_likelihood: Floats
    """`[series, chain]`"""

    def taking(self, other: Self, chains: Bools) -> Self:
        names = (each.name for each in fields(self))
        return type(self)(*(np.where(chains, getattr(other, n), getattr(self, n)) for n in names))

    @property
    def effects(self) -> Floats:
        """`[parameter, terms and then SDs, chain]`"""
        return np.concatenate([self.coefficients, self.sds.transpose(1, 0, 2)], axis=1)
