"""The problems and warnings that reading a table turns up."""

from collections.abc import Iterable

from latentfit.data.errors import Problem, TableError

PROBLEMS_SHOWN = 30
_WARNINGS_PER_KIND = 3
_CHARACTERS_SHOWN = 60

STATE_SCALE = "state the scale with rating_scale (--rating-scale LOW,HIGH)"


class Findings:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._warnings: dict[str, list[str]] = {}

    def warn(self, message: str, kind: str | None = None) -> None:
        """Warnings of one `kind`, as each of many files may give, are cut short together."""
        self._warnings.setdefault(kind or message, []).append(message)

    @property
    def warnings(self) -> list[str]:
        shown = []
        for messages in self._warnings.values():
            distinct = list(dict.fromkeys(messages))
            shown += distinct[:_WARNINGS_PER_KIND]
            if (hidden := len(distinct) - _WARNINGS_PER_KIND) > 0:
                shown[-1] += f" The like holds for {counted(hidden, 'more file')}."
        return shown

    def raise_problems(self) -> None:
        hidden = len(self.problems) - PROBLEMS_SHOWN
        more = [Problem(f"{hidden} more problems are not shown.")] if hidden > 0 else []
        if self.problems:
            raise TableError(self.problems[:PROBLEMS_SHOWN] + more)


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= _CHARACTERS_SHOWN else cell[:_CHARACTERS_SHOWN] + "...")


def named(cells: Iterable[str], most: int = 12) -> str:
    """Cells for a message, which stays short however many and long they are."""
    cells = list(cells)
    more = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return ", ".join(map(quoted, cells[:most])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def declare_missing(cell: str) -> str:
    code = cell if len(cell) < 12 and cell.lstrip("-").replace(".", "").isalnum() else "CODE"
    return f"declare it a missing code with missing (--missing {code})"


def name_column(role: str) -> str:
    return f"name the {role} column with columns (--column {role}=NAME)"


def ignore_column(role: str) -> str:
    return f"do without a {role} column by giving columns an empty name (--column {role}=)"
