"""From cells to validated trials, with the account of how they were read."""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentfit.data.read_options import ROLES, ReadOptions
from latentfit.data.series import NO_SCALE, answers_of
from latentfit.data.stimuli import CONDITION
from latentfit.data.trials import BREAK, CueCount, Reading, Trials
from latentfit.reading.cells import Cells, combined, first_rows
from latentfit.reading.checks import meaning, plausibility, totals
from latentfit.reading.checks.rare_labels import check_rare_labels
from latentfit.reading.checks.stray_rows import doubt_stray_rows
from latentfit.reading.covariates import KEYS, constant_columns
from latentfit.reading.edits import recoded, with_phases
from latentfit.reading.findings import KEEP_TRIALS, Findings, name_column, named
from latentfit.reading.labels import (
    LABEL_ROLES,
    check_labels,
    refuse_second_headers,
    tidied,
    with_breaks,
    with_states,
)
from latentfit.reading.layouts import all_layouts
from latentfit.reading.order import find_order
from latentfit.reading.outcomes import read_outcomes
from latentfit.reading.ratings import read_ratings
from latentfit.reading.stimuli import (
    as_column,
    conditions_among,
    read_stimuli,
    with_written_options,
)
from latentfit.wording import counted


def assemble(
    cells: Cells, options: ReadOptions, findings: Findings, *, keep_every_row: bool = False
) -> Trials:
    cells, options = with_written_options(cells, options)
    cells = tidied(cells, findings)
    for layout in all_layouts():
        cells = layout.answers(cells, options, findings)
    cells = with_breaks(recoded(cells, options, findings))
    cells = (
        cells.take(np.arange(len(cells)))
        if keep_every_row
        else _trial_cells(cells, options, findings)
    )
    check_labels(cells, findings)
    cells = with_phases(with_states(cells, options, findings), options, findings)
    breaks = cells.role("cue").where(BREAK.__eq__)
    outcomes, outcome_codes = read_outcomes(cells, breaks, options, findings)
    stimuli, parts = read_stimuli(cells, outcomes, options, findings)
    ratings = read_ratings(cells, options, findings)
    order = find_order(cells, np.isnan(outcomes), options, findings)
    if options.outcome_of == "chosen":
        chosen = meaning.as_outcomes_of_high_end(cells, outcomes, ratings.values, findings)
        outcomes = np.where(breaks, outcomes, chosen)
    if not keep_every_row:
        check_rare_labels(cells, options, findings)
        plausibility.check_copied_files(cells, outcomes, ratings.values, findings)
    findings.raise_problems()
    if options.schedule and not np.isnan(ratings.values).all():
        options = options.model_copy(update={"schedule": False})

    covariates, varying = constant_columns(cells, options, findings)
    conditions = conditions_among(cells, varying)
    parts |= {CONDITION + name: column for name, column in conditions.items()}
    table = pd.DataFrame(
        {role: as_column(cells.role(role), order.rows) for role in (*LABEL_ROLES, "state")}
        | {
            "trial": order.numbers[order.rows],
            "outcome": outcomes[order.rows],
            "rating": ratings.values[order.rows],
            "row": cells.rows[order.rows],
        }
        | {name: as_column(values, order.rows) for name, values in parts.items()}
    )
    as_filed = table
    if options.rating_time == "after":
        table = meaning.with_ratings_as_probes(table)
    if not keep_every_row:
        totals.name_absent_people(cells, options, findings)
        plausibility.check_doubled_sessions(cells, ratings.values, findings)
        plausibility.note_empty_columns(cells, findings)
        plausibility.note_absences(cells, outcomes, ratings.values, options, findings)
        if ratings.levels == NO_SCALE:
            plausibility.note_flat_sessions(cells, ratings.values, outcomes, findings)
        else:
            meaning.ask_about_meaning(cells, as_filed, order.rows, options, findings)
            findings.raise_problems()
            plausibility.note_direction(table, ratings.scale, findings)
        doubt_stray_rows(cells, outcomes, ratings.values, findings)
    _note_unused(cells, varying, list(conditions), findings)
    notes = findings.notes
    reading = Reading(
        rows=len(table),
        participants=len(table["participant"].cat.categories),
        cues=list(table["cue"].cat.categories),
        sessions=list(table["session"].cat.categories),
        phases=list(table["phase"].cat.categories),
        columns={role: cells.roles[role].name for role in ROLES if role in cells.roles},
        rating_scale=ratings.scale,
        scale_stated=options.rating_scale is not None,
        levels=ratings.levels,
        answers=answers_of(ratings.values, ratings.levels),
        stated=options,
        outcome_codes=outcome_codes,
        order=order.kind,
        cue_order_known=order.cue_order_known,
        stimuli=stimuli.model_copy(update={"conditions": list(conditions)}),
        covariates=list(covariates.columns[len(KEYS) :]),
        counts=_counts(table),
        warnings=[note.worded() for note in notes],
        notes=notes,
    )
    return Trials(table, covariates, ratings.levels, order.cue_order_known, reading)


def _trial_cells(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """One row for each trial, and no others."""
    refuse_second_headers(cells)
    for layout in all_layouts():
        before, found = cells, findings.warning_count
        cells = layout.trials(cells, options, findings)
        if cells is not before and findings.warning_count == found:
            totals.tell_change("Joining the rows of each trial", before, cells, options, findings)
    plausibility.check_rows_meet(cells, options, findings)
    unrated = ~cells.role("outcome").given() & ~cells.role("rating").given()
    unrated &= ~cells.role("cue").where(BREAK.__eq__)
    if options.empty_outcome == "no-shock" and unrated.any():
        findings.warn(
            f"{counted(unrated.sum(), 'row')} with neither an outcome nor a rating, read as "
            "unrated trials without a shock.",
            KEEP_TRIALS,
            place=cells.place(unrated),
        )
    return cells


def _note_unused(
    cells: Cells, varying: list[str], conditions: list[str], findings: Findings
) -> None:
    if not varying:
        return
    unless = {
        "cue": "All rows were taken as one cue; if there are several, name their column",
        "trial": "The rows' order was kept; if it is not the true one, name the trial column",
    }
    by = f" A parameter can still differ by {named(conditions)}." if conditions else ""
    findings.warn(
        f"Not used, since they vary within a session: the columns {named(varying, 30)}.{by}",
        *(replace(name_column(r), action=unless[r]) for r in unless if r not in cells.roles),
    )


def _counts(table: pd.DataFrame) -> list[CueCount]:
    outcome = table["outcome"]
    marks = {
        "trials": outcome.notna(),
        "shocks": outcome > 0,
        "probes": outcome.isna(),
        "ratings": table["rating"].notna(),
    }
    labels = table[[*KEYS, "cue"]]
    series = combined(*(column.cat.codes.to_numpy() for _, column in labels.items()))
    sums = {name: np.bincount(series, marked) for name, marked in marks.items()}
    rows = labels.iloc[first_rows(series)].assign(**sums).to_dict("records")
    return [CueCount.model_validate(row) for row in rows]
