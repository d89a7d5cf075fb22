"""A posterior job's tables as readers see them, and what they show over all people."""

from collections.abc import Iterator

import pandas as pd

from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.jobs.evidence.sampling import LITTLE_CONTRACTION, UNINFORMED, UNSETTLED
from latentfit.jobs.evidence.verdicts import flagged
from latentfit.jobs.evidence.weighed import BAYES_FACTORS, BY_GROUP, BY_SERIES
from latentfit.jobs.table_layout import (
    FIGURES,
    FLAGS,
    HUNDREDTHS,
    LABELS,
    MODEL,
    WHOLE,
    Column,
    Layout,
    p_figures,
)
from latentfit.responses.base import Response
from latentfit.responses.beta import BetaResponse
from latentfit.responses.gaussian import GaussianResponse
from latentfit.wording import joined

MISFIT = 0.05
CELL = {"session": LABELS["session"], "cue": LABELS["cue"], **MODEL}
FITS = {"n_fits": Column("Fits", WHOLE)}
UNSETTLED_FITS = {"unsettled": Column("Unsettled", WHOLE)}
INTERVAL = {"lower": Column("2.5%", FIGURES), "upper": Column("97.5%", FIGURES)}

LAYOUTS = (
    BY_GROUP,
    Layout(
        "posterior_summary",
        "Parameters across people",
        "The median and range of people's posterior means, and the median of their posterior SDs. "
        "Contraction is 1 where the ratings pin a parameter down, and 0 where they leave its "
        f"prior as wide as it was. Under {LITTLE_CONTRACTION}, they tell little.",
        {
            **CELL, "parameter": Column("Parameter"), **FITS,
            "median": Column("Median", FIGURES),
            "lowest": Column("Lowest", FIGURES),
            "highest": Column("Highest", FIGURES),
            "median_sd": Column("Posterior SD", FIGURES),
            "median_contraction": Column("Contraction", HUNDREDTHS),
            UNINFORMED: Column("Tell little", WHOLE),
            **UNSETTLED_FITS,
        },
    ),
    BAYES_FACTORS,
    BY_SERIES,
    Layout(
        "posterior",
        "Posteriors",
        "An implied learning rate is the share of its error by which the prediction moves, and "
        "can be set side by side across models.",
        {
            **LABELS, **MODEL,
            "parameter": Column("Parameter"),
            "mean": Column("Mean", FIGURES),
            "sd": Column("SD", FIGURES),
            "median": Column("Median", FIGURES),
            **INTERVAL,
            "contraction": Column("Contraction", HUNDREDTHS),
            **FLAGS,
        },
        detail="series",
    ),
    Layout(
        "predictive_checks",
        "Predictive checks",
        "Each statistic of the ratings, against its spread over simulated repeats of the person. "
        "A small two-sided p says that the model does not reproduce it: if the gap matters to "
        "your claim, try another model or response. The file also has any reversal-locked curves.",
        {
            **LABELS, **MODEL,
            "statistic": Column("Statistic"),
            "observed": Column("Observed", FIGURES),
            "predicted": Column("Simulated", FIGURES),
            **INTERVAL,
            "p_value": Column("p", p_figures),
            **FLAGS,
        },
        detail="series",
        only=lambda table: table["statistic"].isin(STATISTICS),
    ),
    Layout(
        "priors",
        "Priors",
        "Parameters are independent under the prior.",
        {**MODEL, "parameter": Column("Parameter"), "prior": Column("Prior")},
        detail="series",
    ),
)  # fmt: skip

COMMON_MISFIT = 0.2
"""The share of fits that must fail a check before it is more than chance."""
OTHER_MODELS = "Compare other models before you interpret this one's parameters."


def across_people(posterior: pd.DataFrame) -> pd.DataFrame:
    marks = {code: flagged(posterior, code) for code in (UNINFORMED, UNSETTLED)}
    cells = posterior.assign(**marks).groupby([*CELL, "parameter"], sort=False)
    return cells.agg(
        n_fits=("mean", "size"),
        median=("mean", "median"),
        lowest=("mean", "min"),
        highest=("mean", "max"),
        median_sd=("sd", "median"),
        median_contraction=("contraction", "median"),
        **{code: (code, "sum") for code in marks},
    ).reset_index()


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
