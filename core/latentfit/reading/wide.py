"""Wide tables, which have a row for each person and a column for each trial."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latentfit.data.advice import Note, Remedy
from latentfit.data.arrays import Bools
from latentfit.data.patterns import Pattern
from latentfit.data.read_options import WIDE_FIELDS, ReadLimits, ReadOptions
from latentfit.reading.cells import Column, combined, encode, numbering
from latentfit.reading.columns import KNOWN_NAMES, plain
from latentfit.reading.findings import EMPTY_IS_NO_SHOCK, Findings, named, quoted, refusal
from latentfit.reading.grid import Table
from latentfit.reading.limits import check_size

Key = tuple[tuple[str, str], ...]
"""The fields that a column's name holds, with their values."""

_LEAST_TRIALS = 3
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)")
_LETTERS = re.compile(r"[^\W\d_]+")
_WORD_BOUNDS = re.compile(r"([_. ]+)")
_SHORT_NAMES = {"exp": "rating", "expect": "rating", "usexp": "rating", "rate": "rating"}
_CUE_WORD = re.compile(r"cs|gs|cue|plus|minus|threat|safe", re.IGNORECASE)
_PHASE_WORD = re.compile(
    r"hab|acq|ext|ren|rein|ret|rec|gen|test|pre|post|phase|block", re.IGNORECASE
)
_SESSION_WORD = re.compile(r"day|ses|visit", re.IGNORECASE)


def unpivot(
    table: Table, options: ReadOptions, limits: ReadLimits | None, place: str, findings: Findings
) -> Table:
    """A row for each person and trial. The new columns are named after their roles."""
    families = _families(table, options, place)
    fullest = max(len(key) for family in families.values() for key in family)
    keys = list(
        dict.fromkeys(k for family in families.values() for k in family if len(k) == fullest)
    )
    fields = [field for field, _ in keys[0]]
    used = {position for family in families.values() for position in family.values()}
    rest = [
        column
        for position, column in enumerate(table.columns)
        if position not in used and plain(column.name) not in (*families, *fields)
    ]
    if strays := _strays([column.name for column in rest], options):
        findings.warn(
            f"no pattern fits {named(strays, 6)}, so they were not read as trials.",
            Remedy("If they are trials, rename them or correct the patterns", "wide"),
            place=place,
            kind="stray columns",
        )
    if options.empty_outcome == "probe" and (alone := _without_outcomes(families)):
        findings.warn(
            f"no outcome's column goes with {named((table.header[at] for at in alone), 6)}. Such "
            "trials are probes, which teach nothing.",
            EMPTY_IS_NO_SHOCK,
            place=place,
            kind="no outcome columns",
        )
    if limits:
        check_size(len(table) * len(keys), len(rest) + len(families) + len(fields), limits)
    values = [_gathered(role, family, keys, table) for role, family in families.items()]
    labels = [Column.of_texts(field, (dict(key)[field] for key in keys)) for field in fields]
    long = Table(
        [replace(column, codes=np.repeat(column.codes, len(keys))) for column in rest]
        + [replace(column, codes=np.tile(column.codes, len(table))) for column in labels]
        + values,
        np.repeat(table.lines, len(keys)),
    )
    own = [column for column in values if len(next(iter(families[column.name]))) == fullest]
    filled = np.any([column.given() for column in own], axis=0)
    outcome_fields = dict(next(iter(families.get("outcome", [keys[0]]))))
    one_outcome = {"cue", "trial"} <= {*fields} and "cue" not in outcome_fields
    if one_outcome and not _one_cue_per_number(long, filled, labels):
        findings.warn(
            "several cues share each trial number, and all were given the same outcome, since "
            "the outcome's pattern has no {cue}.",
            Remedy("If only one cue had it, put {cue} in that pattern", "wide"),
            place=place,
            kind="outcome for all cues",
        )
    _doubt_bare_pattern(families, options, place, findings)
    if options.empty_outcome == "no-shock" and not _one_cue_per_number(long, filled, labels):
        return long
    return long.take(filled)


