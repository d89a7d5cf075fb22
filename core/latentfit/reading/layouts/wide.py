"""Wide tables, which have a row for each person and a column for each trial."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from latentfit.data.arrays import Bools
from latentfit.data.errors import Note, Remedy, TableError
from latentfit.data.patterns import Pattern
from latentfit.data.read_options import WIDE_FIELDS, ReadLimits, ReadOptions
from latentfit.reading.cells import TextColumn, combined, encode, numbering
from latentfit.reading.columns import KNOWN_NAMES, plain, roles_among
from latentfit.reading.findings import (
    EMPTY_IS_NO_SHOCK,
    KEEP_TRIALS,
    Findings,
    named,
    quoted,
    refusal,
)
from latentfit.reading.grid import Table, check_size
from latentfit.reading.layouts.base import File, FileLayout

Key = tuple[tuple[str, str], ...]
"""The fields that a column's name holds, with their values."""
Families = dict[str, dict[Key, int]]
"""For each role, the position of the column for each key."""

_NO_SHOCKS = Remedy("If no trial had a shock, say so", "empty_outcome", "no-shock", exact=True)
_LEAST_TRIALS = 3
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)")
_LETTERS = re.compile(r"[^\W\d_]+")
_WORD_BOUNDS = re.compile(r"([_. ]+|(?<=[^_. ])(?=Expect|Rating))")
_SUMMARY = re.compile(r"mean|average|avg|block\{trial\}$", re.IGNORECASE)
_SHORT_NAMES = {"exp": "rating", "expect": "rating", "usexp": "rating", "rate": "rating"}
_CUE_WORD = re.compile(r"cs|gs|cue|plus|minus|threat|safe", re.IGNORECASE)
_PHASE_WORD = re.compile(
    r"hab|acq|ext|ren|rein|ret|rec|gen|test|pre|post|phase|block", re.IGNORECASE
)
_SESSION_WORD = re.compile(r"day|ses|visit", re.IGNORECASE)


class Wide(FileLayout):
    name = "wide"

    def reshape(self, file: File) -> File:
        source, grid = file.source, file.grid
        options = source.options
        if not options.wide:
            return file
        if source.among_many and not roles_among(grid.header, options) & {"outcome", "rating"}:
            return file
        source.findings.adapt = _with_remedies_for_patterns
        table = _unpivot(grid.table(), options, source.limits, grid.place, source.findings)
        return replace(file, grid=grid.with_table(table))

    def offer(self, file: File) -> list[Note]:
        return [] if file.source.options.wide else _proposals(file.grid.header, file.grid.place)


def _with_remedies_for_patterns(note: Note) -> Note:
    """A wide table has no one column to name for a role, and its rows are people, not trials."""
    remedies = []
    for remedy in note.remedies:
        role = next(iter(remedy.value or ()), "") if remedy.option == "columns" else ""
        if role in ("cue", "trial") and remedy.value[role] == "NAME":
            remedies.append(Remedy(f"If the columns' names hold it, add {{{role}}}", "wide"))
        elif role in ("outcome", "rating") and remedy.value[role] == "NAME":
            remedies.append(Remedy(f"Give the {role}s' pattern", "wide", {role: "PATTERN"}))
            remedies += [_NO_SHOCKS] * (role == "outcome" and note.fault.startswith("there is no"))
        elif remedy == KEEP_TRIALS:
            remedies.append(Remedy("If such rows are no people, keep only those that are", "keep"))
        else:
            remedies.append(remedy)
    return replace(note, remedies=tuple(remedies))


def _unpivot(
    table: Table, options: ReadOptions, limits: ReadLimits, place: str, findings: Findings
) -> Table:
    """A row for each person and trial. The new columns are named after their roles."""
    families = _families(table.header, options, place)
    if question := _whose_outcomes(families, options, place):
        raise TableError([question.as_problem()])
    families = _with_outcomes_placed(families, options, place)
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
    if options.empty_outcome == "probe" and (alone := _without_outcomes(families, table)):
        findings.warn(
            f"no outcome goes with {named((table.header[at] for at in alone), 6)}. Such "
            "trials are probes, which teach nothing.",
            EMPTY_IS_NO_SHOCK,
            place=place,
            kind="no outcome columns",
        )
    check_size(len(table) * len(keys), len(rest) + len(families) + len(fields), limits)
    places = {role: _places(family, keys) for role, family in families.items()}
    values = [_gathered(role, positions, table) for role, positions in places.items()]
    header = table.header
    headings = {
        options.wide[role]: TextColumn.of_texts(
            role, ("" if at is None else header[at] for at in own)
        )
        for role, own in places.items()
    }
    labels = [TextColumn.of_texts(field, (dict(key)[field] for key in keys)) for field in fields]
    long = Table(
        [replace(column, codes=np.repeat(column.codes, len(keys))) for column in rest]
        + [replace(column, codes=np.tile(column.codes, len(table))) for column in labels]
        + values,
        np.repeat(table.lines, len(keys)),
        {name: replace(c, codes=np.tile(c.codes, len(table))) for name, c in headings.items()},
    )
    own = [column for column in values if len(next(iter(families[column.name]))) == fullest]
    filled = np.any([column.given() for column in own], axis=0)
    one_outcome = {"cue", "trial"} <= {*fields} and "{cue}" not in options.wide.get(
        "outcome", "{cue}"
    )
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
    families: Families, options: ReadOptions, place: str, findings: Findings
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


