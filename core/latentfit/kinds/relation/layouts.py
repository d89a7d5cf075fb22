"""A relation's tables, as a reader sees them."""

from collections.abc import Iterator
from dataclasses import replace

from latentfit.jobs.table_layout import (
    FIGURES,
    HUNDREDTHS,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    p_figures,
)

SESSION, TERM = {"session": Column("Session")}, {"term": Column("Term")}
TESTED = {**SESSION, "method": Column("Method"), "n": Column("People", WHOLE)}
P = {"p_value": Column("p", p_figures), "p_holm": Column("p (Holm)", p_figures)}
ESTIMATE = {
    "estimate": Column("Estimate", FIGURES),
    "se": Column("SE", FIGURES),
    "ci_low": Column("95% CI, lower", FIGURES),
    "ci_high": Column("95% CI, upper", FIGURES),
    "df": Column("df", TENTHS),
    **P,
}
BY_PERMUTATION = "The p-values are by permutation, and Holm's correction is across sessions."
_LAYOUTS = (
    Layout(
        "correlations",
        "Correlations",
        BY_PERMUTATION,
        {
            **TESTED,
            "r": Column("r", HUNDREDTHS),
            "ci_low": Column("95% CI, lower", HUNDREDTHS),
            "ci_high": Column("95% CI, upper", HUNDREDTHS),
            **P,
        },
    ),
    Layout(
        "group_means",
        "Group means",
        "",
        {
            **SESSION,
            "group": Column("Group"),
            "n": Column("People", WHOLE),
            "mean": Column("Mean", FIGURES),
            "sd": Column("SD", FIGURES),
            "sem": Column("SEM", FIGURES),
        },
    ),
    Layout(
        "group_tests",
        "Differences between the groups",
        BY_PERMUTATION,
        {**TESTED, "eta_squared": Column("η²", HUNDREDTHS), **P},
    ),
    Layout(
        "mixed_tests",
        "Mixed model: tests of each term",
        "Type III tests, with Satterthwaite's degrees of freedom.",
        {
            **TERM,
            "f": Column("F", HUNDREDTHS),
            "df_numerator": Column("df, numerator", WHOLE),
            "df_denominator": Column("df, denominator", TENTHS),
            **P,
        },
    ),
    Layout(
        "mixed_slopes",
        "Mixed model: the covariate's effect in each level",
        "Holm's correction is within a factor.",
        {**TERM, "factor": Column("Factor"), "level": Column("Level"), **ESTIMATE},
    ),
    Layout("mixed_coefficients", "Mixed model: coefficients", "", {**TERM, **ESTIMATE}, "series"),
    Layout(
        "mixed_variances",
        "Mixed model: variances",
        "",
        {
            "component": Column("Component"),
            "n": Column("n", WHOLE),
            "variance": Column("Variance", FIGURES),
        },
        "series",
    ),
)


def layouts_of(subject: str = "", prefix: str = "") -> Iterator[Layout]:
    """Each is followed by its form without the flagged fits, which most tables lack."""
    for layout in _LAYOUTS:
        note = f"{subject}. {layout.note}".strip() if subject else layout.note
        whole = replace(layout, name=prefix + layout.name, note=note)
        yield whole
        title = f"{layout.title}, without the flagged fits"
        yield replace(whole, name=f"{whole.name}_unflagged", title=title)
