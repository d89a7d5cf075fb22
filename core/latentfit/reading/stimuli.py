"""Elements, contexts, positions and conditions. None of the first three is ever guessed."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Floats
from latentfit.data.errors import Remedy, SpecError, parsed
from latentfit.data.read_options import STIMULUS_ROLES, ReadOptions
from latentfit.data.stimuli import CONDITION, MOST_LABELS, Stimuli
from latentfit.data.trials import BREAK, Trials
from latentfit.reading.cells import Cells, TextColumn
from latentfit.reading.columns import plain
from latentfit.reading.findings import Findings, named, proposal, quoted, refusal
from latentfit.reading.numbers import USUAL_MISSING, as_written, to_numbers

OPTIONS_COLUMN = "latentfit_reading"
"""In a table that latentfit wrote: the options that its stimuli need, as JSON."""
MOST_CONDITIONS = 20
MOST_ELEMENTS = 64
"""Of one cue."""
_WRITTEN = {"columns", "compound", "no_cue", "outcome_scale"}
_HINTS = {"context": {"context", "ctx", "contextid", "contextname"}, "position": {"position"}}


def with_written_options(cells: Cells, options: ReadOptions) -> tuple[Cells, ReadOptions]:
    """What the user states wins over what the table says of itself."""
    others = {column.name: column for column in cells.others}
    if OPTIONS_COLUMN not in others:
        return cells, options
    texts = [text for text in others[OPTIONS_COLUMN].labels if text.casefold() not in USUAL_MISSING]
    with suppress(ValueError, SpecError):
        (written,) = (parsed(ReadOptions, json.loads(text)) for text in texts)
        roles = [r for r in STIMULUS_ROLES if r in written.columns and r not in options.columns]
        roles = [r for r in roles if r in others and not (r == "position" and options.positions)]
        stated = written.model_dump(include=_WRITTEN, exclude_defaults=True) | options.saved()
        stated["columns"] = {role: role for role in roles} | options.columns
        rest = [column for column in cells.others if column.name not in (OPTIONS_COLUMN, *roles)]
        cells = replace(cells, roles=cells.roles | {r: others[r] for r in roles}, others=rest)
        return cells, parsed(ReadOptions, stated)
    raise refusal(f"The column {OPTIONS_COLUMN!r} is not as latentfit wrote it. Remove it.")


def written_parts(trials: Trials) -> dict[str, Any]:
    """The columns that let a written table be read again with no option."""
    table, reading = trials.table, trials.reading
    roles = [role for role in STIMULUS_ROLES if role in table]
    needed = reading.stated.model_dump(include={"compound", "no_cue"}, exclude_defaults=True)
    needed |= {"columns": {role: role for role in roles}} if roles else {}
    needed |= {"outcome_scale": [0, 1]} if reading.stimuli.magnitudes else {}
    conditions = {name: table[CONDITION + name] for name in reading.stimuli.conditions}
    options = {OPTIONS_COLUMN: json.dumps(needed)} if needed else {}
    return conditions | {role: table[role] for role in roles} | options


def read_stimuli(
    cells: Cells, outcomes: Floats, options: ReadOptions, findings: Findings
) -> tuple[Stimuli, dict[str, TextColumn | Floats]]:
    """The account of them, and the columns that they add to the table."""
    cue = cells.role("cue")
    is_trial = cue.where(BREAK.__ne__)
    elements = _elements(cue, options, findings)
    columns: dict[str, TextColumn | Floats] = {}
    contexts: list[str] = []
    if context := cells.roles.get("context"):
        findings.problems += cells.problems(
            is_trial & ~context.given(), context, lambda _: "every trial needs a context."
        )
        columns["context"] = context.with_text(~is_trial, "")
        contexts = context.take(is_trial).labels
    ends = None
    if options.positions or "position" in cells.roles:
        placed = is_trial & cue.where(lambda label: elements.get(label, True))
        columns["position"], ends = _positions(cells, placed, options, findings)
    _hint_at_roles(cells, options, findings)
    graded = bool(((outcomes > 0) & (outcomes < 1)).any())
    return Stimuli(elements=elements, contexts=contexts, positions=ends, magnitudes=graded), columns


def conditions_among(cells: Cells, varying: list[str]) -> dict[str, TextColumn]:
    """The columns of a few labels that change within a session."""
    few = (c for c in cells.others if c.name in varying and len(c.labels) <= 2 * MOST_LABELS)
    tidy = {
        column.name: column.relabelled(
            ["" if text.casefold() in USUAL_MISSING else as_written(text) for text in column.labels]
        )
        for column in few
        if column.name and column.name not in cells.roles
    }
    kept = [
        name for name, column in tidy.items() if 2 <= len({*column.labels} - {""}) <= MOST_LABELS
    ]
    return {name: tidy[name] for name in kept[:MOST_CONDITIONS]}


def _elements(cue: TextColumn, options: ReadOptions, findings: Findings) -> dict[str, list[str]]:
    labels = [label for label in cue.labels if label != BREAK]
    if options.no_cue is not None and options.no_cue not in labels:
        fault = f"No trial has the cue {quoted(options.no_cue)}. The cues are {named(labels)}."
        raise refusal(fault, Remedy("Name the label of trials without a cue", "no_cue"))
    elements: dict[str, list[str]] = {}
    if sign := options.compound:
        for label in labels:
            pieces = list(label) if sign == "letters" else label.split(sign)
            elements[label] = sorted({piece.strip() for piece in pieces} - {""})
    if options.no_cue is not None:
        elements[options.no_cue] = []
    for label, own in elements.items():
        if label != options.no_cue and not 1 <= len(own) <= MOST_ELEMENTS:
            fault = f"The cue {quoted(label)} has {len(own)} elements, not 1 to {MOST_ELEMENTS}."
            raise refusal(fault, Remedy("Say how a cue's label splits", "compound"))
    if sign and all(len(own) < 2 for own in elements.values()):
        findings.warn(f"No cue splits into several elements. The cues are {named(labels)}.")
    signs = {each for own in elements.values() for each in own if not any(map(str.isalnum, each))}
    # A compound of known elements is no slip of the pen, however rare and like another it is.
    uses = Counter(each for own in elements.values() for each in own)
    known = (label for label, own in elements.items() if all(uses[each] > 1 for each in own))
    findings.doubted |= {("cue", label) for label in known}
    if signs:
        findings.warn(
            f"The cues' labels make {named(sorted(signs))} an element of its own.",
            Remedy("If it only marks the outcome, replace those labels", "recode"),
        )
    return elements


def _positions(
    cells: Cells, placed: Bools, options: ReadOptions, findings: Findings
) -> tuple[Floats, tuple[float, float] | None]:
    if options.positions:
        column = cells.role("cue")
        stated = {as_written(label): at for label, at in options.positions.items()}
        numbers = np.array([stated.get(as_written(label), np.nan) for label in column.labels])
        if strangers := sorted(stated.keys() - map(as_written, column.labels)):
            findings.warn(f"No trial has the cue {named(strangers)}, which was given a position.")
        remedy = Remedy("Give every cue a position", "positions")
    else:
        column = cells.roles["position"]
        numbers, remedy = to_numbers(column.labels), Remedy("If it has no cue, say so", "no_cue")
        declared = np.isin(numbers, to_numbers(options.missing)) & (numbers != 0)
        numbers[declared] = np.nan
    positions = np.where(placed, numbers[column.codes], np.nan)
    if (lacking := placed & np.isnan(positions)).any() or not placed.any():
        findings.problems += cells.problems(
            lacking, column, lambda row: f"{quoted(column.text(row))} has no position.", remedy
        )
        return positions, None
    low, high = float(np.nanmin(positions)), float(np.nanmax(positions))
    if not 0 < high - low < np.inf:
        raise refusal(f"The positions, {low:g} to {high:g}, span no range that can be rescaled.")
    return (positions - low) / (high - low), (low, high)


def _hint_at_roles(cells: Cells, options: ReadOptions, findings: Findings) -> None:
    meanings = {"context": "where each trial took place", "position": "a cue's place on a gradient"}
    for role, names in _HINTS.items():
        if role in options.columns or (role == "position" and options.positions):
            continue
        for column in cells.others:
            if plain(column.name) in names and len(column.labels) > 1:
                findings.warn(
                    f"The column {quoted(column.name)} is not read as the trials' {role}.",
                    proposal(f"If it is {meanings[role]}, say so", "columns", {role: column.name}),
                )


def as_column(values: TextColumn | Floats, rows: Any) -> Any:
    """These rows, for the table."""
    if not isinstance(values, TextColumn):
        return values[rows]
    taken = values.take(rows)
    return pd.Categorical.from_codes(taken.codes, pd.Index(taken.labels, dtype="str"))
