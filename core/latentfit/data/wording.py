"""Numbers and lists as they stand in sentences."""

from collections.abc import Iterable

from latentfit.data.units import ALL_CUES

MOST_LISTED = 8


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(names: Iterable[str]) -> str:
    """Such as "a, b and c", cut short if there are many."""
    items = list(names)
    if len(items) > MOST_LISTED + 1:
        items = [*items[:MOST_LISTED], f"{len(items) - MOST_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def probability(value: float) -> str:
    """Never rounded to certainty."""
    return "> 0.999" if value > 0.999 else "< 0.001" if value < 0.001 else f"{value:.3f}"


def p_is(value: float) -> str:
    return f"p = {value:.3g}"


def series_names(session: object, cue: object) -> tuple[str, str]:
    """A session and a cue in words. Each is empty in a study that has none."""
    cues = "all cues" if cue == ALL_CUES else f"cue {cue}" if cue else ""
    return f"session {session}" if session else "", cues