def _without_outcomes(families: Families, table: Table) -> list[int]:
    """The positions of the ratings' columns whose outcome's column is absent or empty."""
    if not (outcomes := families.get("outcome")):
        return []
    fields = dict(next(iter(outcomes)))
    filled = {key for key, position in outcomes.items() if table.columns[position].given().any()}
    return [
        position
        for key, position in families.get("rating", {}).items()
        if fields.keys() <= dict(key).keys()
        and tuple(pair for pair in key if pair[0] in fields) not in filled
        and table.columns[position].given().any()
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


def _families(header: Sequence[str], options: ReadOptions, place: str) -> Families:
    patterns = {role: Pattern(text, WIDE_FIELDS) for role, text in options.wide.items()}
    families: Families = {role: {} for role in patterns}
    # `us_A_1` fits `{cue}_{trial}` too, but belongs to `us_{cue}_{trial}`.
    most_literal_first = sorted(patterns, key=lambda role: -len(patterns[role].literal))
    spellings: dict[tuple[str, str], str] = {}
    for position, name in enumerate(header):
        for role in most_literal_first:
            if fields := patterns[role].match(name):
                if "trial" in fields:
                    fields["trial"] = str(int(fields["trial"]))
                key = tuple(
                    (field, spellings.setdefault((field, value.casefold()), value))
                    for field, value in sorted(fields.items())
                )
                if (rival := families[role].setdefault(key, position)) != position:
                    both = named([header[rival], name])
                    raise refusal(f"{both} are the {role} of the same trial.", place=place)
                break
    for role, family in families.items():
        if not family:
            raise refusal(
                f"no column fits the {role} pattern {quoted(patterns[role].text)}. The columns "
                f"are {named(filter(None, header), 40)}.",
                Remedy("Correct the pattern", "wide"),
                place=place,
            )
    return families


def _places(family: dict[Key, int], keys: list[Key]) -> list[int | None]:
    """A pattern with fewer fields, such as `us_{trial}`, serves every key that agrees with it."""
    fields = dict(next(iter(family)))
    return [family.get(tuple(pair for pair in key if pair[0] in fields)) for key in keys]


def _gathered(role: str, places: list[int | None], table: Table) -> TextColumn:
    positions = numbering()
    codes = np.full((len(table), len(places)), positions[""], np.int32)
    meanings: dict[str, str] = {}
    for at, position in enumerate(places):
        if position is not None:
            column = table.columns[position]
            codes[:, at] = encode(column.labels, positions)[column.codes]
            meanings |= column.meanings
    return TextColumn(role, codes.ravel(), list(positions), meanings)


def _served(families: Families) -> Iterator[tuple[Key, Key, int]]:
    """Each rating's key, the phase and session that its outcome's name lacks, and that column."""
    if not (outcomes := families.get("outcome")):
        return
    lacking = {"phase", "session"} - dict(next(iter(outcomes))).keys()
    keys = list(families.get("rating", ()))
    for key, position in zip(keys, _places(outcomes, keys), strict=True):
        if position is not None:
            yield key, tuple(pair for pair in key if pair[0] in lacking), position


def _whose_outcomes(families: Families, options: ReadOptions, place: str) -> Note | None:
    """If one column of outcomes would serve several phases, which of them had those shocks."""
    served = dict.fromkeys((when, position) for _, when, position in _served(families))
    if options.outcome_in or len(served) == len({position for _, position in served}):
        return None
    sizes = Counter(label for when, _ in served for _, label in when)
    field = " or ".join(dict.fromkeys(field for when, _ in served for field, _ in when))
    return Note(
        f"the outcomes' columns name no {field}, and fit trials of {named(sizes)}. Which {field} "
        "do they belong to?",
        place,
        (
            *(
                Remedy(f"If it is {quoted(label)}, say so", "outcome_in", [label], exact=True)
                for label, _ in sizes.most_common(4)
            ),
            Remedy("If all had the same outcomes, say so", "outcome_in", [*sizes], exact=True),
        ),
    )


def _with_outcomes_placed(families: Families, options: ReadOptions, place: str) -> Families:
    """With outcomes only for the trials of the stated phases and sessions."""
    if not options.outcome_in:
        return families
    served, wanted = list(_served(families)), set(map(str.casefold, options.outcome_in))
    known = {label.casefold(): field for _, when, _ in served for field, label in when}
    fields = set(map(known.get, wanted))
    outcomes = {
        key: position
        for key, when, position in served
        if all(label.casefold() in wanted for field, label in when if field in fields)
    }
    if None in fields or not outcomes:
        fault = f"the outcomes' columns fit no trials of {named(options.outcome_in)}."
        raise refusal(fault, Remedy("Correct their phase or session", "outcome_in"), place=place)
    return families | {"outcome": outcomes}


def _one_cue_per_number(long: Table, filled: Bools, labels: list[TextColumn]) -> bool:
    """Whether trials count through the session, so that the other cues' cells are no trials."""
    if not {"cue", "trial"} <= {column.name for column in labels}:
        return False
    people = len(long) // len(labels[0].codes)
    numbers = [np.tile(column.codes, people) for column in labels if column.name != "cue"]
    return bool(np.bincount(combined(long.lines, *numbers), filled).max(initial=0) <= 1)


def _proposals(header: Sequence[str], place: str) -> list[Note]:
    """If the columns are numbered like trials: the patterns, and what these would leave open."""
    stems = Counter(
        f"{found[1]}{{trial}}{found[3]}"
        for name in header
        if len(name) < 100 and not {*"{}*"} & {*name} and (found := _NUMBERED.fullmatch(name))
    )
    if max(stems.values(), default=0) < _LEAST_TRIALS:
        return []
    shapes: dict[tuple[str, int, bool], list[list[str]]] = {}
    for stem in stems:
        words = _WORD_BOUNDS.split(stem)
        roles = list(filter(None, map(_role_of, words)))
        role = "rating" if "rating" in roles else next(iter(roles), "")
        shapes.setdefault((role, len(words), bool(_SUMMARY.search(stem))), []).append(words)
    # Of a role's shapes, such as trials and their blocks' means, that with most columns wins.
    by_size = sorted(shapes, key=lambda shape: sum(stems["".join(w)] for w in shapes[shape]))
    by_role = {shape[0]: shapes[shape] for shape in by_size if shape[0]}
    patterns = {role: _pattern(each, role) for role, each in by_role.items()}
    patterns = _with_shared_fields(patterns, by_role.get("rating", []))
    commonest = stems.most_common(1)[0][0]
    numbered = [name for name in header if re.sub("[0-9]+", "{trial}", name) == commonest]
    fault = (
        f"the table seems to be wide, with a column for each trial: {named(numbered or header, 3)}."
    )
    remedy = Remedy("If so, give the patterns", "wide", dict(sorted(patterns.items())[::-1]), True)
    if "rating" in patterns:
        with suppress(ValueError, TableError):
            options = ReadOptions(wide={role: text or "" for role, text in patterns.items()})
            question = _whose_outcomes(_families(header, options, place), options, place)
            return [Note(fault, place, (remedy,)), *filter(None, [question])]
    # Which are the ratings is the user's to say.
    families = [stem for stem, count in stems.items() if count >= _LEAST_TRIALS]
    shape = "NAME_{cue}_{trial}" if len(families) > 2 else "NAME_{trial}"
    remedy = replace(remedy, value={"rating": shape, "outcome": shape}, exact=False)
    return [Note(f"{fault} Its numbered columns fit {named(families, 6)}.", place, (remedy,))]


def _with_shared_fields(
    patterns: dict[str, str | None], ratings: list[list[str]]
) -> dict[str, str | None]:
    """Only one cue may have outcomes. As `us_CSp_{trial}`, they would serve the other cues too."""
    if not (rating := patterns.get("rating")):
        return patterns
    shape = _WORD_BOUNDS.split(rating)
    if len(shape) != len(ratings[0]):
        return patterns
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
        unknown = not fitting and any(len(value) > 1 for value in values)
        pattern += ("*" if unknown else f"{{{(fitting or ['cue'])[0]}}}") + number
    # What varies for no known reason might be the cue.
    return None if "*" in pattern and "{cue}" not in pattern else pattern
