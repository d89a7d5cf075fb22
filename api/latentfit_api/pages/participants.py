"""The list of a job's participants, and the tables of one of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from latentfit.analysis.comparison import SERIES, Contrast
from latentfit.data.units import ALL_CUES
from latentfit.inference.records import Record
from latentfit.jobs.contents import declared_parameters
from latentfit.jobs.table_layout import WrittenTable
from latentfit.report.findings import MOST_ROWS
from latentfit.result import Result
from latentfit.wording import flags_in_words
from latentfit_api.pages.tables import Table, cell, shown
from latentfit_api.pages.wording import label, series_name

# It is about the model, and would stand beside every participant alike.
GENERAL_FLAG = "weak_parameter"


@dataclass
class SeriesRow:
    participant: str
    series: str = ""
    bics: dict[str, str] = field(default_factory=dict)
    winner: str | None = None
    lead: str = ""
    p_values: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    excluded: str | None = None


def series_tests(result: Result) -> list[Contrast]:
    return [test for part in result.parts for test in part.section.calibrated_contrasts()]


def tables_of(result: Result, participant: str) -> list[WrittenTable]:
    """A person's rows of each analysis beyond the fits."""
    shown = (
        pair
        for part in result.reported_parts
        if part is not result.parts[0]
        for pair in part.shown()
    )
    own = ((form, t[t["participant"] == participant]) for form, t in shown if "participant" in t)
    return [
        form.written(rows.drop(columns="participant"), MOST_ROWS) for form, rows in own if len(rows)
    ]


def series_rows(result: Result, people: Sequence[str]) -> list[SeriesRow]:
    """A row per series as the comparison has it, and one for someone whom it excludes."""
    table = result.analyses["comparison_series"]
    wanted = set(people)
    records = defaultdict(list)
    for record in result.records:
        if record.participant in wanted:
            records[record.participant].append(record)
    scores = defaultdict(list)
    for score in table[table["participant"].isin(wanted)].to_dict("records"):
        scores[tuple(score[name] for name in SERIES)].append(score)
    rows = [
        SeriesRow(person, excluded=reason)
        for person, reason in result.selection.exclude.items()
        if person in wanted
    ]
    p_values = [test.series["p_value"].to_dict() for test in series_tests(result)]
    remarks = [part.section.remarks() for part in result.reported_parts]
    for (person, session, cue), models in scores.items():
        own = [r for r in records[person] if r.session == session and cue in (r.cue, ALL_CUES)]
        row = _series_row(person, series_name(session, cue), models, own)
        if result.parts[0] not in result.reported_parts:
            row.flags = []
        row.remarks = [text for each in remarks for text in each.get((person, session, cue), ())]
        row.p_values = [cell(test.get((person, session, cue)), "p_value") for test in p_values]
        rows.append(row)
    return sorted(rows, key=lambda row: people.index(row.participant))


def _series_row(
    person: str, series: str, models: list[dict[Any, Any]], records: list[Record]
) -> SeriesRow:
    flags = [label(record.status) for record in records if record.status != "final"]
    flagged = defaultdict(list)
    for record in records:
        for flag in record.estimate.flags if record.estimate else ():
            if flag.code != GENERAL_FLAG:
                flagged[flags_in_words(flag.code).capitalize()].append(record.model)
    for text, titles in flagged.items():
        named = dict.fromkeys(titles)
        flags.append(f"{text}: {', '.join(named)}" if len(named) < len(models) else text)
    if any(model["within_monte_carlo_error"] for model in models):
        flags.append("Within Monte Carlo error")
    bics = {model["model"]: cell(model["bic"], "bic") for model in models}
    row = SeriesRow(person, series, bics, flags=list(dict.fromkeys(flags)))
    behind = [model["bic_difference"] for model in models if not model["winner"]]
    if any(model["tied"] for model in models):
        row.winner = "tie: " + ", ".join(model["model"] for model in models if model["tied"])
    elif 0 < len(behind) < len(models):
        row.winner = next(model["model"] for model in models if model["winner"])
        row.lead = cell(min(behind), "bic")
    return row


def parameter_table(result: Result, record: Record) -> Table:
    assert record.estimate is not None
    declared = declared_parameters(result, record.model)
    entry = result.entries[record.model]
    held = dict.fromkeys(entry.fixed, "fixed") | {k: f"tied to {v}" for k, v in entry.tie.items()}
    rows = [
        [
            f"{name} ({held[name]})" if name in held else name,
            f"{value:.5g}",
            declared[name].description if name in declared else "",
        ]
        for name, value in record.estimate.parameters.items()
    ]
    return Table(["Parameter", "Value", "Meaning"], [False, True, False], rows)


def restart_tables(result: Result, participant: str) -> dict[tuple[Any, ...], Table]:
    """By each fit's key, best first."""
    columns = ["restart", "from_search", "nll", "evaluations", "stopped"]
    return {
        key: shown(runs[columns].sort_values("nll", kind="stable"))
        for key, runs in result.restarts(participant).groupby([*SERIES, "model"])
    }
