"""Where the posteriors fall short, in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.jobs.evidence.sampling import LITTLE_CONTRACTION, UNINFORMED
from latentfit.jobs.evidence.verdicts import flagged
from latentfit.jobs.table_layout import HUNDREDTHS
from latentfit.kinds.posterior.tables import MISFIT
from latentfit.responses.base import Response
from latentfit.responses.beta import BetaResponse
from latentfit.responses.gaussian import GaussianResponse
from latentfit.wording import joined

COMMON_MISFIT = 0.2
"""The share of fits that must fail a check before it is more than chance."""
OTHER_MODELS = "Compare other models before you interpret this one's parameters."


def misfits(checks: pd.DataFrame, response: Response | None) -> Iterator[str]:
    """A check's size is that of the middle one among the series that fail it."""
    advised: set[str] = set()
    for model, rows in checks[checks["statistic"].isin(STATISTICS)].groupby("model", sort=False):
        common, steps = [], []
        for name, own in rows.groupby("statistic", sort=False):
            failed = own[own["p_value"] <= MISFIT]
            if len(failed) < COMMON_MISFIT * len(own):
                continue
            gaps = (failed["observed"] - failed["predicted"]).abs().to_numpy()
            middle = failed.iloc[gaps.argsort()[len(gaps) // 2]]
            common.append(
                f"the {STATISTICS[str(name)]} ({len(failed):,} of {len(own):,} series; "
                f"{'typically ' * (len(failed) > 1)}{HUNDREDTHS(middle['observed'])} real against "
                f"{HUNDREDTHS(middle['predicted'])} simulated)"
            )
            if (step := _next_step(str(name), response)) not in advised:
                advised.add(step)
                steps.append(step)
        if common:
            said = f"Ratings simulated from {model} differ from the real ones (p ≤ {MISFIT}) in"
            yield " ".join([said, f"{joined(common)}.", *steps])


def _next_step(statistic: str, response: Response | None) -> str:
    if not isinstance(response, GaussianResponse | BetaResponse):
        return OTHER_MODELS
    if statistic == "share_repeated":
        return "No response models repeating a rating as a habit, so report that as a limit."
    if statistic == "lag_1_correlation":
        other = "correlated" if response.name == "anchored" else "anchored"
        return f"See whether the {other} response has the higher evidence."
    if statistic in ("mean", "sd") and isinstance(response, GaussianResponse):
        return OTHER_MODELS if response.unscaled else "See whether rescaling raises the evidence."
    return OTHER_MODELS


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
