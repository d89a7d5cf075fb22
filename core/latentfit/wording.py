"""Numbers, lists and our own codes as they stand in sentences."""

import re
from collections.abc import Iterable

from latentfit.data.units import ALL_CUES

MOST_LISTED = 8
_RESULTS = {
    "bic_difference": "BIC difference",
    "held_out_difference": "held-out difference",
    "calibrated_score": "calibrated score",
}
_RESULT = re.compile(rf"\b({'|'.join(_RESULTS)})\b(?::([^\s:']+):([^\s:']+))?")
_FLAGS = {
    "on_bound": "a parameter on its bound",
    "near_bound": "near a bound",
    "best_reached_once": "best fit reached only once",
    "weak_parameter": "a poorly recoverable parameter",
    "no_outcome": "no shock",
    "unsettled": "sampling unsettled",
}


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


def flags_in_words(codes: str) -> str:
    return ", ".join(_FLAGS.get(code, code.replace("_", " ")) for code in codes.split())


def results_in_words(text: str) -> str:
    """`bic_difference:a:b` becomes "BIC difference (a minus b)", wherever it stands."""
    return _RESULT.sub(
        lambda found: _RESULTS[found[1]] + f" ({found[2]} minus {found[3]})" * bool(found[2]), text
    )


def term_in_words(term: str) -> str:
    """`arm[T.drug]:age` becomes "arm = drug" by "age", with a multiplication sign."""
    parts = re.findall(r"([^:\[]+)(?:\[(?:T\.)?(.*?)\](?=:|$))?", results_in_words(term))
    named = (f"{name} = {level}" if level else name for name, level in parts)
    return " \N{MULTIPLICATION SIGN} ".join(named)


def series_names(session: object, cue: object) -> tuple[str, str]:
    """A session and a cue in words. Each is empty in a study that has none."""
    cues = "all cues" if cue == ALL_CUES else f"cue {cue}" if cue else ""
    return f"session {session}" if session else "", cues


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves names as they are."""
    return text[:1].upper() + text[1:]


def with_minus_signs(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")
