"""From cells to validated trials, with the account of how they were read."""

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Floats
from latentfit.data.errors import TableError
from latentfit.data.read_options import ROLES, ReadOptions
from latentfit.data.trials import BREAK, CueCount, Reading, Trials
from latentfit.reading.cells import Cells, Column
from latentfit.reading.covariates import KEYS, constant_columns
from latentfit.reading.findings import Findings, counted, name_column, named
from latentfit.reading.jspsych import (
    check_one_outcome_per_trial,
    plugin_column,
    without_other_responses,
)
from latentfit.reading.labels import LABEL_ROLES, check_labels, tidied, trial_rows, with_states
from latentfit.reading.order import find_order
from latentfit.reading.outcomes import read_outcomes
from latentfit.reading.ratings import read_ratings


def assemble(
    cells: Cells, options: ReadOptions, findings: Findings, *, keep_every_row: bool = False
) -> Trials:
    cells = _trial_cells(tidied(cells, findings), keep_every_row, findings)
    check_labels(cells, findings)
    cells = with_states(cells, options, findings)
    breaks = cells.role("cue").where(BREAK.__eq__)
    outcomes, outcome_codes = read_outcomes(cells, breaks, options, findings)
    ratings = read_ratings(cells, options, findings)
    order = find_order(cells, np.isnan(outcomes), options, findings)
    findings.raise_problems()

    if not keep_every_row:
        _note_absences(cells, outcomes, ratings.values, breaks, findings)
    table = pd.DataFrame(
        {role: _categorical(cells.role(role).take(order.rows)) for role in (*LABEL_ROLES, "state")}
        | {
            "trial": order.numbers[order.rows],
            "outcome": outcomes[order.rows],
            "rating": ratings.values[order.rows],
            "row": cells.rows[order.rows],
        }
    )
    covariates, varying = constant_columns(cells, options.missing, findings)
    _note_unused(cells, varying, findings)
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
        stated=options,
        outcome_codes=outcome_codes,
        order=order.kind,
        cue_order_known=order.cue_order_known,
        covariates=list(covariates.columns[len(KEYS) :]),
        counts=_counts(table),
        warnings=findings.warnings,
    )
    return Trials(table, covariates, ratings.levels, order.cue_order_known, reading)


def _trial_cells(cells: Cells, keep_every_row: bool, findings: Findings) -> Cells:
    if plugins := plugin_column(cells):
        cells = without_other_responses(cells, plugins, findings)
        check_one_outcome_per_trial(cells, plugins, findings)
    if keep_every_row:
        return cells.take(cells.rows)
    outcome, cue = cells.role("outcome"), cells.role("cue")
    informative = outcome.given() | cells.role("rating").given() | cue.where(BREAK.__eq__)
    # Beside a named cue, the outcome "none" may mean that there was no shock.
    informative |= outcome.where(lambda label: label.casefold() == "none") & cue.given()
    if not informative.any():
        raise TableError(f"{cells.origins[0].name}: no row has an outcome or a rating.")
    trials = trial_rows(cells, informative, plugins)
    if not trials.all():
        findings.warn(
            f"{cells.place(~trials)}: left out {counted((~trials).sum(), 'row')} with neither an "
            "outcome nor a rating, and without the labels of a trial."
        )
    return cells.take(trials)


def _note_absences(
    cells: Cells, outcomes: Floats, ratings: Floats, breaks: Bools, findings: Findings
) -> None:
    probes, unrated = np.isnan(outcomes), np.isnan(ratings)
    if (blank := probes & unrated).any():
        findings.warn(
            f"{cells.place(blank)}: {counted(blank.sum(), 'trial')} with neither an outcome nor a "
            "rating, kept as unrated probes. They teach nothing."
        )
    sessions = cells.groups(*KEYS)

    def lacking(rows: Bools) -> Bools:
        return ~np.isin(sessions, sessions[rows])

    for rows, warning in (
        (lacking(~unrated), "A session has no rating, and cannot be fitted, for {}."),
        (lacking(~probes & ~breaks), "A session has no outcome to learn from for {}."),
        (
            probes & ~lacking(outcomes == 1) & lacking((outcomes == 0) & ~breaks),
            "Every outcome is a shock or empty for {}. An empty outcome is a probe, which teaches "
            "nothing: if it means no shock, write 0.",
        ),
    ):
        if rows.any():
            findings.warn(warning.format(named(cells.role("participant").take(rows).labels)))


def _note_unused(cells: Cells, varying: list[str], findings: Findings) -> None:
    if not varying:
        return
    warning = f"Not used, since they vary within a session: the columns {named(varying, 30)}."
    if "cue" not in cells.roles:
        warning += f" All rows were taken as one cue; if there are several, {name_column('cue')}."
    if "trial" not in cells.roles:
        warning += f" The rows' order was kept; if it is not the true one, {name_column('trial')}."
    findings.warn(warning)


def _categorical(column: Column) -> pd.Categorical:
    return pd.Categorical.from_codes(column.codes, pd.Index(column.labels, dtype="str"))


def _counts(table: pd.DataFrame) -> list[CueCount]:
    outcome = table["outcome"]
    marks = table[[*KEYS, "cue"]].assign(
        trials=outcome.notna(),
        shocks=outcome == 1,
        probes=outcome.isna(),
        ratings=table["rating"].notna(),
    )
    sums = marks.groupby([*KEYS, "cue"], observed=True, sort=False).sum().reset_index()
    return [CueCount.model_validate(row) for row in sums.to_dict("records")]
