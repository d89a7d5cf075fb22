"""Patterns such as `exp_{cue}_{trial}`, which take roles from the names of columns and files."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from latentfit.data.errors import TableError

_WILDCARD = re.compile(r"(\{[^{}]*\}|\*)")
_SEPARATORS = "_-. "
_MOST_STARS = 2
_LONGEST_NAME = 255


class _Piece(NamedTuple):
    longest: re.Pattern[str]
    fewest: int | None = None
    """How few characters it may stop at. With None it takes all that fit."""
    field: str = ""
    greedy: bool = False

    def ends(self, name: str, start: int) -> range:
        if not (found := self.longest.match(name, start)):
            return range(0)
        return range(found.end() if self.fewest is None else start + self.fewest, found.end() + 1)


class Pattern:
    """`{field}` stands for a value, `*` for anything that is not needed. Letter case is ignored."""

    def __init__(self, text: str, allowed: Sequence[str]) -> None:
        self.text = text
        self._parts = _WILDCARD.split(text.strip())
        self.literal = "".join(self._parts[::2])
        self.fields = [part[1:-1] for part in self._parts[1::2] if part != "*"]
        choice = ", ".join(f"{{{field}}}" for field in allowed)
        if not self.fields or not set(self.fields) <= set(allowed) or {*"{}"} & {*self.literal}:
            raise ValueError(f"the pattern {text[:60]!r} needs one or more of {choice}, no others.")
        if len(set(self.fields)) < len(self.fields) or text.count("*") > _MOST_STARS:
            raise ValueError(f"a pattern can hold each field once, and {_MOST_STARS} stars.")
        separators = re.escape("".join(sign for sign in _SEPARATORS if sign in self.literal))
        self._readings = [self._pieces(banned) for banned in dict.fromkeys((separators, ""))]

    def match(self, name: str) -> dict[str, str] | None:
        """Values without the pattern's separators are preferred, as in `k01_acq_2024_05`."""
        if len(name) > _LONGEST_NAME:
            return None
        for pieces in self._readings:
            if ends := _possible_ends(pieces, name):
                one, other = (_values(pieces, ends, name, longest) for longest in (False, True))
                if one != other:
                    raise TableError(
                        f"{name!r} fits the pattern {self.text!r} in two ways: "
                        f"{one} and {other}. Spell out more of the name."
                    )
                return one
        return None

    def _pieces(self, banned: str) -> list[_Piece]:
        pieces = []
        for position, part in enumerate(self._parts):
            if position % 2 == 0:
                pieces.append(_Piece(re.compile(re.escape(part), re.IGNORECASE)))
            elif part == "*":
                pieces.append(_Piece(re.compile("[^/]*"), fewest=0, greedy=position == 1))
            elif part == "{trial}":
                pieces.append(_Piece(re.compile("(?<![0-9])[0-9]+"), field="trial"))
            else:
                pieces.append(_Piece(re.compile(f"[^/{banned}]+"), fewest=1, field=part[1:-1]))
        return pieces


def _possible_ends(pieces: Sequence[_Piece], name: str) -> list[dict[int, list[int]]] | None:
    """For each piece, by where it starts: where it can end so that the rest of the name fits.

    Each piece is tried once at each place. One regular expression would try every combination.
    """
    reaches, starts = [], [0]
    for piece in pieces:
        reaches.append({start: reach for start in starts if (reach := piece.ends(name, start))})
        starts = []
        for reach in reaches[-1].values():  # They only ever move to the right.
            starts += range(max(reach.start, starts[-1] + 1 if starts else 0), reach.stop)
        if not starts:
            return None
    ends: list[dict[int, list[int]]] = []
    fitting = [len(name)]
    for by_start in reversed(reaches):
        within = {
            start: fitting[bisect_left(fitting, reach.start) : bisect_left(fitting, reach.stop)]
            for start, reach in by_start.items()
        }
        ends.insert(0, within)
        if not (fitting := [start for start in within if within[start]]):
            return None
    return ends


def _values(
    pieces: Sequence[_Piece], ends: Sequence[dict[int, list[int]]], name: str, longest: bool
) -> dict[str, str]:
    values, start = {}, 0
    for piece, by_start in zip(pieces, ends, strict=True):
        end = by_start[start][-1 if piece.greedy or (longest and piece.field) else 0]
        if piece.field:
            values[piece.field] = name[start:end]
        start = end
    return values
