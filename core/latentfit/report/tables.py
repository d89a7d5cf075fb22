"""The report's tables, rounded for reading. The CSV files keep full precision."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.figures.contents import selected_records
from latentfit.report.wording import probability
from latentfit.result import Result

MOST_ROWS = 120
Column = tuple[str, Callable[[Any], str]]
"""A heading, and how a cell is written. Cells that are not written by `str` are numbers."""


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    omitted: int
    file: str
    """The CSV file that holds every row."""


def _number(pattern: str) -> Callable[[Any], str]:
    return lambda value: format(value, pattern).replace("-", "\N{MINUS SIGN}")


WHOLE, TENTHS, HUNDREDTHS, FIGURES = map(_number, (",.0f", "z,.1f", "z.2f", ".3g"))
LABELS: dict[str, Column] = {name: (name.capitalize(), str) for name in SERIES}
MODEL: dict[str, Column] = {"model": ("Model", str)}
GROUP: dict[str, Column] = {"group": ("Group", str)}
PEOPLE: dict[str, Column] = {"n_participants": ("People", WHOLE)}

_LAYOUTS: dict[str, tuple[str, str, dict[str, Column]]] = {
    "comparison": (
        "Comparison by group",
        "Each person's BICs are added over the group's series, and lower is better. Protected "
        "exceedance is the probability that a model is the most common in the population, "
        "allowing that all may be equally common.",
        {
            **GROUP, **MODEL, **PEOPLE,
            "wins": ("Wins", WHOLE),
            "mean_bic": ("Mean BIC", TENTHS),
            "sum_bic": ("Summed BIC", TENTHS),
            "expected_frequency": ("Expected frequency", probability),
            "exceedance": ("Exceedance", probability),
            "protected_exceedance": ("Protected exceedance", probability),
        },
    ),
    "comparison_series": (
        "Comparison by series",
        "NLL is the negative log likelihood.",
        {
            **LABELS, **MODEL,
            "n_ratings": ("Ratings", WHOLE),
            "n_parameters": ("Parameters", WHOLE),
            "nll": ("NLL", TENTHS),
            "bic": ("BIC", TENTHS),
            "bic_difference": ("BIC behind the winner", TENTHS),
        },
    ),
    "calibration_groups": (
        "Calibration by group",
        "A difference is the null model's BIC minus the rival's, and wins are the rival's.",
        {
            **GROUP, **PEOPLE,
            "simulations": ("Simulated cohorts", WHOLE),
            "mean_difference": ("Mean difference", TENTHS),
            "simulated_mean_difference": ("In simulation", TENTHS),
            "p_mean_difference": ("p", FIGURES),
            "wins": ("Wins", WHOLE),
            "simulated_wins": ("In simulation", TENTHS),
            "p_wins": ("p", FIGURES),
        },
    ),
    "calibration": (
        "Calibration by series",
        "The p-values are not corrected for the number of series.",
        {
            **LABELS,
            "bic_difference": ("BIC difference", TENTHS),
            "autocorrelation": ("Autocorrelation", HUNDREDTHS),
            "p_value": ("p", FIGURES),
        },
    ),
    "cross_validation_groups": (
        "Cross-validation by group",
        "A lower negative log likelihood (NLL) is a better prediction.",
        {
            **GROUP, **MODEL, **PEOPLE,
            "wins": ("Wins", WHOLE),
            "mean_held_out_nll": ("Mean held-out NLL", TENTHS),
        },
    ),
    "model_recovery": (
        "Model recovery",
        "The limits are those of the proportion's 95% Wilson interval.",
        {
            "generator": ("Generator", str),
            "fitted": ("Fitted model", str),
            "simulations": ("Simulations", WHOLE),
            "wins": ("Wins", WHOLE),
            "proportion": ("Proportion", HUNDREDTHS),
            "proportion_low": ("Lower limit", HUNDREDTHS),
            "proportion_high": ("Upper limit", HUNDREDTHS),
            "mean_bic": ("Mean BIC", TENTHS),
        },
    ),
    "parameter_recovery": (
        "Parameter recovery",
        "Bias is the mean of recovered minus true.",
        {
            **MODEL,
            "parameter": ("Parameter", str),
            "n": ("Fits", WHOLE),
            "pearson": ("Pearson", HUNDREDTHS),
            "spearman": ("Spearman", HUNDREDTHS),
            "bias": ("Bias", FIGURES),
            "rmse": ("RMSE", FIGURES),
        },
    ),
    "left_out": (
        "People left out",
        "",
        {"participant": ("Participant", str), **GROUP, "reason": ("Reason", str)},
    ),
    "fits": (
        "Fits with a warning",
        "",
        {**LABELS, **MODEL, "status": ("Status", str), "warnings": ("Warnings", str)},
    ),
}  # fmt: skip


def report_tables(result: Result) -> dict[str, Table]:
    """By the name of their source. Those without a row are left out."""
    sources = {**result.analyses, "fits": _doubtful_fits(result)}
    if len(result.spec.models) == 1:
        # A lone model wins every comparison, which would read as a finding.
        del sources["comparison"]
        sources["comparison_series"] = sources["comparison_series"].assign(bic_difference="")
        sources.pop("model_recovery", None)
    return dict(_laid_out(sources))


def _doubtful_fits(result: Result) -> pd.DataFrame:
    """Those without a result come first, so that a long table cannot hide them."""
    selected = {record.id for record in selected_records(result)}
    fits = result.fits.loc[[record.id in selected for record in result.records]]
    doubtful = fits[fits["warnings"] != ""]
    return doubtful.sort_values("status", key=lambda status: status != "failed", kind="stable")


def _laid_out(sources: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, Table]]:
    for name, (title, note, layout) in _LAYOUTS.items():
        if name not in sources or sources[name].empty:
            continue
        frame = sources[name]
        columns = {key: column for key, column in layout.items() if (frame[key] != "").any()}
        rows = [
            ["n/a" if pd.isna(row[key]) else write(row[key]) for key, (_, write) in columns.items()]
            for row in frame.head(MOST_ROWS).to_dict("records")
        ]
        headings = [heading for heading, _ in columns.values()]
        numeric = [write is not str for _, write in columns.values()]
        omitted = len(frame) - len(rows)
        yield name, Table(title, note, headings, numeric, rows, omitted, f"{name}.csv")
