"""Where the posteriors fall short, in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from latentfit.data.wording import joined
from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.jobs.evidence.sampling import LITTLE_CONTRACTION, UNINFORMED
from latentfit.jobs.evidence.verdicts import flagged
from latentfit.kinds.posterior.tables import MISFIT

COMMON_MISFIT = 0.2
"""The share of fits that must fail a check before it is more than chance."""


def misfits(checks: pd.DataFrame) -> Iterator[str]:
    for model, rows in checks[checks["statistic"].isin(STATISTICS)].groupby("model", sort=False):
        failed = (rows["p_value"] <= MISFIT).groupby(rows["statistic"], sort=False)
        common = [
            f"the {STATISTICS[str(name)]} ({marks.sum():,} of {len(marks):,} series)"
            for name, marks in failed
            if marks.mean() >= COMMON_MISFIT
        ]
        if common:
            yield (
                f"Ratings simulated from {model} differ from the real ones (p ≤ {MISFIT}) in "
                f"{joined(common)}."
            )


def uninformed(posterior: pd.DataFrame) -> Iterator[str]:
    little = flagged(posterior, UNINFORMED).groupby(
        [posterior["model"], posterior["parameter"]], sort=False
    )
    counts = little.agg(["sum", "size"]).reset_index()
    counts = counts[counts["sum"] > 0].sort_values("sum", ascending=False, kind="stable")
    named = [
        f"{row['parameter']} of {row['model']} ({row['sum']:,} of {row['size']:,} series)"
        for row in counts.to_dict("records")
    ]
    if named:
        yield (
            f"The ratings tell little about {joined(named)}. There the interval is mostly the "
            f"prior's (contraction under {LITTLE_CONTRACTION})."
        )
