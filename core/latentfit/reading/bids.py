"""BIDS, which keeps who, when and which task in the names of its files."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

PEOPLE = "participants.tsv"
RUN = "run-"
_NAME = re.compile(r"sub-[^_]+(_[a-z]+-[^_]+)+(_[A-Za-z]+)?|sub-[^_]+_(events|beh)")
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


def without_sidecars(paths: Sequence[str]) -> list[str]:
    """Beside BIDS tables, a JSON file describes the dataset or the table of the same name."""
    stems = {
        path.removesuffix(".tsv") for path in paths if path.endswith(".tsv") and roles_in(path)
    }
    if not stems:
        return list(paths)
    return [
        path
        for path in paths
        if not path.endswith(".json") or (roles_in(path) and path[:-5] not in stems)
    ]


def without_copies(paths: Sequence[str]) -> list[str]:
    """Folders such as `derivatives` hold the raw files' trials a second time."""
    raw = [path for path in paths if not _COPIES & set(path.split("/")[:-1])]
    return raw if any(map(roles_in, raw)) else list(paths)