def _doubt_bare_pattern(
    families: dict[str, dict[Key, int]], options: ReadOptions, place: str, findings: Findings
) -> None:
    """`{cue}_{trial}` also fits a questionnaire's items, such as `STAI_1`."""
    text = options.wide.get("rating", "")
    sizes = Counter(dict(key).get("cue") for key in families.get("rating", ()))
    if len(set(sizes.values())) > 1 and not _LETTERS.search(Pattern(text, WIDE_FIELDS).literal):
        cues = list(map(str, sizes))
        findings.warn(
            f"the pattern {quoted(text)} fits any numbered column, and gave cues {named(cues)}.",
            Remedy("If some are no cues, keep those that are", "keep", {"cue": ["NAME"]}),
            place=place,
            kind="bare pattern",
        )


def _without_outcomes(families: dict[str, dict[Key, int]]) -> list[int]:
    """The positions of the ratings' columns that no outcome's column goes with."""
    if not (outcomes := families.get("outcome")):
        return []
    fields = dict(next(iter(outcomes)))
    return [
        position
        for key, position in families.get("rating", {}).items()
        if fields.keys() <= dict(key).keys()
        and tuple(pair for pair in key if pair[0] in fields) not in outcomes
    ]


def _strays(names: list[str], options: ReadOptions) -> list[str]:
    """Numbered columns that begin or end as a pattern does."""
    shapes = [re.sub(r"\{\w+\}", "*", text).casefold() for text in options.wide.values()]
    words = [_LETTERS.findall(shape) for shape in shapes]
    firsts = {each[0] for each, shape in zip(words, shapes, strict=True) if shape[:1].isalpha()}
    lasts = {each[-1] for each, shape in zip(words, shapes, strict=True) if shape[-1:].isalpha()}
    numbered = (name for name in names if any(map(str.isdigit, name)))
    return [
        name
        for name in numbered
        if (own := _LETTERS.findall(name.casefold()))
        and (own[0] in firsts or own[-1] in lasts or _role_of(own[0]) == "cue")
    ]


def _families(table: Table, options: ReadOptions, place: str) -> dict[str, dict[Key, int]]:
    """For each role, the position of the column for each key."""
    patterns = {role: Pattern(text, WIDE_FIELDS) for role, text in options.wide.items()}
    families: dict[str, dict[Key, int]] = {role: {} for role in patterns}
    # `us_A_1` fits `{cue}_{trial}` too, but belongs to `us_{cue}_{trial}`.
    most_literal_first = sorted(patterns, key=lambda role: -len(patterns[role].literal))
    spellings: dict[tuple[str, str], str] = {}
    for position, name in enumerate(table.header):
        for role in most_literal_first:
            if fields := patterns[role].match(name):
                if "trial" in fields:
                    fields["trial"] = str(int(fields["trial"]))
                key = tuple(
                    (field, spellings.setdefault((field, value.casefold()), value))
                    for field, value in sorted(fields.items())
                )
                if (rival := families[role].setdefault(key, position)) != position:
                    both = named([table.header[rival], name])
                    raise refusal(f"{both} are the {role} of the same trial.", place=place)
                break
    for role, family in families.items():
        if not family:
            raise refusal(
                f"no column fits the {role} pattern {quoted(patterns[role].text)}. The columns "
                f"are {named(filter(None, table.header), 40)}.",
                Remedy("Correct the pattern", "wide"),
                place=place,
            )
    return families


def _gathered(role: str, family: dict[Key, int], keys: list[Key], table: Table) -> Column:
    """A pattern with fewer fields, such as `us_{trial}`, serves every key that agrees with it."""
    fields = dict(next(iter(family)))
    positions = numbering()
    codes = np.full((len(table), len(keys)), positions[""], np.int32)
    meanings: dict[str, str] = {}
    for at, key in enumerate(keys):
        if (position := family.get(tuple(pair for pair in key if pair[0] in fields))) is not None:
            column = table.columns[position]
            codes[:, at] = encode(column.labels, positions)[column.codes]
            meanings |= column.meanings
    return Column(role, codes.ravel(), list(positions), meanings)


