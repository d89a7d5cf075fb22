"""Users' text in figures: drawn as it was typed, whatever it holds."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import distribution
from typing import Any
from unicodedata import east_asian_width

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties

SMALL, NORMAL, LARGE = 8, 9, 11
INCHES_PER_SMALL_LETTER = 0.072
# The first two come with our dependencies. The others, where they are installed, add scripts.
FAMILIES = ("DejaVu Sans", "IPAexGothic", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei")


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
    # The last is for an SVG's reader, who may have none of the others.
    families = [*_families(), "sans-serif"]
    return {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": size}


def width_of(labels: Iterable[str]) -> float:
    """Roughly, in inches, of the widest label in small type."""
    letters = (sum(map(_letter_width, label)) for label in labels)
    return INCHES_PER_SMALL_LETTER * max(letters, default=0)


def _letter_width(letter: str) -> float:
    return 1.6 if east_asian_width(letter) in "WF" else 1.25 if letter.isupper() else 1


@cache
def _families() -> list[str]:
    # The package has no public way to its font but an import, which changes every figure's default
    # font. `rc_context` cannot undo that safely while another thread draws.
    japanese = distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf")
    font_manager.fontManager.addfont(str(japanese))
    installed = font_manager.fontManager.get_font_names()
    return [family for family in FAMILIES if family in installed]


@cache
def _drawable() -> frozenset[int]:
    files = (font_manager.findfont(FontProperties(family=[family])) for family in _families())
    return frozenset(code for file in files for code in font_manager.get_font(file).get_charmap())
