"""Files among many that have outcomes, but no column of ratings."""

from collections.abc import Sequence

from latentfit.data.errors import TableError
from latentfit.reading.findings import CHOOSE_FILES, Findings, named


class UnratedFiles:
    """What such a file is shows only beside the others, so it is judged last."""

    def __init__(self) -> None:
        self.rated_columns: set[str] = set()
        self._files: list[tuple[str, Sequence[str], TableError, bool]] = []

    def add(self, path: str, header: Sequence[str], error: TableError, *, has_id: bool) -> None:
        self._files.append((path, header, error, has_id))

    def report(self, findings: Findings, *, others_have_ids: bool) -> None:
        unrated, left_out = [], []
        for path, header, error, has_id in self._files:
            # A column of its own might hold the ratings under another name.
            if has_id and self.rated_columns >= set(filter(None, header)):
                unrated.append(path)
            elif not has_id and others_have_ids and self.rated_columns:
                left_out.append(path)
            else:
                findings.problems += error.problems
        if unrated:
            fault = f"There is no rating column in {named(unrated)}, so those trials are unrated."
            findings.warn(fault, CHOOSE_FILES)
        if left_out:
            findings.warn(
                "Left out files with neither participants nor ratings, as a list of conditions "
                f"has none: {named(left_out)}."
            )
