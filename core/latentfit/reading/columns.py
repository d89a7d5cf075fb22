"""Which column plays which role."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from latentfit.data.errors import Note, Remedy, TableError
from latentfit.data.patterns import Pattern
from latentfit.data.read_options import STIMULUS_ROLES, WIDE_FIELDS, ReadOptions
from latentfit.reading.findings import name_column, named, quoted

# For each role, after its own name: the usual names, then those too general to beat a usual one.
_USUAL = {
    "participant": "participantid participantnumber participantnr participantcode subject "
    "subjectid subjectnumber subjectnr subj subjid sub subid pid ppt vp vpn",
    "session": "sessionid sessionnumber sessionnr sess visit",
    "phase": "phasename stage",
    "cue": "cueid cuename cuetype cs cstype",
    "trial": "trialnumber trialnum trialnr trialno trialn",
    "state": "truestate",
    "outcome": "shock shocked us ucs reinforced reinforcement scream",
    "rating": "ratings expectancy expectation expectancyrating usexpectancy shockexpectancy",
}
_GENERAL = {
    "participant": "id prolificpid",
    "cue": "stimulus stim stimulustype stimtype",
    "trial": "trialindex",
    "rating": "response sliderresponse ratingresponse expectancyresponse ratingscaleresponse",
}
_LAST_RESORT = {  # Gorilla's
    "participant": "participantprivateid",
    "cue": "spreadsheetcue spreadsheetcs spreadsheetcstype",
    "outcome": "spreadsheetoutcome spreadsheetshock spreadsheetus spreadsheetreinforced",
}
KNOWN_NAMES: dict[str, tuple[str, int]] = {
    name: (role, rank)
    for rank, names in enumerate([{role: role for role in _USUAL}, _USUAL, _GENERAL, _LAST_RESORT])
    for role in names
    for name in names[role].split()
}
"""A plain name's role and rank. The lowest rank in a header gets the role."""


def plain(name: str) -> str:
    """A column's name without letter case, spaces or punctuation."""
    return _plain(name[:200])


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def is_general(name: str) -> bool:
    """Whether a column by this name, such as `stimulus`, often holds something else."""
    return KNOWN_NAMES.get(plain(name), ("", 0))[1] > 1


def roles_among(cells: Sequence[str], options: ReadOptions) -> set[str]:
    """The roles that these cells could fill if they were a header."""
    names = set(map(plain, set(cells))) - {""}
    roles = {KNOWN_NAMES[name][0] for name in names if name in KNOWN_NAMES}
    roles |= {role for role, name in options.columns.items() if plain(name) in names}
    roles |= {role for role, name in options.columns.items() if fitting(cells, name)}
    patterns = {role: _wide_pattern(text) for role, text in options.wide.items()}
    return roles | {role for role, pattern in patterns.items() if any(map(pattern.match, cells))}


@lru_cache(maxsize=64)
def _wide_pattern(text: str) -> Pattern:
    return Pattern(text, WIDE_FIELDS)


def assign_roles(
    header: Sequence[str],
    options: ReadOptions,
    required: Sequence[str],
    place: str,
    line: int | None = None,
) -> dict[str, int]:
    """Each role's position in the header. `place` and `line` say where the header is."""
    stated = options.columns
    positions: dict[str, int] = {}
    problems = []
    listing = f" The columns are {named(filter(None, header), 40)}."
    for role in [*stated, *(role for role in _USUAL if role not in stated)]:
        if stated.get(role) == "":
            continue
        taken = {other: at for other, at in positions.items() if other not in STIMULUS_ROLES}
        if role in stated:
            # `response.Q1` is the answer to one question of a survey in the column `response`.
            survey = stated[role].partition(".")[0] if role == "rating" else ""
            found = called(header, stated[role]) or called(header, survey) * _is_survey(survey)
        else:
            found = _recognised(header, role, set(taken.values()))
        remedies: tuple[Remedy, ...] = (name_column(role),)
        sharing = {role, *(other for other, at in taken.items() if at in found)}
        if len(found) > 1:
            rivals = [header[position] for position in found]
            fault = f"{named(rivals)} could each be the {role} column."
            if len(set(rivals)) == 1:
                fault, remedies = f"{fault} Rename all but one.", ()
        elif len(sharing) > 1 and not sharing & {*options.recode, *STIMULUS_ROLES}:
            fault = f"{quoted(header[found[0]])} is named for two roles."
            remedies += (Remedy("If it holds both, say what each value means", "recode"),)
        elif found:
            positions[role] = found[0]
            continue
        elif role in required or (role in stated and not _may_lack(role, options)):
            wanted = f"column {quoted(stated[role])}" if role in stated else f"{role} column"
            fault, listing = f"there is no {wanted}.{listing}", ""
        else:
            continue
        problems.append(Note(fault, place, remedies).as_problem(line, stated.get(role, role)))
    if problems:
        raise TableError(problems)
    return positions


def _is_survey(name: str) -> bool:
    return plain(name) in ("response", "responses")


def _may_lack(role: str, options: ReadOptions) -> bool:
    return role == "outcome" and options.empty_outcome == "no-shock"


def called(header: Sequence[str], name: str) -> list[int]:
    exact = [position for position, cell in enumerate(header) if cell == name.strip() != ""]
    alike = [position for position, cell in enumerate(header) if plain(cell) == plain(name) != ""]
    return exact or alike


def fitting(header: Sequence[str], name: str) -> list[int]:
    """The columns that a name with a star stands for."""
    if "*" not in name:
        return []
    glob = name.strip().casefold().replace("[", "[[]").replace("?", "[?]")
    return [at for at, cell in enumerate(header) if fnmatchcase(cell.casefold(), glob)]


def _recognised(header: Sequence[str], role: str, taken: set[int]) -> list[int]:
    ranks = {
        position: known[1]
        for position, cell in enumerate(header)
        if (known := KNOWN_NAMES.get(plain(cell))) and known[0] == role and position not in taken
    }
    return [position for position, rank in ranks.items() if rank == min(ranks.values())]
