"""BIDS, which keeps who, when and which task in the names of its files."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.reading.grid import Table
from latentfit.reading.numbers import to_numbers

PEOPLE = "participants.tsv"
RUN = "run-"
TIMING = ("onset", "duration")
_NAME = re.compile(r"sub-[^_]+(_[a-z]+-[^_]+)+(_[A-Za-z]+)?|sub-[^_]+_(events|beh)")
_NO_TRIALS = re.compile(r"(\.(nii|bval|bvec|gz)|_scans\.tsv|(^|/)(README|CHANGES|LICENSE))$")
_COPIES = {"derivatives", "sourcedata", "code", "stimuli", "phenotype"}


def roles_in(path: str) -> dict[str, str]:
    """Empty for a name that does not follow BIDS."""
    stem = PurePosixPath(path).stem
    if not _NAME.fullmatch(stem):
        return {}
    entities = dict(part.split("-", 1) for part in stem.split("_") if "-" in part)
    run = RUN + entities["run"] if "run" in entities else ""
    roles = {
        "participant": entities["sub"],
        "session": entities.get("ses", ""),
        "phase": "_".join(filter(None, [entities.get("task"), run])),
    }
    return {role: label for role, label in roles.items() if label}


def task_of(phase: str) -> str:
    """A phase without its run, whose number orders it within the task."""
    task, run, number = phase.rpartition(RUN)
    return task.removesuffix("_") if run and number.isdigit() else phase


def people_table(paths: Sequence[str]) -> str | None:
    """The topmost table of participants, if the files follow BIDS."""
    found = [path for path in paths if PurePosixPath(path).name == PEOPLE]
    if not found or not any(map(roles_in, paths)):
        return None
    return min(found, key=lambda path: path.count("/"))


def onsets(table: Table) -> Floats | None:
    """The events' times, if each has one. BIDS does not require the rows to be in their order."""
    column = next((column for column in table.columns if column.name == TIMING[0]), None)
    times = None if column is None else to_numbers(column.labels)[column.codes]
    return None if times is None or np.isnan(times).any() else times


def without_sidecars(paths: Sequence[str]) -> list[str]:
    """Without what BIDS keeps beside its tables: descriptions, recordings and lists of scans."""
    stems = {p.removesuffix(".tsv") for p in paths if p.endswith(".tsv") and roles_in(p)}
    if not stems:
        return list(paths)

    def describes(path: str) -> bool:
        is_table = path.endswith(("_events.json", "_beh.json")) and roles_in(path)
        return path.endswith(".json") and not (is_table and path.removesuffix(".json") not in stems)

    return [path for path in paths if not describes(path) and not _NO_TRIALS.search(path)]


def without_copies(paths: Sequence[str]) -> list[str]:
    """Folders such as `derivatives` hold the raw files' trials a second time."""
    raw = [path for path in paths if not _COPIES & set(path.split("/")[:-1])]
    return raw if any(map(roles_in, raw)) else list(paths)
