"""What a result says and how far to trust it, for the report, the pages and the terminal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from latentfit.jobs.contents import selected_records
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.methods import departures, describe_selection
from latentfit.jobs.table_layout import LABELS, MODEL, Column, Layout, Summary
from latentfit.kinds.registry import all_kinds
from latentfit.report.analysed import Analysed, Part, is_finished
from latentfit.wording import counted, joined

_UNSETTLED = {
    "pending": "There is no result yet for {}, so everything here may change.",
    "provisional": "The result is provisional for {}: the restarts may still improve it.",
    "failed": "Fitting failed for {}.",
    "skipped": "There was no rating to fit for {}.",
}
MOST_ROWS = 120
DOUBTFUL_FITS = Layout(
    "fits",
    "Fits with a warning",
    "",
    {**LABELS, **MODEL, "status": Column("Status"), "warnings": Column("Warnings")},
    detail="series",
)


@dataclass(frozen=True)
class Conclusions:
    headline: list[str]
    """Never empty. The first is the main finding."""
    caveats: list[str]


def findings(result: Analysed) -> Conclusions:
    sections = [part.section for part in result.reported_parts]
    headline = [
        f"With {part.distinction}: {line}" if part.distinction else line
        for part in result.reported_parts
        for line in part.section.findings()
    ]
    doubts = (line for section in sections for line in section.caveats())
    caveats = dict.fromkeys([*_unfinished(result), *doubts, *_left_out(result)])
    return Conclusions(headline or ["There are no results yet."], list(caveats))


def methods(result: Analysed) -> list[str]:
    """A paragraph for each part."""
    parts = (part for part in result.parts if part in result.reported_parts)
    paragraphs = (" ".join([*part.section.methods(), *_departures(part)]) for part in parts)
    return list(filter(None, [*paragraphs, " ".join(_sample(result))]))


def _departures(part: Part) -> Iterator[str]:
    """How a follow-up's own fits differ from those of the fit that it follows."""
    job, whole = part.section.job, part.section.whole
    if (
        job is not whole
        and all_kinds()[part.kind].capabilities.reports_fits
        and not part.is_outdated
    ):
        yield from departures(job, whole)


def _sample(result: Analysed) -> Iterator[str]:
    if result.spec.uses_people and not result.is_outdated:
        yield from describe_selection(
            result.selection.model_copy(update={"exclude": result.excluded})
        )
        if result.excluded and result.n_participants:
            yield f"The results rest on {counted(result.n_participants, 'participant')}."


def _unfinished(result: Analysed) -> Iterator[str]:
    statuses = Counter(record.status for record in selected_records(result))
    for status, meaning in _UNSETTLED.items():
        if statuses[status]:
            yield meaning.format(f"{statuses[status]:,} of {counted(statuses.total(), 'fit')}")
    for job in (result, *result.follow_ups):
        if not is_finished(job):
            yield f"The {job.spec.kind} has not finished, so its results are missing."


def _left_out(result: Analysed) -> Iterator[str]:
    selection = result.selection
    for noun, names in (("cue", selection.cues), ("session", selection.sessions)):
        if names is not None:
            yield f"The analyses cover only {counted(len(names), noun)}: {joined(names)}."
    if excluded := result.excluded:
        reasons = joined(f"{name} ({why})" for name, why in excluded.items())
        yield f"The analyses exclude {counted(len(excluded), 'participant')}: {reasons}."
    for part in result.reported_parts:
        own = [name for name in part.selection.exclude if name not in selection.exclude]
        if own and not part.is_outdated:
            yield f"The {part.kind} job also leaves out {joined(own)}."


def summary(result: Analysed) -> Summary:
    found = findings(result)
    tables = [
        layout.written(table, MOST_ROWS)
        for part in result.reported_parts
        for layout, table in part.shown()
        if layout.detail == "summary"
    ]
    return Summary(found.headline, found.caveats, tables)


def doubtful_fits(result: JobResult) -> pd.DataFrame:
    """Those without a result come first, so that a long table cannot hide them."""
    selected = {record.id for record in selected_records(result)}
    fits = result.fits.loc[[record.id in selected for record in result.records]]
    doubtful = fits[fits["warnings"] != ""]
    return doubtful.sort_values("status", key=lambda status: status != "failed", kind="stable")
