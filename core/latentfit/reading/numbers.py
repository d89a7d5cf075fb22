"""Numbers and missing codes, as people and their programs write them."""

import math
import re
from collections.abc import Iterable

NUMBER = re.compile(r"[+\-\u2212]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
USUAL_MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "none", "undefined", ".", "--", "[]"}
)
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def to_number(text: str) -> float:
    """With a decimal point or comma. NaN for anything else, infinity included."""
    if not NUMBER.fullmatch(text):
        return math.nan
    number = float(text.replace(",", ".").replace("\u2212", "-"))
    return number if math.isfinite(number) else math.nan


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
