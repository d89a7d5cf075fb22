"""The reading options as text: what is typed after a flag, or sent in a form's field."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from latentfit.data.errors import SpecError


@dataclass(frozen=True)
class TextForm:
    flag: str
    shape: str
    """What follows the flag. Empty for a switch."""
    help: str
    read: Callable[[Sequence[str]], Any]
    """From the texts to the option's value. Raises ValueError for a text of another shape."""
    write: Callable[[Any], list[str]]
    repeats: bool = True

    @property
    def field(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")


def names(given: Sequence[str]) -> list[str] | None:
    """One value is a list with commas. Several values are taken whole, commas and all."""
    values = [name.strip() for name in given[0].split(",")] if len(given) == 1 else given
    return list(dict.fromkeys(filter(None, values))) or None


def _halves(text: str, sign: str, *, last: bool = False) -> tuple[str, str]:
    before, found, after = text.rpartition(sign) if last else text.partition(sign)
    if not found:
        raise ValueError(text)
    return before.strip(), after.strip()


def _once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise SpecError(f"{name!r} is given twice.")
    return found


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return groups


def _read_pairs(texts: Sequence[str]) -> dict[str, str]:
    return _once_each(_halves(text, "=") for text in texts)


def _write_pairs(pairs: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in pairs.items()]


def _read_recode(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    # The last sign divides, since an old value may be a piece of HTML.
    return {
        role: _once_each(_halves(change, "=", last=True) for change in changes)
        for role, changes in _grouped(_halves(text, ":") for text in texts).items()
    }


def _read_phases(texts: Sequence[str]) -> dict[str, list[int]]:
    spans = _read_pairs([part for text in texts for part in text.split(",") if part.strip()])
    ends = {phase: span.replace("\N{EN DASH}", "-").split("-") for phase, span in spans.items()}
    if any(len(each) > 2 for each in ends.values()):
        raise ValueError(texts)
    return {phase: [int(each[0]), int(each[-1])] for phase, each in ends.items()}


def _read_scale(texts: Sequence[str]) -> list[float] | str:
    if texts[-1].strip().casefold() == "amplitude":
        return "amplitude"
    surely_not, surely = map(float, texts[-1].split(","))
    return [surely_not, surely]


def _write_scale(scale: Sequence[float] | str) -> list[str]:
    if isinstance(scale, str):
        return [scale]
    return [",".join(repr(float(end)).removesuffix(".0") for end in scale)]


def _single(flag: str, shape: str, text: str) -> TextForm:
    return TextForm(flag, shape, text, lambda texts: texts[-1], lambda value: [value], False)


FORMS = {
    "columns": TextForm(
        "--column",
        "ROLE=NAME",
        "A role's column, such as participant=subject.",
        _read_pairs,
        _write_pairs,
    ),
    "rating_scale": TextForm(
        "--rating-scale",
        "LOW,HIGH",
        "The answers for 'surely not' and 'surely', unless they are 0,1 or 0,100. Or 'amplitude', "
        "for a measure with no scale.",
        _read_scale,
        _write_scale,
        repeats=False,
    ),
    "missing": TextForm("--missing", "CODE", "A code for 'no value', such as -99.", list, list),
    "shock": _single(
        "--shock", "CODE", "The outcome code that means the shock, or 'filled' for any value."
    ),
    "empty_outcome": _single(
        "--empty-outcome", "probe|no-shock", "What an empty outcome means. By default a probe."
    ),
    "outcome_row": _single(
        "--outcome-row", "same|next", "With 'next', a rating's outcome stands on a later row."
    ),
    "keep": TextForm(
        "--keep",
        "COLUMN=VALUE",
        "Only such rows are trials. Values of one column are alternatives.",
        lambda texts: _grouped(_halves(text, "=") for text in texts),
        lambda keep: [f"{name}={value}" for name, values in keep.items() for value in values],
    ),
    "recode": TextForm(
        "--recode",
        "ROLE:OLD=NEW",
        "Replaces a value before it is read.",
        _read_recode,
        lambda recode: [f"{role}:{text}" for role in recode for text in _write_pairs(recode[role])],
    ),
    "wide": TextForm(
        "--wide",
        "ROLE=PATTERN",
        "A column for each trial, such as rating=exp_{cue}_{trial}.",
        _read_pairs,
        _write_pairs,
    ),
    "file_name": _single(
        "--file-name", "PATTERN", "Roles from a file's path, such as {participant}_{phase}."
    ),
    "files": TextForm("--files", "GLOB", "Which files of a folder or zip to read.", list, list),
    "sheet": _single("--sheet", "NAME", "The sheet, or the R or MATLAB variable, of the trials."),
    "phases": TextForm(
        "--phases",
        "NAME=FIRST-LAST",
        "Phases by trial number, such as acquisition=1-30,extinction=31-50.",
        _read_phases,
        lambda phases: [f"{name}={first}-{last}" for name, (first, last) in phases.items()],
    ),
    "phase_order": TextForm("--phase-order", "A,B", "The phases, first to last.", names, list),
    "file_order": TextForm(
        "--file-order", "", "The rows stand in their true order.", bool, lambda _: ["true"], False
    ),
    "covariates_missing": TextForm(
        "--covariates-missing", "CODE", "A code for 'no score', or 'none'.", list, list
    ),
}
"""By the option's name in `ReadOptions`."""


def from_texts(option: str, texts: Sequence[str]) -> Any:
    """A list or a mapping may also be given as JSON, which can hold any sign."""
    form = FORMS[option]
    if len(texts) == 1 and (form.repeats or option == "rating_scale"):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(texts[0]), dict | list) and value:
                return value
    try:
        return form.read(texts)
    except SpecError as error:
        raise SpecError(str(error), field=form.field) from None
    except ValueError:
        typed = ", ".join(repr(text[:60]) for text in texts[:5])
        raise SpecError(f"write {form.shape}, not {typed}.", field=form.field) from None


def as_texts(option: str, value: Any) -> list[str]:
    """The texts from which `from_texts` makes this value again."""
    as_json = json.dumps(value, ensure_ascii=False)
    texts = FORMS[option].write(value)
    with suppress(SpecError):
        if from_texts(option, texts) == json.loads(as_json):
            return texts
    return [as_json]
