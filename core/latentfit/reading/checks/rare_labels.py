"""Labels that are too rare to be meant: slips of the hand, or a column of something else."""

import difflib

import numpy as np

from latentfit.data.arrays import Bools, Ints
from latentfit.data.errors import Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, TextColumn, combined, first_rows, run_numbers
from latentfit.reading.columns import is_general
from latentfit.reading.covariates import KEYS
from latentfit.reading.findings import (
    KEEP_TRIALS,
    Findings,
    name_column,
    named,
    proposal,
    quoted,
    recode,
)
from latentfit.reading.labels import LABEL_ROLES

_RARE = 2
_LONG_SESSION = 8
_FEW_CUES = 4
_MOST_COMPARED = 50
_MINORITY = 4
"""A slip is at least this many times rarer than what was meant."""


def check_rare_labels(cells: Cells, options: ReadOptions, findings: Findings) -> None:
    sessions = cells.groups(*KEYS)
    if np.bincount(sessions).max() < _LONG_SESSION:
        return
    for role in filter(cells.roles.__contains__, LABEL_ROLES):
        column = cells.roles[role]
        series = sessions if role in KEYS else combined(sessions, column.codes)
        rare = ~column.like(np.bincount(series)[series] > _RARE) & _unremarked(
            cells, role, findings
        )
        if not rare.any():
            continue
        labels = column.take(rare).labels
        fault = f"the {role} {named(labels, 6)} has at most {_RARE} trials"
        fault += "." if role in KEYS else " in any session."
        findings.doubted |= {(role, label) for label in labels}
        if role == "cue" and rare.mean() > 0.5:
            _ask_for_cue_column(cells, rare, fault, options, findings)
            return
        common = column.take(~rare).labels[:1000]
        if meant := {label: near for label in labels[:6] if (near := _slip_of(label, common))}:
            remedy = proposal("If that is a slip, replace it", "recode", {role: meant})
            findings.warn(fault, remedy, place=cells.place(rare))
        elif role != "phase" or _is_out_of_place(column, rare, sessions):
            findings.warn(fault, recode(role), place=cells.place(rare))
    if len(cells.role("cue").labels) > 1:
        _doubt_odd_cues(cells, findings)
        _doubt_pictures(cells, sessions, options, findings)


def _is_out_of_place(phase: TextColumn, rare: Bools, sessions: Ints) -> bool:
    """A phase of one test trial is usual, unless it interrupts another or is one session's own."""
    interrupts = rare[1:-1] & ~rare[2:] & (phase.codes[:-2] == phase.codes[2:])
    return bool(interrupts.any() or (sessions.any() and len(np.unique(sessions[rare])) == 1))


def _unremarked(cells: Cells, role: str, findings: Findings) -> Bools:
    known = {"", BREAK, *(label for of, label in findings.doubted if of == role)}
    return ~cells.roles[role].where(known.__contains__)


def _doubt_odd_cues(cells: Cells, findings: Findings) -> None:
    """Cues with enough trials, but that read as missing, nearly as another, or are one person's."""
    cue, people = cells.role("cue"), cells.role("participant")
    if (absent := ~cue.given() & _unremarked(cells, "cue", findings)).any():
        fault = f"{named(cue.take(absent).labels)} was taken as the name of a cue."
        findings.warn(fault, KEEP_TRIALS, recode("cue"), place=cells.place(absent))
    if len(cue.labels) > _MOST_COMPARED:
        return
    sizes = np.bincount(cue.codes, minlength=len(cue.labels))
    users = np.bincount(cue.codes[first_rows(combined(people.codes, cue.codes))])
    for code in np.unique(cue.codes[cue.given() & _unremarked(cells, "cue", findings)]):
        label, rows = cue.labels[code], cue.codes == code
        commoner = [cue.labels[at] for at in np.flatnonzero(sizes >= _MINORITY * sizes[code])]
        if meant := _slip_of(label, commoner):
            findings.warn(
                f"the cue {quoted(label)} is rare, and nearly {quoted(meant)}.",
                proposal("If that is a slip, replace it", "recode", {"cue": {label: meant}}),
                place=cells.place(rows),
            )
        elif users[code] == 1 and users.max() >= _MINORITY:
            fault = f"only {named(people.take(rows).labels)} has the cue {quoted(label)}."
            findings.warn(fault, recode("cue"), place=cells.place(rows), kind="own cue")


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


def rival_cues(cells: Cells, sessions: Ints) -> list[TextColumn]:
    """A cue recurs throughout a session, unlike a block or a score."""
    return [
        column
        for column in cells.others
        if 2 <= len(column.labels) <= _LONG_SESSION
        and run_numbers(sessions, column.codes).max() > combined(sessions, column.codes).max()
    ]


def as_cue(columns: list[TextColumn]) -> list[Remedy]:
    return [
        proposal(f"If {quoted(column.name)} is the cue, say so", "columns", {"cue": column.name})
        for column in columns[:3]
    ]


def _is_guessed(cue: TextColumn, options: ReadOptions) -> bool:
    return is_general(cue.name) and "cue" not in options.columns


def _ask_for_cue_column(
    cells: Cells, rare: Bools, fault: str, options: ReadOptions, findings: Findings
) -> None:
    cue = cells.role("cue")
    remedies = as_cue(rival_cues(cells, cells.groups(*KEYS))) or [name_column("cue")]
    fault += " Little can be learned about such cues. Which column is the cue?"
    if _is_guessed(cue, options):
        findings.problems.append(cells.problem(int(rare.argmax()), cue, fault, *remedies))
    else:
        findings.warn(fault, *remedies, place=f"Column {quoted(cue.name)}")


def _doubt_pictures(cells: Cells, sessions: Ints, options: ReadOptions, findings: Findings) -> None:
    """Several pictures may stand for one cue, which another column then names."""
    cue = cells.role("cue")
    if len(cue.labels) < _FEW_CUES or not _is_guessed(cue, options):
        return
    series = combined(sessions, cue.codes)
    coarser = [
        column
        for column in rival_cues(cells, sessions)
        if combined(sessions, column.codes).max() < series.max()
        and combined(series, column.codes).max() == series.max()
    ]
    if coarser:
        findings.warn(
            f"Each of the {len(cue.labels):,} values of {quoted(cue.name)} was taken as a cue, but "
            f"they fall into groups by {named(column.name for column in coarser)}.",
            *as_cue(coarser),
        )
