"""Patterns such as `exp_{cue}_{trial}`, which take roles from the names of columns and files."""

import re
from collections.abc import Sequence

from latentfit.data.errors import TableError

_WILDCARD = re.compile(r"(\{[^{}]*\}|\*)")
_SEPARATORS = "_-. "
_MOST_STARS = 2
_LONGEST_NAME = 255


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
        self._readings = [
            (self._compiled(f"[^/{banned}]+?"), self._compiled(f"[^/{banned}]+"))
            for banned in (separators, "")
        ]

    def match(self, name: str) -> dict[str, str] | None:
        """Values without the pattern's separators are preferred, as in `k01_acq_2024_05`."""
        if len(name) > _LONGEST_NAME:
            return None
        for shortest, longest in self._readings:
            if (one := shortest.fullmatch(name)) and (other := longest.fullmatch(name)):
                if one.groupdict() != other.groupdict():
                    raise TableError(
                        f"{name!r} fits the pattern {self.text!r} in two ways: "
                        f"{one.groupdict()} and {other.groupdict()}. Spell out more of the name."
                    )
                return one.groupdict()
        return None

    def _compiled(self, value: str) -> re.Pattern[str]:
        pieces = []
        for position, part in enumerate(self._parts):
            if position % 2 == 0:
                pieces.append(re.escape(part))
            elif part == "*":
                pieces.append("[^/]*?" if position > 1 else "[^/]*")
            elif part == "{trial}":
                pieces.append("(?<![0-9])(?P<trial>[0-9]+)(?![0-9])")
            else:
                pieces.append(f"(?P<{part[1:-1]}>{value})")
        return re.compile("".join(pieces), re.IGNORECASE)
