"""The problems and warnings that reading a table turns up. One that repeats is told once."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from latentfit.data.errors import Note, Problem, Remedy, TableError, note_of
from latentfit.reading.numbers import NUMBER, as_written
from latentfit.wording import counted

_PROBLEMS_SHOWN = 30
_CHARACTERS_SHOWN = 60
_PLACES_NAMED = 3

STATE_SCALE = Remedy("State the answers for 'surely not' and 'surely'", "rating_scale")
HAS_NO_SCALE = Remedy(
    "If it is a measure with no scale, such as skin conductance, say so",
    "rating_scale",
    "amplitude",
    exact=True,
)
EMPTY_IS_NO_SHOCK = Remedy(
    "If an empty outcome means no shock, say so", "empty_outcome", "no-shock", exact=True
)
OUTCOME_IS_LATER = Remedy(
    "If each rating's outcome stands on a later row, say so", "outcome_row", "next", exact=True
)
RATED_AFTER = Remedy(
    "If a rating was given after its row's outcome, say so", "rating_time", "after", exact=True
)
KEEP_TRIALS = Remedy("If such rows are no trials, keep only those that are", "keep")
STATE_PATTERN = Remedy("If the names also hold a session or a phase, say how", "file_name")
CHOOSE_FILES = Remedy("Choose the files to read", "files")


class Findings:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.doubted: set[tuple[str, str]] = set()
        """Each role and label that has its warning, and needs no second one."""
        self.people: dict[str, None] = {}
        """Everyone whom a row or a file's name has shown, whatever became of their trials."""
        self.adapt: Callable[[Note], Note] | None = None
        """A layout may know better remedies than the step that finds a fault."""
        self._warnings: dict[str, list[Note]] = {}

    def warn(self, fault: str, *remedies: Remedy, place: str = "", kind: str = "") -> None:
        """Warnings of one `kind` or wording, as each of many files may give, become one."""
        self._warnings.setdefault(kind or fault, []).append(Note(fault, place, remedies))

    def include(self, other: "Findings") -> None:
        self.problems += other.problems
        for kind, notes in other._warnings.items():
            self._warnings.setdefault(kind, []).extend(notes)

    @property
    def notes(self) -> list[Note]:
        notes = map(_once, self._warnings.values())
        return list(map(self.adapt, notes) if self.adapt else notes)

    @property
    def warning_count(self) -> int:
        return sum(map(len, self._warnings.values()))

    def raise_problems(self) -> None:
        alike: dict[str, list[Problem]] = {}
        for problem in self.problems:
            alike.setdefault(note_of(problem).fault, []).append(problem)
        problems = [
            _once(list(map(note_of, [first, *more]))).as_problem(first.line, first.column)
            if more
            else first
            for first, *more in alike.values()
        ]
        if self.adapt:
            problems = [self.adapt(note_of(p)).as_problem(p.line, p.column) for p in problems]
        if (hidden := len(problems) - _PROBLEMS_SHOWN) > 0:
            problems[_PROBLEMS_SHOWN:] = [Problem(f"{hidden} more problems are not shown.")]
        if problems:
            raise TableError(problems)


def _once(notes: list[Note]) -> Note:
    first = notes[0]
    places = list(dict.fromkeys(note.place for note in notes))[1:]
    if not places:
        return first
    some = "; ".join(places[:_PLACES_NAMED]) + ("; ..." if len(places) > _PLACES_NAMED else "")
    more = f"The like holds for {counted(len(places), 'more place')} ({some})."
    return replace(first, fault=f"{first.fault} {more}")


def refusal(fault: str, *remedies: Remedy, place: str = "", line: int | None = None) -> TableError:
    return TableError([Note(fault, place, remedies).as_problem(line)])


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= _CHARACTERS_SHOWN else cell[:_CHARACTERS_SHOWN] + "...")


def named(cells: Iterable[str], most: int = 12) -> str:
    """Cells for a message, which stays short however many and long they are."""
    cells = list(cells)
    more = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return ", ".join(map(quoted, cells[:most])) + more


def proposal(action: str, option: str, value: object) -> Remedy:
    """A remedy with a value from the file, unless that would swamp the message."""
    short = len(str(value)) < 10 * _CHARACTERS_SHOWN
    return Remedy(action, option, value if short else None, exact=short)


def declare_missing(cell: str, noun: str, option: str = "missing") -> Remedy:
    # In a list with commas, the code -99,0 would be two codes, and one of them a real rating.
    code = as_written(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else cell
    return proposal(f"If {quoted(cell)} means 'no {noun}', declare it", option, [code])


def name_column(role: str) -> Remedy:
    return Remedy(f"Name the {role} column", "columns", {role: "NAME"})


def recode(role: str) -> Remedy:
    return Remedy("If it is a slip, replace it", "recode", {role: {"OLD": "NEW"}})
