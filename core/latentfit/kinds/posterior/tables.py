"""A posterior job's tables as readers see them, and the summaries over people."""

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
