"""Roles that a file's name gives to all of its rows."""

from pathlib import PurePosixPath

import numpy as np

from latentfit.data.advice import Remedy
from latentfit.data.patterns import Pattern
from latentfit.reading.cells import Cells, Column
from latentfit.reading.findings import CHOOSE_FILES, Findings, named, quoted, refusal

FROM_NAME = "(file name)"
"""Stands for the column of such a role."""
STATE_PATTERN = Remedy("If the names also hold a session or a phase, say how", "file_name")


def roles_by_pattern(path: str, pattern: Pattern) -> dict[str, str]:
    """A pattern with n slashes is matched against the name and the n folders above it."""
    parts = PurePosixPath(path.removesuffix(PurePosixPath(path).suffix)).parts
    roles = pattern.match("/".join(parts[-1 - pattern.text.count("/") :]))
    if roles is None:
        raise refusal(
            f"the name, without its extension, does not fit the pattern {quoted(pattern.text)}.",
            Remedy("Give a pattern, with * for any part that is not needed,", "file_name"),
            CHOOSE_FILES,
            place=path,
        )
    return roles


def named_after_files(cells: Cells, paths: dict[int, str], findings: Findings) -> Cells:
    """Give each file without a participant its own name as the participant."""
    if not paths:
        return cells
    stems = {file: PurePosixPath(path).stem for file, path in paths.items()}
    if len(set(stems.values())) < len(stems):
        stems = {file: path.rpartition(".")[0] for file, path in paths.items()}
    column = cells.roles.get("participant") or Column.constant(FROM_NAME, "", len(cells))
    code_of_file = np.full(len(cells.origins), -1, np.int32)
    code_of_file[list(stems)] = len(column.labels) + np.arange(len(stems))
    codes = np.where(code_of_file[cells.files] < 0, column.codes, code_of_file[cells.files])
    findings.warn(
        "Files without a participant column were each taken as one participant, named after "
        f"the file: {named(stems.values())}.",
        STATE_PATTERN,
    )
    labels = [*column.labels, *stems.values()]
    return cells.with_role("participant", Column.merged(column.name, codes, labels))