def _one_cue_per_number(long: Table, filled: Bools, labels: list[Column]) -> bool:
    """Whether trials count through the session, so that the other cues' cells are no trials."""
    if not {"cue", "trial"} <= {column.name for column in labels}:
        return False
    people = len(long) // len(labels[0].codes)
    numbers = [np.tile(column.codes, people) for column in labels if column.name != "cue"]
    return bool(np.bincount(combined(long.lines, *numbers), filled).max(initial=0) <= 1)


def as_wide(header: Sequence[str], place: str) -> Note | None:
    """If the columns are numbered like trials, a note that proposes their patterns."""
    stems = Counter(
        f"{found[1]}{{trial}}{found[3]}"
        for name in header
        if len(name) < 100 and not {*"{}*"} & {*name} and (found := _NUMBERED.fullmatch(name))
    )
    by_role: dict[str, list[list[str]]] = {}
    for stem in stems:
        words = _WORD_BOUNDS.split(stem)
        by_role.setdefault(next(filter(None, map(_role_of, words)), ""), []).append(words)
    if max(stems.values(), default=0) < _LEAST_TRIALS:
        return None
    patterns = {role: _pattern(each, role) for role, each in by_role.items() if role}
    patterns = _with_shared_fields(patterns, by_role.get("rating", []))
    commonest = stems.most_common(1)[0][0]
    try:
        exact = "rating" in ReadOptions(wide={r: p or "" for r, p in patterns.items()}).wide
    except ValueError:
        exact = False
    numbered = [name for name in header if re.sub("[0-9]+", "{trial}", name) == commonest]
    fault = (
        f"the table seems to be wide, with a column for each trial: {named(numbered or header, 3)}."
    )
    if not exact:
        # Which are the ratings is the user's to say.
        families = [stem for stem, count in stems.items() if count >= _LEAST_TRIALS]
        fault += f" Its numbered columns fit {named(families, 6)}."
        shape = "NAME_{cue}_{trial}" if len(families) > 2 else "NAME_{trial}"
        patterns = {"rating": shape, "outcome": shape}
    return Note(fault, place, (Remedy("If so, give the patterns", "wide", patterns, exact),))


def _with_shared_fields(
    patterns: dict[str, str | None], ratings: list[list[str]]
) -> dict[str, str | None]:
    """Only one cue may have outcomes. As `us_CSp_{trial}`, they would serve the other cues too."""
    if not (rating := patterns.get("rating")):
        return patterns
    shape = _WORD_BOUNDS.split(rating)
    fields = {
        w.casefold(): field
        for words in ratings
        for w, field in zip(words, shape, strict=True)
        if w != field
    }
    return {
        role: text
        and "".join(fields.get(word.casefold(), word) for word in _WORD_BOUNDS.split(text))
        for role, text in patterns.items()
    }


def _role_of(word: str) -> str:
    name = plain(word.replace("{trial}", ""))
    role = _SHORT_NAMES.get(name) or KNOWN_NAMES.get(name, ("",))[0]
    return role if role in ("rating", "outcome", "cue") else ""


def _pattern(stems: list[list[str]], role: str) -> str | None:
    """One pattern for stems that differ in a cue, a phase or a session, if they plainly do."""
    if len({len(words) for words in stems}) > 1:
        return None
    pattern = ""
    for words in zip(*stems, strict=True):
        if len(set(words)) == 1:
            pattern += words[0]
            continue
        number = "{trial}" if words[0].endswith("{trial}") else ""
        values = {word.removesuffix(number) for word in words}
        if any("{" in value or _role_of(value) == role for value in values):
            return None
        kinds = {"cue": _CUE_WORD, "phase": _PHASE_WORD, "session": _SESSION_WORD}
        fitting = [field for field, kind in kinds.items() if all(map(kind.match, values))]
        if not fitting and any(len(value) > 1 for value in values):
            return None
        pattern += f"{{{(fitting or ['cue'])[0]}}}{number}"
    return pattern
