"""Doubts about the table that came out, whatever its source: is this an experiment?"""

import difflib
from dataclasses import replace

import numpy as np
import pandas as pd

from latentfit.data.advice import Remedy
from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, Column, combined, first_rows, run_numbers
from latentfit.reading.columns import is_general
from latentfit.reading.findings import (
    CHOOSE_FILES,
    EMPTY_IS_NO_SHOCK,
    OUTCOME_IS_LATER,
    Findings,
    counted,
    name_column,
    named,
    proposal,
    quoted,
    recode,
    refusal,
)

KEYS = ("participant", "session")
_RARE = 2
_LONG_SESSION = 8
_MANY_PROBES = 4
_CLEAR_Z = 2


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


def check_rare_labels(cells: Cells, options: ReadOptions, findings: Findings) -> None:
    sessions = cells.groups(*KEYS)
    if np.bincount(sessions).max() < _LONG_SESSION:
        return
    for role in ("participant", "session", "phase", "cue"):
        if (column := cells.roles.get(role)) is None:
            continue
        series = sessions if role in KEYS else combined(sessions, column.codes)
        rare = ~column.like(np.bincount(series)[series] > _RARE)
        rare &= ~column.where(lambda label: label in ("", BREAK))
        if not rare.any():
            continue
        labels = column.take(rare).labels
        fault = f"the {role} {named(labels, 6)} has at most {_RARE} trials"
        fault += "." if role in KEYS else " in any session."
        if role == "cue" and rare.mean() > 0.5:
            _doubt_cue_column(cells, rare, fault, options, findings)
            continue
        common = column.take(~rare).labels[:1000]
        meant = {label: near for label in labels[:6] if (near := _slip_of(label, common))}
        if meant:
            remedy = proposal("If that is a slip, replace it", "recode", {role: meant})
            findings.warn(fault, remedy, place=cells.place(rare))
        elif role != "phase":
            findings.warn(fault, recode(role), place=cells.place(rare))


def _slip_of(label: str, common: list[str]) -> str | None:
    """The one common label that this is with stray signs, or with one letter added or lost."""

    def is_near(other: str) -> bool:
        changes = [
            part for part in difflib.ndiff(other.casefold(), label.casefold()) if part[0] != " "
        ]
        # With another digit or sign, it is as likely another person or cue.
        return len(changes) <= 1 and not any(part[-1] in "0123456789+-" for part in changes)

    near = [c for c in common if abs(len(c) - len(label)) <= 1 and len(c) < 60 and is_near(c)]
    return near[0] if len(near) == 1 else None


def _doubt_cue_column(
    cells: Cells, rare: Bools, fault: str, options: ReadOptions, findings: Findings
) -> None:
    cue, sessions = cells.role("cue"), cells.groups(*KEYS)
    # A cue recurs throughout a session, unlike a block or a score.
    rivals = [
        column.name
        for column in cells.others
        if 2 <= len(column.labels) <= _LONG_SESSION
        and run_numbers(sessions, column.codes).max() > combined(sessions, column.codes).max()
    ]
    remedies = [
        proposal(f"If {quoted(name)} is the cue, say so", "columns", {"cue": name})
        for name in rivals[:3]
    ] or [name_column("cue")]
    fault += " Little can be learned about such cues. Which column is the cue?"
    if is_general(cue.name) and "cue" not in options.columns:
        findings.problems.append(cells.problem(int(rare.argmax()), cue, fault, *remedies))
    else:
        findings.warn(fault, *remedies, place=f"Column {quoted(cue.name)}")


def check_copied_files(cells: Cells, outcomes: Floats, ratings: Floats, findings: Findings) -> None:
    """One session in two files, as when it was saved in two formats."""
    sessions = cells.groups(*KEYS)
    parts = combined(sessions, cells.files)
    if parts.max() == sessions.max():
        return
    rows = np.argsort(parts, kind="stable")
    seen: dict[tuple[int, bytes], int] = {}
    for part in np.split(rows, first_rows(parts[rows])[1:]):
        if len(np.unique(ratings[part])) > 3:
            key = int(sessions[part[0]]), outcomes[part].tobytes() + ratings[part].tobytes()
            if (first := seen.setdefault(key, int(part[0]))) != part[0]:
                fault = "these files hold the same trials of one participant."
                place = cells.place([first, int(part[0])])
                findings.problems += refusal(fault, CHOOSE_FILES, place=place).problems


def note_absences(
    cells: Cells, outcomes: Floats, ratings: Floats, options: ReadOptions, findings: Findings
) -> None:
    probes, unrated = np.isnan(outcomes), np.isnan(ratings)
    taught = ~probes & ~cells.role("cue").where(BREAK.__eq__)
    remedies = [EMPTY_IS_NO_SHOCK] if options.empty_outcome == "probe" else []
    if (blank := probes & unrated).any():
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

    if (rows := lacking(~unrated)).any():
        findings.warn(
            f"A session has no rating, and cannot be fitted, for {labels('participant', rows)}."
        )
    if (untaught := lacking(taught)).any():
        findings.warn(
            f"A session has no outcome to learn from for {labels('participant', untaught)}."
        )
    elif not (outcomes == 1).any():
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
    if 2 * against.sum() > telling.sum() and higher.sum() < -_CLEAR_Z * noise:
        findings.warn(
            f"Ratings fall after shocks and rise after none for {against.sum():,} of "
            f"{counted(telling.sum(), 'participant')}. The scale may be reversed, or the outcome "
            "codes swapped.",
            Remedy(
                f"If {scale[1]:g} means 'surely not', say so", "rating_scale", list(scale[::-1])
            ),
            Remedy("If the other code is the shock, say so", "shock"),
        )


def note_empty_columns(cells: Cells, findings: Findings) -> None:
    consequences = {"cue": "all rows were taken as one cue", "trial": "the rows' order was kept"}
    for role, consequence in consequences.items():
        column: Column | None = cells.roles.get(role)
        if column and not (column.given().any() or (role == "cue" and len(column.labels) > 1)):
            fault = f"The {role} column {quoted(column.name)} is empty, so {consequence}."
            findings.warn(
                fault, replace(name_column(role), action="If another column holds it, name that")
            )
