"""BIDS, which keeps who, when and which task in the names of its files."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from latentfit.reading.cells import TextColumn
from latentfit.reading.columns import called, roles_among
from latentfit.reading.grid import Table
from latentfit.reading.layouts.base import File, FileLayout, Folder
from latentfit.reading.numbers import NUMBER, to_numbers

RUN = "run-"
_TIMING = ("onset", "duration")
_NAME = re.compile(r"sub-[^_]+(_[a-z]+-[^_]+)+(_[A-Za-z]+)?|sub-[^_]+_(events|beh)")
_PERSON = re.compile(r"(?:^|/)sub-([^_/.]+)[_/]")
_NO_TRIALS = re.compile(
    r"(\.(nii|bval|bvec|gz)|_scans\.tsv|(^|/)(README|CHANGES|LICENSE)(\.\w+)?)$"
)
_COPY = re.compile(r"(^|/)(derivatives|sourcedata|code|stimuli)/")
_PEOPLE = re.compile(r"(^|/)participants\.tsv$")
_SESSIONS = re.compile(r"(^|/)(sub-[^_/]+_)?sessions\.tsv$")
_PHENOTYPE = re.compile(r"(^|/)phenotype/[^/]+\.tsv$")


class Bids(FileLayout):
    name = "bids"

    def sort(self, folder: Folder) -> Folder:
        named = [path for path in folder.trials if _roles_in(path)]
        if not named:
            return folder
        # Folders such as `derivatives` hold the raw files' trials a second time.
        has_raw = not all(map(_COPY.search, named))
        own = [path for path in folder.paths if not (has_raw and _COPY.search(path))]
        tables = [
            sorted(filter(_PEOPLE.search, own), key=lambda path: path.count("/"))[:1],
            list(filter(_SESSIONS.search, own)),
            *([path] for path in filter(_PHENOTYPE.search, own)),
        ]
        scores = {path for table in tables for path in table}
        candidates = set(own) - scores
        has_tsv = any(path.endswith(".tsv") for path in named)

        def holds_trials(path: str) -> bool:
            if not has_tsv or not path.endswith(".json"):
                return not _NO_TRIALS.search(path)
            is_table = path.endswith(("_events.json", "_beh.json")) and _roles_in(path)
            return bool(is_table) and path.removesuffix(".json") + ".tsv" not in candidates

        return replace(
            folder,
            trials=[path for path in folder.trials if path in candidates and holds_trials(path)],
            scores=list(filter(None, tables)),
            sidecars=sorted(candidates.intersection(map(_sidecar_of, scores))),
            people={found[1]: path for path in own if (found := _PERSON.search(path))},
        )

    def reshape(self, file: File) -> File:
        if file.source.of_scores:
            return _as_scores(file)
        options = file.source.options
        if options.file_name or not (labels := _roles_in(file.source.name)):
            return file
        header, stated = file.grid.header, options.columns
        roles = {role for role in roles_among(header, options) if stated.get(role) != ""}
        used = {at for name in stated.values() for at in called(header, name)}
        if "cue" not in {*roles, *stated} and {*called(header, "trial_type")} - used:
            options = options.model_copy(update={"columns": {**stated, "cue": "trial_type"}})
        file = replace(file, labels=labels, source=replace(file.source, options=options))
        # Onsets may start again with a session or phase that the table itself names.
        return file if roles & {"trial", "session", "phase"} else _by_onset(file)


def task_of(phase: str) -> str:
    """A phase without its run, whose number orders it within the task."""
    task, run, number = phase.rpartition(RUN)
    return task.removesuffix("_") if run and number.isdigit() else phase


def _roles_in(path: str) -> dict[str, str]:
    """Empty for a name that does not follow BIDS."""
    if "sub-" not in path or not _NAME.fullmatch(stem := PurePosixPath(path).stem):
        return {}
    entities = dict(part.split("-", 1) for part in stem.split("_") if "-" in part)
    run = RUN + entities["run"] if "run" in entities else ""
    roles = {
        "participant": entities["sub"],
        "session": entities.get("ses", ""),
        "phase": "_".join(filter(None, [entities.get("task"), run])),
    }
    return {role: label for role, label in roles.items() if label}


def _by_onset(file: File) -> File:
    """BIDS does not require the events to be in their order."""
    table, options = file.grid.table(), file.source.options
    onsets = next((column for column in table.columns if column.name == _TIMING[0]), None)
    if onsets is None or np.isnan(times := to_numbers(onsets.labels)[onsets.codes]).any():
        return file
    if (np.diff(times) < 0).any():
        fault = "the rows were put in the order of their onsets."
        file.source.findings.warn(fault, place=file.source.name)
    spent = {*_TIMING} - {*options.columns.values(), *options.keep}
    table = replace(table, columns=[c for c in table.columns if c.name not in spent])
    return replace(file, grid=file.grid.with_table(table.take(np.argsort(times, kind="stable"))))


def _sidecar_of(path: str) -> str:
    return path.removesuffix(".tsv") + ".json"


def _as_scores(file: File) -> File:
    """A person's table of sessions has their id in its name. A sidecar says what codes mean."""
    path = file.source.name
    if _SESSIONS.search(path) and (person := _PERSON.search(PurePosixPath(path).name)):
        file = replace(file, labels={"participant": f"sub-{person[1]}"})
    if (sidecar := file.sidecar(_sidecar_of(path))) is None:
        return file
    try:
        described = dict(json.loads(sidecar))
    except (ValueError, TypeError, RecursionError):
        file.source.findings.warn(f"{_sidecar_of(path)} is not valid, and was left out.")
        return file

    def with_levels(column: TextColumn) -> TextColumn:
        with suppress(AttributeError, KeyError, TypeError):
            levels = described[column.name]["Levels"].items()
            texts = {c: t["Description"] if isinstance(t, dict) else t for c, t in levels}
            meanings = {code: str(text) for code, text in texts.items() if NUMBER.fullmatch(code)}
            return replace(column, meanings=meanings)
        return column

    table = file.grid.table()
    labelled = Table(list(map(with_levels, table.columns)), table.lines)
    return replace(file, grid=file.grid.with_table(labelled))
