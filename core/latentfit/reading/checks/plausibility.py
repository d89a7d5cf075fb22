"""Doubts about the table that came out, whatever its source: is this an experiment?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.errors import Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, TextColumn, combined, first_rows, run_numbers
from latentfit.reading.covariates import KEYS
from latentfit.reading.findings import (
    CHOOSE_FILES,
    EMPTY_IS_NO_SHOCK,
    OUTCOME_IS_LATER,
    Findings,
    name_column,
    named,
    quoted,
    refusal,
)
from latentfit.wording import counted

_MANY_PROBES = 4
_CLEAR_Z = 2
_VARIED = 3
"""With more distinct ratings than this, two series are not equal by chance."""


def check_rows_meet(cells: Cells, options: ReadOptions, findings: Findings) -> None:
    """Ratings and outcomes that never share a row are probes, unless no cue has both."""
    rated, cue = cells.role("rating").given(), cells.role("cue")
    has_outcome = cells.role("outcome").given() & ~cue.where(BREAK.__eq__)
    if (rated & has_outcome).any() or not rated.any() or not has_outcome.any():
        return
    fault = "ratings and outcomes are on different rows"
    place = cells.place([int(rated.argmax()), int(has_outcome.argmax())])
    remedies = [OUTCOME_IS_LATER] if options.outcome_row == "same" else []
    if (rated & cue.like(has_outcome)).any():
        findings.warn(
            f"{fault}, and each row was read as a trial of its own.", *remedies, place=place
        )
        return
    raise refusal(
        f"{fault} and different cues: the ratings on {named(cue.take(rated).labels, 4)}, and the "
        f"outcomes on {named(cue.take(has_outcome).labels, 4)}. Nothing could be learned.",
        *remedies,
        name_column("cue"),
        place=place,
    )


def check_copied_files(cells: Cells, outcomes: Floats, ratings: Floats, findings: Findings) -> None:
    """One session in two files, as when it was saved in two formats."""
    sessions = cells.groups(*KEYS)
    parts = combined(sessions, cells.files)
    if parts.max() == sessions.max():
        return
    rows = np.argsort(parts, kind="stable")
    seen: dict[tuple[int, bytes], int] = {}
    for part in np.split(rows, first_rows(parts[rows])[1:]):
        if len(np.unique(ratings[part])) > _VARIED:
            key = int(sessions[part[0]]), outcomes[part].tobytes() + ratings[part].tobytes()
            if (first := seen.setdefault(key, int(part[0]))) != part[0]:
                fault = "these files hold the same trials of one participant."
                place = cells.place([first, int(part[0])])
                findings.problems += refusal(fault, CHOOSE_FILES, place=place).problems


def check_doubled_sessions(cells: Cells, ratings: Floats, findings: Findings) -> None:
    """Without trial numbers, nothing else would show that a session was pasted in twice."""
    if cells.role("trial").given().any():
        return
    sessions = cells.groups(*KEYS)
    rows = np.argsort(sessions, kind="stable")
    for part in np.split(rows, first_rows(sessions[rows])[1:]):
        first, second = np.array_split(ratings[part], 2)
        if np.array_equal(first, second, equal_nan=True) and len(np.unique(first)) > _VARIED:
            fault = "from here on, a session repeats all its ratings. Was it pasted in twice?"
            findings.warn(fault, place=cells.place([int(part[len(first)])]))


def note_absences(
    cells: Cells, outcomes: Floats, ratings: Floats, options: ReadOptions, findings: Findings
) -> None:
    probes, unrated = np.isnan(outcomes), np.isnan(ratings)
    taught = ~probes & ~cells.role("cue").where(BREAK.__eq__)
    remedies = [EMPTY_IS_NO_SHOCK] if options.empty_outcome == "probe" else []
    if (blank := probes & unrated).any() and not options.schedule:
        findings.warn(
            f"{counted(blank.sum(), 'trial')} with neither an outcome nor a rating, kept as "
            "unrated probes. They teach nothing.",
            place=cells.place(blank),
        )
    sessions = cells.groups(*KEYS)

    def lacking(rows: Bools, groups: Ints = sessions) -> Bools:
        return ~np.isin(groups, groups[rows])

    def labels(role: str, rows: Bools) -> str:
        return named(cells.role(role).take(rows).labels)

    if options.schedule:
        fault = "There are no ratings, so this is a schedule to simulate on, and cannot be fitted."
        findings.warn(fault, name_column("rating"))
    elif (rows := lacking(~unrated)).any():
        findings.warn(
            f"A session has no rating, and cannot be fitted, for {labels('participant', rows)}."
        )
    if (untaught := lacking(taught)).any():
        findings.warn(
            f"A session has no outcome to learn from for {labels('participant', untaught)}."
        )
    elif not (outcomes > 0).any():
        findings.warn("No trial has a shock. Check the column of outcomes and its codes.")
    probes &= ~untaught
    if not probes.any():
        return
    teach = "Such rows are probes, which teach nothing."
    if (rows := probes & lacking(taught & (outcomes == 0))).any():
        fault = f"Every outcome is a shock or empty for {labels('participant', rows)}. {teach}"
        findings.warn(fault, *remedies)
    probes &= ~rows
    series = combined(sessions, cells.role("cue").codes)
    for role, groups in (("phase", combined(sessions, cells.role("phase").codes)), ("cue", series)):
        if (rows := probes & lacking(taught, groups)).any():
            fault = f"no trial of the {role} {labels(role, rows)} has an outcome. {teach}"
            if role == "cue" and (never_rated := taught & lacking(~unrated, series)).any():
                fault += f" The outcomes on {labels(role, never_rated)} have no ratings."
            findings.warn(fault, *remedies, place=cells.place(rows))
            probes &= ~rows
    runs = run_numbers(sessions, probes)
    if (rows := probes & (np.bincount(runs)[runs] >= _MANY_PROBES)).any():
        fault = f"{counted(rows.sum(), 'trial')} have no outcome, many in a row. {teach}"
        findings.warn(fault, *remedies, place=cells.place(rows))


def note_direction(table: pd.DataFrame, scale: tuple[float, float], findings: Findings) -> None:
    """Ratings should be higher after a shock on their cue, and rise with it, for most people."""
    people = table["participant"].cat.codes.to_numpy(np.int64)
    series = combined(
        people, table["session"].cat.codes.to_numpy(), table["cue"].cat.codes.to_numpy()
    )
    rows = np.argsort(series, kind="stable")
    people, series = people[rows], series[rows]
    ratings = table["rating"].to_numpy()[rows]
    outcomes = table["outcome"].iloc[rows].groupby(series).ffill().to_numpy()
    earlier = pd.Series(ratings).groupby(series).ffill().to_numpy()
    usable = (series[1:] == series[:-1]) & ~np.isnan(ratings[1:] + outcomes[:-1] + earlier[:-1])
    people, shocks = people[1:][usable], outcomes[:-1][usable]
    levels, changes = ratings[1:][usable], (ratings[1:] - earlier[:-1])[usable]

    def centred(values: Floats) -> Floats:
        means = np.bincount(people, values) / np.bincount(people).clip(1)
        deviations: Floats = values - means[people]
        return deviations

    if not len(people):
        return
    shocks, levels = centred(shocks), centred(levels)
    higher, rising = np.bincount(people, shocks * levels), np.bincount(people, shocks * changes)
    telling, against = np.abs(higher) > 1e-9, (higher < -1e-9) & (rising < 0)
    noise = np.sqrt((shocks @ shocks) * (levels @ levels) / len(people))
    if 2 * against.sum() <= telling.sum() or higher.sum() >= -_CLEAR_Z * noise:
        return
    if ("cue", "") in findings.doubted:
        return
    causes = "The scale may be reversed, or the outcome codes swapped."
    remedies = [
        Remedy(f"If {scale[1]:g} means 'surely not', say so", "rating_scale", list(scale[::-1])),
        Remedy("If the other code is the shock, say so", "shock"),
    ]
    if table["cue"].nunique() == 1:
        # A safe cue that follows each shock gives the same picture.
        causes = f"Several cues may have been taken as one. {causes}"
        remedies.insert(0, name_column("cue"))
    findings.warn(
        f"Ratings fall after shocks and rise after none for {against.sum():,} of "
        f"{counted(telling.sum(), 'participant')}. {causes}",
        *remedies,
    )


def note_empty_columns(cells: Cells, findings: Findings) -> None:
    consequences = {"cue": "all rows were taken as one cue", "trial": "the rows' order was kept"}
    for role, consequence in consequences.items():
        column: TextColumn | None = cells.roles.get(role)
        if column and not (column.given().any() or (role == "cue" and len(column.labels) > 1)):
            findings.doubted.add((role, ""))
            fault = f"The {role} column {quoted(column.name)} is empty, so {consequence}."
            findings.warn(
                fault, replace(name_column(role), action="If another column holds it, name that")
            )


def note_flat_sessions(cells: Cells, values: Floats, outcomes: Floats, findings: Findings) -> None:
    sessions = cells.groups(*KEYS)
    unshocked = pd.Series(np.where(outcomes > 0, np.nan, values)).groupby(sessions)
    flat = ~(unshocked.min() < unshocked.max()).to_numpy()[sessions] & ~np.isnan(values)
    if flat.any():
        findings.warn(
            "In a session, the amplitudes on trials without a shock never vary for "
            f"{named(cells.role('participant').take(flat).labels)}. They cannot be standardised, "
            "so that session is not fitted."
        )
