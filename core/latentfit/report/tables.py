"""The report's table of doubts, which no section owns."""

import pandas as pd

from latentfit.jobs.contents import selected_records
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.table_layout import LABELS, MODEL, Column, Layout

MOST_ROWS = 120
DOUBTFUL_FITS = Layout(
    "fits",
    "Fits with a warning",
    "",
    {**LABELS, **MODEL, "status": Column("Status"), "warnings": Column("Warnings")},
    detail="series",
)


def doubtful_fits(result: JobResult) -> pd.DataFrame:
    """Those without a result come first, so that a long table cannot hide them."""
    selected = {record.id for record in selected_records(result)}
    fits = result.fits.loc[[record.id in selected for record in result.records]]
    doubtful = fits[fits["warnings"] != ""]
    return doubtful.sort_values("status", key=lambda status: status != "failed", kind="stable")
