"""A posterior job's tables as readers see them, and the summaries over people."""

import pandas as pd

from latentfit.data.layout import (
    FIGURES,
    GROUP,
    HUNDREDTHS,
    LABELS,
    MODEL,
    PEOPLE,
    PROBABILITY,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    p_figures,
)
from latentfit.kinds.posterior.predictive import STATISTICS
from latentfit.kinds.posterior.step import UNSETTLED

LITTLE_CONTRACTION = 0.2
UNINFORMED = "little_information"
MISFIT = 0.05
FLAGS = {"flags": Column("Flags")}
CELL = {"session": LABELS["session"], "cue": LABELS["cue"], **MODEL}
FITS = {"n_fits": Column("Fits", WHOLE)}
UNSETTLED_FITS = {"unsettled": Column("Unsettled", WHOLE)}
INTERVAL = {"lower": Column("2.5%", FIGURES), "upper": Column("97.5%", FIGURES)}

LAYOUTS = (
    Layout(
        "evidence_comparison",
        "Evidence by group",
        "Each person's log evidence is added over the group's series. A model is favoured for a "
        "person if it beats every other at odds of 3 to 1, and by two standard errors. Protected "
        "exceedance is the probability that it is the most common in the population, allowing "
        "that all may be equally common.",
        {
            **GROUP, **MODEL, **PEOPLE,
            "favoured": Column("Favoured", WHOLE),
            "undecided": Column("Undecided", WHOLE),
            "lowest_bic": Column("Lowest BIC", WHOLE),
            "sum_log_evidence": Column("Summed log evidence", TENTHS),
            "expected_frequency": Column("Expected frequency", PROBABILITY),
            "protected_exceedance": Column("Protected exceedance", PROBABILITY),
            **UNSETTLED_FITS,
        },
    ),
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
    Layout(
        "bayes_factors",
        "Bayes factors",
        "Both the log Bayes factor and the BIC difference are positive where they favour the "
        "model over the one that it stands against.",
        {
            **LABELS, **MODEL,
            "against": Column("Against"),
            "log_bayes_factor": Column("Log Bayes factor", HUNDREDTHS),
            "log_bayes_factor_se": Column("SE", HUNDREDTHS),
            "verdict": Column("Verdict"),
            "bic_difference": Column("BIC difference", TENTHS),
            **FLAGS,
        },
        detail="series",
    ),
    Layout(
        "evidence",
        "Evidence by series",
        "The standard error (SE) is that of the sampling, from independent runs.",
        {
            **LABELS, **MODEL,
            "log_evidence": Column("Log evidence", HUNDREDTHS),
            "log_evidence_se": Column("SE", HUNDREDTHS),
            "effective_draws": Column("Effective draws", WHOLE),
            "doubled_log_evidence": Column("With twice the particles", HUNDREDTHS),
            "warnings": Column("Warnings"),
        },
        detail="series",
    ),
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
        "A small two-sided p says that the model does not reproduce it. The file also has the "
        "reversal-locked curves, where there are any.",
        {
            **LABELS, **MODEL,
            "statistic": Column("Statistic"),
            "observed": Column("Observed", FIGURES),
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


def flagged(table: pd.DataFrame, code: str) -> "pd.Series[bool]":
    return pd.Series([code in flags.split() for flags in table["flags"]], table.index, dtype=bool)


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
