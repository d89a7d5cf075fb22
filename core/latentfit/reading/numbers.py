"""Numbers and missing codes, as people and their programs write them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from latentfit.data.arrays import Floats

NUMBER = re.compile(r"[+\-\u2212]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
USUAL_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "none", "undefined"}
    | {".", "--", "[]"}
)
_PLAIN_SIGNS = re.compile(r"[0-9.,eE+|-]*")
_BATCH = 1000
_WHOLE = re.compile(r"(-?[0-9]+)[.,]00?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def to_number(text: str) -> float:
    """With a decimal point or comma. NaN for anything else, infinity included."""
    if not NUMBER.fullmatch(text):
        return math.nan
    number = float(text.replace(",", ".").replace("\u2212", "-"))
    return number if math.isfinite(number) else math.nan


def to_numbers(texts: list[str]) -> Floats:
    """`to_number` for each text, several times quicker for the plain numbers among many."""
    numbers = np.full(len(texts), np.nan)
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        joined = "|".join(batch)
        with suppress(ValueError):
            if _PLAIN_SIGNS.fullmatch(joined) and joined.count("|") == len(batch) - 1:
                plain = joined.replace(",", ".").split("|")
                numbers[start : start + _BATCH] = list(map(float, plain))
                continue
        numbers[start : start + _BATCH] = list(map(to_number, batch))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def code_of(text: str) -> str | float:
    """What a code is compared by, so that `-99` equals `-99.0` and `Yes` equals `yes`."""
    number = to_number(text.strip())
    return text.strip().casefold() if math.isnan(number) else number


def missing_codes(declared: Iterable[str]) -> set[str | float]:
    return {*USUAL_MISSING, *map(code_of, declared)}


def maybe_thousands(labels: Iterable[str], marks: str = ".,") -> set[str]:
    """Numbers such as `1,234`, unless another one shows that the mark is a decimal one."""
    labels = list(labels)
    doubtful: set[str] = set()
    for mark in marks:
        marked = [label for label in labels if mark in label and NUMBER.fullmatch(label)]
        if all(map(_GROUPED.fullmatch, marked)):
            doubtful.update(marked)
    return doubtful


def as_written(text: str) -> str:
    """What a stated value is matched by: `1.0` is `1` and `TRUE` is `true`, but `007` not `7`."""
    text = text.strip()
    if text.casefold() in ("true", "false"):
        return text.casefold()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def natural(name: str) -> str:
    """Sorts 2 before 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)
