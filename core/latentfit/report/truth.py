"""A simulated table's true parameters, against what a job made of them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.jobs.contents import free_estimates
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.section import Drawing, Section
from latentfit.kinds.fit.section import FitSection

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRUE = "true_"
"""It begins the name of each covariate that `simulate` adds."""


def true_values(section: Section, kind: str) -> list[Drawing]:
    """For the fits, and for any section that has each person's posterior."""
    estimates: Callable[[], pd.DataFrame]
    if isinstance(section, FitSection):
        name, estimate = "true_values", "fitted value"
        estimates = partial(free_estimates, section.whole)
    elif "posterior" in section.job.stored:
        name, estimate = f"true_values_{kind}", "posterior mean"
        estimates = partial(_posterior_means, section)
    else:
        return []
    caption = (
        f"Each point is one series' {estimate}, against the value that it was simulated with. A "
        "perfect estimate lies on the line."
    )
    pairs = partial(_pairs, section.whole, estimates)
    draw = partial(_figure, section.whole, pairs)
    return [Drawing(name, "True and estimated values", caption, draw, pairs)]


def _posterior_means(section: Section) -> pd.DataFrame:
    return section.selected("posterior").rename(columns={"mean": "value"})


def _pairs(result: JobResult, estimates: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    if result.trials:
        people = result.trials.covariates.astype({"participant": str}).groupby("participant")
        truth = people.first(numeric_only=True).filter(regex=f"^{TRUE}")
        truth = truth.rename(columns=lambda name: name.removeprefix(TRUE)).reset_index()
        if len(truth.columns) > 1:
            known = truth.melt("participant", var_name="parameter", value_name="true").dropna()
            own = estimates()[["participant", "model", "parameter", "value"]].merge(known)
            if not own.empty:
                return own.rename(columns={"value": "recovered"})
    raise SpecError("The table has the true value of no parameter that was estimated.")


def _figure(result: JobResult, pairs: Callable[[], pd.DataFrame]) -> "Figure":
    from latentfit.analysis.power import pearson
    from latentfit.kinds.recovery.figures import parameter_recovery

    table, rows = pairs(), []
    for key, own in table.groupby(["model", "parameter"]):
        values = own[["true", "recovered"]].to_numpy(float).T
        rows.append((*key, float(pearson(*values)) or None))
    summary = pd.DataFrame(rows, columns=["model", "parameter", "pearson"])
    return parameter_recovery(result, table, summary)
