"""The columns of text: who, when and which cue a row is about, and whether it is a trial."""

import unicodedata
from collections import defaultdict
from dataclasses import replace

import numpy as np

from latentfit.arrays import Bools
from latentfit.errors import Problem
from latentfit.reading.cells import Cells, Column, trimmed
from latentfit.reading.findings import Findings, ignore_column, named, quoted
from latentfit.reading.numbers import USUAL_MISSING
from latentfit.reading.options import ReadOptions
from latentfit.trials import BREAK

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
        alike &= cells.roles["trial"].where(lambda label: label.casefold() not in USUAL_MISSING)
    if not cells.roles.keys() & {"cue", "trial"}:
        plugins = plugins or cells.role("participant")
    for column in (cells.roles.get("cue"), plugins):
        if column:
            alike &= np.isin(column.codes, column.codes[informative])
    return informative | alike


def check_labels(cells: Cells, findings: Findings) -> None:
    breaks = cells.role("cue").where(BREAK.__eq__)
    for role in LABEL_ROLES:
        column = cells.roles.get(role)
        if column is None or (role != "participant" and column.labels == [""]):
            continue
        empty = ~column.where(bool) & ~(breaks & (role == "phase"))
        if role == "session":
            # A participant without sessions is clear. One with only some rows in a session is not.
            participants = cells.role("participant").codes
            empty &= np.isin(participants, participants[~empty])
        findings.problems += _empty_cells(cells, empty, role)
        spellings = defaultdict(list)
        for label in column.labels:
            spellings[unicodedata.normalize("NFKC", label).casefold()].append(label)
        if alike := [label for group in spellings.values() if len(group) > 1 for label in group]:
            findings.warn(f"These look alike, but each is a {role} of its own: {named(alike)}.")


def _empty_cells(cells: Cells, empty: Bools, role: str) -> list[Problem]:
    remedy = "Fill it in" if role == "participant" else f"Fill it in, or {ignore_column(role)}"
    return cells.problems(empty, cells.roles[role], lambda _: f"the {role} is empty. {remedy}.")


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
