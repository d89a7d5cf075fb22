"""Patterns for the names of columns and files, against regular expressions that say the same."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.data.errors import TableError
from latentfit.data.patterns import Pattern

FIELDS = ("cue", "phase", "session", "trial")
FILLING = st.text("aB1_/", max_size=2)


def by_regular_expression(parts, name):
    def read(value):
        written = []
        for position, part in enumerate(parts):
            if position % 2 == 0:
                written.append(re.escape(part))
            elif part == "*":
                written.append("[^/]*" if position == 1 else "[^/]*?")
            elif part == "{trial}":
                written.append("(?<![0-9])(?P<trial>[0-9]+)(?![0-9])")
            else:
                written.append(f"(?P<{part[1:-1]}>{value})")
        found = re.fullmatch("".join(written), name, re.IGNORECASE)
        return found and found.groupdict()

    for banned in ("_" * ("_" in "".join(parts)), ""):
        if shortest := read(f"[^/{banned}]+?"):
            return shortest if shortest == read(f"[^/{banned}]+") else "two ways"
    return None


@settings(max_examples=300)
@given(st.permutations(["*", "*", "{cue}", "{phase}", "{trial}"]), st.integers(3, 5), st.data())
def test_a_pattern_reads_what_its_regular_expression_reads(wildcards, count, data):
    parts = [data.draw(FILLING)]
    for wildcard in wildcards[:count]:
        parts += [wildcard, data.draw(FILLING)]
    fillings = {"{trial}": st.text("01", min_size=1, max_size=2), "*": FILLING}
    value = st.text("ab1_", min_size=1, max_size=3)
    name = "".join(
        data.draw(fillings.get(part, value)) if at % 2 else part.swapcase()
        for at, part in enumerate(parts)
    )
    try:
        found = Pattern("".join(parts), FIELDS).match(name)
    except TableError:
        found = "two ways"
    assert found == by_regular_expression(parts, name)


def test_a_long_name_that_almost_fits_is_refused():
    """A regular expression would backtrack here for hours."""
    pattern = Pattern("*{cue}{phase}{session}*x{trial}", FIELDS)
    for name in ("a" * 255, "x1" * 127 + "x", "x" * 255):
        assert pattern.match(name) is None
