"""One model's score minus another's, series by series."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES

SIGNIFICANT = 0.05


@dataclass(frozen=True, eq=False)
class Contrast:
    first: str
    second: str
    series: pd.DataFrame
    """Indexed by series. `difference` is the first minus the second, so positive for the second.

    A tested one has `p_value`, and the `low` and `high` of the differences that noise gives.
    """

    @property
    def is_tested(self) -> bool:
        return "p_value" in self.series

    def repeats(self, other: "Contrast") -> bool:
        mine, theirs = (contrast.series["difference"].sort_index() for contrast in (self, other))
        same_models = (self.first, self.second) == (other.first, other.second)
        return same_models and mine.index.equals(theirs.index) and np.allclose(mine, theirs)


def contrast(table: pd.DataFrame, score: str, first: str, second: str) -> Contrast:
    wide = table.pivot(index=SERIES, columns="model", values=score).astype(float)
    wide = wide.reindex(columns=[first, second])
    return Contrast(first, second, (wide.iloc[:, 0] - wide.iloc[:, 1]).to_frame("difference"))


def with_leaders(table: pd.DataFrame, score: str) -> Iterator[Contrast]:
    """Each pair that holds the model with the lowest total, or the one most often lowest."""
    models = table["model"].unique()
    wide = table.pivot(index=SERIES, columns="model", values=score)[models].astype(float).dropna()
    leaders = {wide.sum().idxmin(), *wide.idxmin(axis=1).mode()}
    pairs = (pair for pair in combinations(models, 2) if leaders.intersection(pair))
    return (contrast(table, score, *pair) for pair in pairs)
