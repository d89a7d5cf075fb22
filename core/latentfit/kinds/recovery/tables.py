"""The matrices and correlations of a recovery study."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import wins_and_ties

MODEL_COLUMNS = [
    "generator", "fitted", "wins", "proportion", "mean_bic", "simulations",
    "proportion_low", "proportion_high", "inversion", "inversion_low", "inversion_high", "ties",
]  # fmt: skip
RATE_COLUMNS = [
    "generator", "simulations", "recovery_rate", "single_state", "rate_without_single_state",
]  # fmt: skip
PARAMETER_COLUMNS = ["model", "parameter", "pearson", "spearman", "bias", "rmse", "n"]


def recovery_tables(simulations: pd.DataFrame, points: pd.DataFrame) -> dict[str, pd.DataFrame]:
    marked = _marked(simulations)
    own = marked[marked["generator"] == marked["fitted"]]
    tables = {
        "model_recovery": pd.DataFrame(_matrix(marked), columns=MODEL_COLUMNS),
        "recovery_rates": pd.DataFrame(_rates(own), columns=RATE_COLUMNS),
        "parameter_recovery": pd.DataFrame(_parameters(points), columns=PARAMETER_COLUMNS),
    }
    if simulations["fitted"].nunique() == 1:  # A lone model has beaten nothing.
        tables["model_recovery"][["wins", *MODEL_COLUMNS[6:], "proportion"]] = np.nan
        tables["recovery_rates"][["recovery_rate", "rate_without_single_state"]] = np.nan
    return tables


def _marked(simulations: pd.DataFrame) -> pd.DataFrame:
    marked = simulations.assign(won=False, tied=False)
    scores = simulations.reindex(columns=["bic", "bic_se"], fill_value=0).to_numpy(float)
    if groups := simulations.groupby(["generator", "simulation"]).indices:
        rows = np.array(list(groups.values()))
        found = wins_and_ties(scores[rows, 0], scores[rows, 1] ** 2)
        marked.iloc[rows.ravel(), -2:] = np.stack(found, axis=-1).reshape(-1, 2)
    return marked


def _matrix(marked: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    all_wins = marked.groupby("fitted")["won"].sum().to_dict()
    for (generator, fitted), cell in marked.groupby(["generator", "fitted"], sort=False):
        wins = int(cell["won"].sum())
        proportion, *interval = _share(wins, len(cell))
        yield (
            generator, fitted, wins, proportion, cell["bic"].mean(), len(cell),
            *interval, *_share(wins, all_wins[fitted]), int(cell["tied"].sum()),
        )  # fmt: skip


def _share(count: int, total: int) -> tuple[float, float, float]:
    """A proportion with its 95% Wilson interval."""
    if total == 0:
        return np.nan, np.nan, np.nan
    # scipy.stats takes a second to import.
    from scipy import stats

    interval = stats.binomtest(count, total).proportion_ci(method="wilson")
    return count / total, interval.low, interval.high


def _rates(own_fits: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for generator, own in own_fits.groupby("generator", sort=False):
        recovered = own["won"]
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
