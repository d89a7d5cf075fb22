"""The reading options as text: what is typed after a flag, or sent in a form's field."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic.fields import FieldInfo

from latentfit.data.errors import Remedy, SpecError
from latentfit.data.read_options import ReadOptions, Written


@dataclass(frozen=True)
class Syntax:
    read: Callable[[Sequence[str]], Any]
    """From the texts to the option's value. Raises ValueError for a text of another shape."""
    write: Callable[[Any], list[str]]
    between: Literal[", ", "\n", ""] = ""
    """What divides several texts in one field of a form. Empty where there is only one."""


@dataclass(frozen=True)
class TextForm:
    """An option of `ReadOptions`, as the command line, the routes and the form need it."""

    flag: str
    shape: str
    """What follows the flag. Empty for a switch."""
    title: str
    help: str
    group: str
    choices: Mapping[str, str]
    syntax: Syntax

    @property
    def field(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")

    @property
    def repeats(self) -> bool:
        return bool(self.syntax.between)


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


def _read_numbers(texts: Sequence[str]) -> dict[str, float]:
    """A comma after a number ends it, so a label may hold commas and signs."""
    parts = [part for text in texts for part in re.findall(r"(.+?=[^=,]*(?:,|$)|.+)", text)]
    pairs = (_halves(part.removesuffix(","), "=", last=True) for part in parts if part.strip())
    return _once_each((label, float(number)) for label, number in pairs)


def _read_scale(texts: Sequence[str]) -> list[float] | str:
    if texts[-1].strip().casefold() == "amplitude":
        return "amplitude"
    surely_not, surely = map(float, texts[-1].split(","))
    return [surely_not, surely]


def _write_scale(scale: Sequence[float] | str) -> list[str]:
    if isinstance(scale, str):
        return [scale]
    return [",".join(repr(float(end)).removesuffix(".0") for end in scale)]


SYNTAXES = {
    "text": Syntax(lambda texts: texts[-1], lambda value: [value]),
    "switch": Syntax(bool, lambda _: ["true"]),
    "scale": Syntax(_read_scale, _write_scale),
    "codes": Syntax(list, list, ", "),
    "globs": Syntax(list, list, "\n"),
    "names": Syntax(names, list, ", "),
    "pairs": Syntax(_read_pairs, _write_pairs, "\n"),
    "alternatives": Syntax(
        lambda texts: _grouped(_halves(text, "=") for text in texts),
        lambda keep: [f"{name}={value}" for name, values in keep.items() for value in values],
        "\n",
    ),
    "changes": Syntax(
        _read_recode,
        lambda recode: [f"{role}:{text}" for role in recode for text in _write_pairs(recode[role])],
        "\n",
    ),
    "numbers": Syntax(
        _read_numbers,
        lambda numbers: [",".join(f"{k}={_write_scale([x])[0]}" for k, x in numbers.items())],
        "\n",
    ),
    "spans": Syntax(
        _read_phases,
        lambda phases: [f"{name}={first}-{last}" for name, (first, last) in phases.items()],
        ", ",
    ),
}


def _text_form(name: str, declared: FieldInfo) -> TextForm:
    written = next(each for each in declared.metadata if isinstance(each, Written))
    return TextForm(
        written.flag or f"--{name.replace('_', '-')}",
        written.shape or "|".join(written.choices),
        str(declared.title),
        str(declared.description),
        written.group,
        written.choices,
        SYNTAXES[written.syntax],
    )


FORMS = {name: _text_form(name, declared) for name, declared in ReadOptions.model_fields.items()}
"""By the option's name in `ReadOptions`."""


def from_texts(option: str, texts: Sequence[str]) -> Any:
    """A list or a mapping may also be given as JSON, which can hold any sign."""
    form = FORMS[option]
    if len(texts) == 1 and (form.repeats or option == "rating_scale"):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(texts[0]), dict | list) and value:
                return value
    try:
        return form.syntax.read(texts)
    except SpecError as error:
        raise SpecError(str(error), field=form.field) from None
    except ValueError:
        typed = ", ".join(repr(text[:60]) for text in texts[:5])
        raise SpecError(f"write {form.shape}, not {typed}.", field=form.field) from None


def as_texts(option: str, value: Any) -> list[str]:
    """The texts from which `from_texts` makes this value again."""
    as_json = json.dumps(value, ensure_ascii=False)
    texts = FORMS[option].syntax.write(value)
    with suppress(SpecError):
        if from_texts(option, texts) == json.loads(as_json):
            return texts
    return [as_json]


def on_command_line(remedy: Remedy) -> str:
    if (form := FORMS.get(remedy.option)) is None:
        flag = f"--{remedy.option.replace('_', '-')}"
        return f"with {flag}" if remedy.value is None else f"with {flag} {remedy.value}"
    if remedy.value is None or remedy.value is True:
        return f"with {form.flag} {form.shape}".rstrip()
    texts = as_texts(remedy.option, remedy.value)
    return "with " + " ".join(f"{form.flag} {shlex.quote(text)}" for text in texts)
