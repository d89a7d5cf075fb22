"""Which column plays which role."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from latentfit.data.errors import Problem, TableError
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
KNOWN_NAMES: dict[str, tuple[str, int]] = {
    name: (role, rank)
    for rank, names in enumerate([{role: role for role in _USUAL}, _USUAL, _GENERAL])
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


def roles_among(cells: Sequence[str], stated: Mapping[str, str]) -> set[str]:
    """The roles that these cells could fill if they were a header."""
    names = set(map(plain, set(cells))) - {""}
    recognised = {KNOWN_NAMES[name][0] for name in names if name in KNOWN_NAMES}
    return recognised | {role for role, name in stated.items() if plain(name) in names}


def assign_roles(
    header: Sequence[str], stated: Mapping[str, str], required: Sequence[str], place: Problem
) -> dict[str, int]:
    """Each role's position in the header. `place` says where the header is."""
    positions: dict[str, int] = {}
    problems = []
    stated_first = [*stated, *(role for role in _USUAL if role not in stated)]
    for role in stated_first:
        if stated.get(role) == "":
            continue
        if role in stated:
            found = _called(header, stated[role])
        else:
            found = _recognised(header, role, set(positions.values()))
        if len(found) > 1:
            rivals = [header[position] for position in found]
            remedy = name_column(role) if len(set(rivals)) > 1 else "rename all but one"
            fault = f"{named(rivals)} could each be the {role} column. To go on, {remedy}."
        elif found and found[0] in positions.values():
            fault = f"{quoted(header[found[0]])} is named for two roles in columns (--column)."
        elif found:
            positions[role] = found[0]
            continue
        elif role in stated or role in required:
            wanted = f"column {quoted(stated[role])}" if role in stated else f"{role} column"
            fault = (
                f"there is no {wanted}. The columns are {named(filter(None, header), 40)}. "
                f"To go on, {name_column(role)}."
            )
        else:
            continue
        column = stated.get(role, role)
        problems.append(Problem(f"{place.message}: {fault}", place.line, column, "columns"))
    if problems:
        raise TableError(problems)
    return positions


def _called(header: Sequence[str], name: str) -> list[int]:
    exact = [position for position, cell in enumerate(header) if cell == name.strip()]
    alike = [position for position, cell in enumerate(header) if plain(cell) == plain(name) != ""]
    return exact or alike


def _recognised(header: Sequence[str], role: str, taken: set[int]) -> list[int]:
    ranks = {
        position: known[1]
        for position, cell in enumerate(header)
        if (known := KNOWN_NAMES.get(plain(cell))) and known[0] == role and position not in taken
    }
    return [position for position, rank in ranks.items() if rank == min(ranks.values())]
