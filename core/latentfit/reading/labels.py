"""The columns of text: who, when and which cue a row is about, and whether it is a trial."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latentfit.data.arrays import Bools
from latentfit.data.errors import Problem
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, Column, trimmed
from latentfit.reading.findings import Findings, ignore_column, named, quoted
from latentfit.reading.numbers import USUAL_MISSING

LABEL_ROLES = ("participant", "session", "phase", "cue")
_STATES = ("high", "low")


def tidied(cells: Cells, findings: Findings) -> Cells:
    """Without blanks around any cell, and with one spelling of the break cue."""
    roles = {role: trimmed(column) for role, column in cells.roles.items()}
    for role in LABEL_ROLES:
        if role in roles and roles[role] is not cells.roles[role]:
            padded = [t for t in cells.roles[role].labels if t.strip() and t != t.strip()]
            if padded:
                findings.warn(f"Removed the blanks around the {role} {named(padded)}.")
    if cue := roles.get("cue"):
        roles["cue"] = cue.relabelled([BREAK if t.casefold() == BREAK else t for t in cue.labels])
    return replace(cells, roles=roles, others=list(map(trimmed, cells.others)))


def trial_rows(cells: Cells, informative: Bools, plugins: Column | None) -> Bools:
    """Rows with an outcome or a rating, and rows that lack both but are labelled like those."""
    alike = np.ones(len(cells), bool)
    if "participant" in cells.roles:
        alike &= cells.roles["participant"].where(bool)
    if "trial" in cells.roles:
        alike &= cells.roles["trial"].given()
    unlabelled = not cells.roles.keys() & {"cue", "trial"}
    for column in (cells.role("participant" if unlabelled else "cue"), plugins):
        if column:
            alike &= np.isin(column.codes, column.codes[informative])
    return informative | alike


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
            findings.problems.append(cells.problem(row, column, fault))
        if groups := _lookalikes(column.labels, str.casefold):
            alike = named(label for group in groups for label in group)
            findings.warn(f"These differ only in letter case, but each is its own {role}: {alike}.")


def _empty_cells(cells: Cells, empty: Bools, role: str) -> list[Problem]:
    fault = f"the {role} is empty. Fill it in, or delete the row if it is no trial."
    if role != "participant":
        fault += f" Or {ignore_column(role)}."
    return cells.problems(empty, cells.roles[role], lambda _: fault)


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
        lambda row: (
            f"the state {quoted(column.text(row))} is neither 'high' nor 'low'. Correct it, or "
            f"{ignore_column('state')}."
        ),
        "columns",
    )
    return cells.with_role("state", states)
