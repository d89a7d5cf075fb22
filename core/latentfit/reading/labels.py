"""The columns of text: who, when and which cue a row is about."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latentfit.data.arrays import Bools
from latentfit.data.errors import Problem, Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, trimmed
from latentfit.reading.columns import KNOWN_NAMES, plain
from latentfit.reading.findings import (
    KEEP_TRIALS,
    Findings,
    named,
    proposal,
    quoted,
    recode,
    refusal,
)
from latentfit.reading.numbers import USUAL_MISSING

LABEL_ROLES = ("participant", "session", "phase", "cue")
_SLIPS_NAMED = 5
_STATES = ("high", "low")
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_STRAY_SIGNS = re.compile(r"\s|^['\"`]+|[.,;:'\"`*?!]+$")


def tidied(cells: Cells, findings: Findings) -> Cells:
    """Without blanks around any cell."""
    roles = {role: trimmed(column) for role, column in cells.roles.items()}
    for role in LABEL_ROLES:
        if role in roles and roles[role] is not cells.roles[role]:
            padded = [t for t in cells.roles[role].labels if t.strip() and t != t.strip()]
            if padded:
                findings.warn(f"Removed the blanks around the {role} {named(padded)}.")
    return replace(cells, roles=roles, others=list(map(trimmed, cells.others)))


def with_breaks(cells: Cells) -> Cells:
    """With one spelling of the break cue."""
    if (cue := cells.roles.get("cue")) is None:
        return cells
    labels = [BREAK if label.casefold() == BREAK else label for label in cue.labels]
    return cells.with_role("cue", cue.relabelled(labels))


def refuse_second_headers(cells: Cells) -> None:
    """One that is spelled otherwise than the first, and so was taken for a row."""

    def is_name(label: str) -> bool:
        return label[:1].isalpha() and plain(label) in KNOWN_NAMES

    if not (rows := cells.role("participant").where(is_name)).any():
        return
    rows &= cells.role("rating").where(is_name) | cells.role("trial").where(is_name)
    if rows.any():
        fault = (
            "a second header, with other names than the first. Save each table as a file of its "
            "own, and read them as a folder or a zip."
        )
        raise refusal(fault, place=cells.place(rows), line=int(cells.lines[rows.argmax()]))


def check_labels(cells: Cells, findings: Findings) -> None:
    for role in LABEL_ROLES:
        column = cells.roles.get(role)
        if column is None or (role != "participant" and column.labels == [""]):
            continue
        empty = ~column.where(bool)
        if role == "session":
            # A participant without sessions is clear. One with only some rows in a session is not.
            participants = cells.role("participant").codes
            empty &= np.isin(participants, participants[~empty])
        if role != "phase":
            findings.problems += _empty_cells(cells, empty, role)
        for first, second, *_ in _lookalikes(column.labels, _as_shown)[:3]:
            fault = (
                f"the {role} {second[:60]!a} looks like {first[:60]!a}, but is typed differently. "
                "Type them alike, or tell them apart."
            )
            row = int(column.where(second.__eq__).argmax())
            findings.problems.append(cells.problem(row, column, fault, recode(role)))
        for group in spellings_of_one(column.labels):
            _doubt_spellings(cells, role, group, findings)


def spellings_of_one(labels: list[str]) -> list[list[str]]:
    """The first few groups of labels that differ only in letter case or stray signs."""
    return _lookalikes(labels, _bare)[:_SLIPS_NAMED]


def _doubt_spellings(cells: Cells, role: str, spellings: list[str], findings: Findings) -> None:
    column = cells.roles[role]
    usual, *others = sorted(spellings, key=lambda label: -column.where(label.__eq__).sum())
    how = "letter case" if len(set(map(str.casefold, spellings))) == 1 else "stray signs"
    meant = {role: dict.fromkeys(others, usual)}
    findings.warn(
        f"{named(others)} and {quoted(usual)} differ only in {how}, but each is its own {role}.",
        proposal("If that is a slip, replace it", "recode", meant),
        place=cells.place(column.where(others.__contains__)),
    )
    findings.doubted |= {(role, label) for label in others}


def _empty_cells(cells: Cells, empty: Bools, role: str) -> list[Problem]:
    fault = f"the {role} is empty. Fill it in."
    return cells.problems(empty, cells.roles[role], lambda _: fault, KEEP_TRIALS)


def _bare(label: str) -> str:
    return _STRAY_SIGNS.sub("", _DASHES.sub("-", unicodedata.normalize("NFKC", label))).casefold()


def _as_shown(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _lookalikes(labels: list[str], look: Callable[[str], str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[look(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def with_states(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """With each state `high`, `low` or empty. A column that only shares the name loses the role."""
    column = cells.roles.get("state")
    if column is None:
        return cells
    missing = USUAL_MISSING | {code.casefold() for code in options.missing}
    states = column.relabelled(
        ["" if label.casefold() in missing else label.casefold() for label in column.labels]
    )
    unknown = states.where(lambda label: label and label not in _STATES)
    if unknown.any() and "state" not in options.columns and not set(states.labels) & {*_STATES}:
        findings.warn(
            f"Column {quoted(column.name)} holds {named(column.labels, 4)} rather than 'high' and "
            "'low', so it was not taken as the true state."
        )
        roles = {role: other for role, other in cells.roles.items() if role != "state"}
        return replace(cells, roles=roles, others=[*cells.others, column])
    findings.problems += cells.problems(
        unknown,
        column,
        lambda row: f"the state {quoted(column.text(row))} is neither 'high' nor 'low'.",
        Remedy("Say which it is", "recode", {"state": {"OLD": "high"}}),
        Remedy("Or do without the true state", "columns", {"state": ""}, exact=True),
    )
    return cells.with_role("state", states)
