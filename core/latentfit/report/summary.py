"""A result in brief, as the pages, the terminal and the API give it."""

from latentfit.jobs.table_layout import Summary
from latentfit.report.analysed import Analysed
from latentfit.report.findings import findings
from latentfit.report.tables import MOST_ROWS


def summary(result: Analysed) -> Summary:
    found = findings(result)
    tables = [
        layout.written(table, MOST_ROWS)
        for part in result.reported_parts
        for layout, table in part.shown()
        if layout.detail == "summary"
    ]
    return Summary(found.headline, found.caveats, tables)
