"""The matrices and correlations of a recovery study."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

MODEL_COLUMNS = [
    "generator", "fitted", "wins", "proportion", "mean_bic", "simulations",
    "proportion_low", "proportion_high", "inversion", "inversion_low", "inversion_high",
]  # fmt: skip
RATE_COLUMNS = [
    "generator", "simulations", "recovery_rate", "single_state", "rate_without_single_state",
]  # fmt: skip
PARAMETER_COLUMNS = ["model", "parameter", "pearson", "spearman", "bias", "rmse", "n"]


def recovery_tables(simulations: pd.DataFrame, points: pd.DataFrame) -> dict[str, pd.DataFrame]:
    winners = simulations.loc[
        simulations.groupby(["generator", "simulation"], sort=False)["bic"].idxmin()
    ]
    return {
        "model_recovery": pd.DataFrame(_matrix(simulations, winners), columns=MODEL_COLUMNS),
        "recovery_rates": pd.DataFrame(_rates(winners), columns=RATE_COLUMNS),
        "parameter_recovery": pd.DataFrame(_parameters(points), columns=PARAMETER_COLUMNS),
    }


def _matrix(simulations: pd.DataFrame, winners: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for (generator, fitted), cell in simulations.groupby(["generator", "fitted"], sort=False):
        won = winners[winners["fitted"] == fitted]
        wins = int((won["generator"] == generator).sum())
        proportion, *interval = _share(wins, len(cell))
        mean_bic = cell["bic"].mean()
        yield (
            generator, fitted, wins, proportion, mean_bic, len(cell),
            *interval, *_share(wins, len(won)),
        )  # fmt: skip


def _share(count: int, total: int) -> tuple[float, float, float]:
    """A proportion with its 95% Wilson interval."""
    if total == 0:
        return np.nan, np.nan, np.nan
    interval = stats.binomtest(count, total).proportion_ci(method="wilson")
    return count / total, interval.low, interval.high


def _rates(winners: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for generator, own in winners.groupby("generator", sort=False):
        recovered = own["fitted"] == generator
        if own["single_state"].isna().all():
            yield generator, len(own), recovered.mean(), np.nan, np.nan
        else:
            single = own["single_state"].astype(bool)
            yield generator, len(own), recovered.mean(), single.sum(), recovered[~single].mean()


def _parameters(points: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for (model, parameter), pairs in points.groupby(["model", "parameter"], sort=False):
        true, recovered = pairs["true"], pairs["recovered"]
        varies = len(pairs) > 2 and true.nunique() > 1 and recovered.nunique() > 1
        pearson = true.corr(recovered) if varies else np.nan
        spearman = true.rank().corr(recovered.rank()) if varies else np.nan
        error = recovered - true
        rmse = np.sqrt((error**2).mean())
        yield model, parameter, pearson, spearman, error.mean(), rmse, len(pairs)
