"""A population job's tables as readers see them."""

from latentfit.analysis.hypotheses import WHEN_TO_REFIT
from latentfit.inference.design_matrix import INTERCEPT, RELIABILITY
from latentfit.inference.population.convergence import FEWEST_DRAWS, MOST_R_HAT
from latentfit.inference.sampling.importance import MOST_PARETO_K
from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.jobs.table_layout import (
    FIGURES,
    FLAGS,
    HUNDREDTHS,
    LABELS,
    MODEL,
    ON_Z,
    OWN_UNITS,
    PEOPLE,
    POSITIVE,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    p_figures,
)

PARAMETER = {**MODEL, "parameter": Column("Parameter")}
SERIES_COUNT = {"n_series": Column("Series", WHOLE)}
R_HAT = "{:.3f}".format

IN_WORDS = {**MODEL, "quantity_words": Column("Quantity"), "contrast_words": Column("Contrast")}

LAYOUTS = (
    Layout(
        "hypotheses",
        "Hypotheses",
        "For the typical person, in the quantity's own units, with central 95% credible "
        "intervals. The difference between a and b is a minus b.",
        {**IN_WORDS, **OWN_UNITS, **POSITIVE, **FLAGS},
    ),
    Layout(
        "population_comparison",
        "Which model predicts a new person",
        "The expected log predictive density (elpd) of a new person, summed over people. A lead "
        f"under 2 SE is a tie. A Pareto k over {MOST_PARETO_K} makes it approximate.",
        {
            **MODEL, "elpd": Column("elpd", TENTHS), "se": Column("SE", TENTHS),
            "elpd_difference": Column("Behind the best", TENTHS),
            "difference_se": Column("Its SE", TENTHS),
            "worst_pareto_k": Column("Worst Pareto k", HUNDREDTHS), **FLAGS,
        },
        only=lambda table: table["model"].notna() & (len(table) > 1),
    ),
    Layout(
        "own_effects",
        "Effects in own units",
        "Each term's effect on the typical person. Unless it was a hypothesis, it is exploratory. "
        "The difference between a and b is a minus b.",
        {**IN_WORDS, "parameter": Column("Name"), **OWN_UNITS, **POSITIVE, **FLAGS},
        detail="series",
        only=lambda table: table["term"] != "1",
    ),
    Layout(
        "sensitivity",
        "Sensitivity",
        "Each hypothesis with the effects' prior at half and twice its width, and without each "
        f"person, by reweighting. Fit it again {WHEN_TO_REFIT}.",
        {
            **MODEL, "hypothesis": Column("Hypothesis"), "contrast": Column("Contrast"),
            "change": Column("Change"), "participant": LABELS["participant"], **OWN_UNITS,
            "pareto_k": Column("Pareto k", HUNDREDTHS), **FLAGS,
        },
        detail="series",
    ),
    Layout(
        "effects",
        "Coefficients",
        "On the probit scale of each parameter's prior, with central 95% credible intervals. A "
        "label's effect is against its reference level, and a score's is per SD. Beside an "
        "interaction, a term holds at the other's reference level. sd_person is the spread "
        "between people, and sd_series that between one person's series. The file also has the "
        "intercepts.",
        {
            **PARAMETER, "term": Column("Term"), **ON_Z, **POSITIVE,
            "r_hat": Column("R-hat", R_HAT), "ess": Column("Effective draws", WHOLE), **FLAGS,
        },
        only=lambda table: ~table["term"].isin([INTERCEPT, RELIABILITY]),
        detail="series",
    ),
    Layout(
        "parameter_correlations",
        "Correlations among the parameters",
        "On the probit scale, beyond the formula's effects: over people, and over one person's "
        "series.",
        {
            **MODEL, "level": Column("Over"), "first": Column("Parameter"),
            "second": Column("With"), **ON_Z, **FLAGS,
        },
        detail="series",
    ),
    Layout(
        "typical_values",
        "The typical person",
        "In own units, also of the implied learning rates. A score is at its mean, or where it "
        "is named, 1 SD to either side. A cell without series is inferred from the others.",
        {
            **PARAMETER, "cell": Column("Cell"), "score": Column("Score"),
            "score_value": Column("At", FIGURES), **OWN_UNITS, **SERIES_COUNT, **FLAGS,
        },
        detail="series",
    ),
    Layout(
        "reliability",
        "Reliability",
        "The correlation between two sessions of one person on one cue, beyond the formula's "
        "effects and free of measurement error. The plain ICC(A,1) is that of the separate fits, "
        "for the people who have every session, averaged over cues. Their errors lower it.",
        {
            **PARAMETER, **ON_Z, "plain_icc": Column("Plain ICC", HUNDREDTHS),
            "plain_icc_people": Column("Its people", WHOLE), **FLAGS,
        },
    ),
    Layout(
        "sampling",
        "Sampling",
        f"Converged means an R-hat under {MOST_R_HAT} and {FEWEST_DRAWS} effective draws for "
        "every effect.",
        {
            **MODEL, **PEOPLE, **SERIES_COUNT,
            "chains": Column("Chains", WHOLE), "sweeps": Column("Sweeps", WHOLE),
            "worst_r_hat": Column("Worst R-hat", R_HAT),
            "least_ess": Column("Fewest effective draws", WHOLE),
            "likelihood": Column("Likelihood"),
            "emulator_error": Column("Its error", HUNDREDTHS), **FLAGS,
        },
    ),
    Layout(
        "differences",
        "Differences in the parameters' own units",
        "For the typical person: a level minus the one that it stands against. Where a second "
        "factor is named, it is the difference of two such differences.",
        {
            **PARAMETER,
            "factor": Column("Factor"), "level": Column("Level"), "against": Column("Against"),
            "by": Column("Second factor"), "by_level": Column("Level"),
            "by_against": Column("Against"), "at": Column("At"), **OWN_UNITS, **POSITIVE, **FLAGS,
        },
        detail="series",
    ),
    Layout(
        "posterior",
        "People",
        "Each series' parameters, drawn towards the population as far as its ratings leave open. "
        "Do not test these against a covariate: the formula has shaped them.",
        {
            **LABELS, **PARAMETER, **OWN_UNITS, "separate_fit": Column("Separate fit", FIGURES),
            **FLAGS,
        },
        detail="series",
    ),
    Layout(
        "predictive_checks",
        "Predictive checks",
        "Each statistic's mean over a cell's series, against its spread over simulated repeats of "
        "these people. A small two-sided p says that the model does not reproduce it.",
        {
            **MODEL, "cell": Column("Cell"), "statistic": Column("Statistic"),
            "observed": Column("Observed", FIGURES), "lower": OWN_UNITS["lower"],
            "upper": OWN_UNITS["upper"], "p_value": Column("p", p_figures), **FLAGS,
        },
        detail="series",
        only=lambda table: table["statistic"].isin(STATISTICS),
    ),
    Layout(
        "emulators",
        "Emulators",
        "As SDs of the log likelihood over the posterior: the emulator's error against fresh runs "
        "of the filter, and the noise of one such run.",
        {
            **LABELS, **MODEL, "emulator_error": Column("Emulator's error", HUNDREDTHS),
            "filter_noise": Column("One run's noise", HUNDREDTHS),
        },
        detail="series",
    ),
    Layout(
        "population_left_out",
        "Series left out",
        "",
        {**LABELS, **MODEL, "reason": Column("Reason")},
        detail="series",
    ),
)  # fmt: skip
