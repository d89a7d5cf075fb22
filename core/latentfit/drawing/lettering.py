"""Users' text in figures: drawn as it was typed, whatever it holds."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties

SMALL, NORMAL, LARGE = 8, 9, 11
INCHES_PER_SMALL_LETTER = 0.072
# The first comes with matplotlib. The others, where they are installed, add East Asian scripts.
FAMILIES = ("DejaVu Sans", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei")


def plain(text: str, most: int = 40) -> str:
    """One line of at most so many characters. One that no font has is shown as its code."""
    drawable = _drawable()
    shown = "".join(
        c if c.isprintable() and ord(c) in drawable else c.encode("unicode_escape").decode()
        for c in text
    )
    if len(shown) <= most:
        return shown
    # Long ids tend to differ at their ends.
    tail = (most - 1) // 2
    return f"{shown[: most - 1 - tail]}…{shown[-tail:]}"


def literal(size: float = NORMAL) -> dict[str, Any]:
    """Text properties under which a dollar sign is only a dollar sign."""
    return {"parse_math": False, "usetex": False, "fontfamily": _families(), "fontsize": size}


def width_of(labels: Iterable[str]) -> float:
    """Roughly, in inches, of the widest label in small type."""
    letters = (sum(1.25 if c.isupper() else 1 for c in label) for label in labels)
    return INCHES_PER_SMALL_LETTER * max(letters, default=0)


@cache
def _families() -> list[str]:
    installed = font_manager.fontManager.get_font_names()
    return [family for family in FAMILIES if family in installed]


@cache
def _drawable() -> frozenset[int]:
    files = (font_manager.findfont(FontProperties(family=[family])) for family in _families())
    return frozenset(code for file in files for code in font_manager.get_font(file).get_charmap())
