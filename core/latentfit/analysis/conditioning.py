"""Discrimination, extinction, recovery and the group rule of a conditioning study."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.data.errors import SpecError
from latentfit.data.selection import listed, require_known
from latentfit.simulation.tasks import ACQUISITION, CS_MINUS, CS_PLUS, EXTINCTION, RETRIEVAL

LEAST_DISCRIMINATION = 0.10
RECOVERY_THRESHOLD = 0.15
DECIMALS = 9
"""Differences are rounded before they meet a threshold: in floats, 0.45 - 0.30 exceeds 0.15."""
GROUP_BY_RECOVERY = {
    (False, False): "updating",
    (True, False): "remembering",
    (True, True): "forgetting",
    (False, True): "unclassified",
}
CUE_DEFAULTS = {"cs_plus": CS_PLUS, "cs_minus": CS_MINUS}
PHASE_DEFAULTS = {"acquisition": ACQUISITION, "extinction": EXTINCTION, "retrieval": RETRIEVAL}


class CuesAndPhases(NamedTuple):
    """The table's names for the cues and phases, keyed by the settings that state them."""

    cues: dict[str, str]
    phases: dict[str, str]
    phase_column: str


class PhaseMeans(NamedTuple):
    """Means over the first and the last few ratings of one cue in one phase."""

    first: float = math.nan
    last: float = math.nan
    closing_mean: float = math.nan


Sitting = dict[str, dict[str, PhaseMeans]]
"""A session's ratings, by phase and then cue."""


def learner_group(discrimination: float, recovery_plus: float, recovery_minus: float) -> str:
    """The group, from rating differences on 0..1. Empty if a value that it needs is NaN."""
    if round(discrimination, DECIMALS) < LEAST_DISCRIMINATION:
        return "non-learner"
    if math.isnan(discrimination + recovery_plus + recovery_minus):
        return ""
    return GROUP_BY_RECOVERY[
        round(recovery_plus, DECIMALS) > RECOVERY_THRESHOLD,
        round(recovery_minus, DECIMALS) > RECOVERY_THRESHOLD,
    ]


def find_cues_and_phases(table: pd.DataFrame, settings: MeasureSettings) -> CuesAndPhases | None:
    """None if this is no conditioning study, as far as the names and settings show."""
    cues = _find_names(table["cue"], settings, CUE_DEFAULTS)
    if len(cues) < len(CUE_DEFAULTS):
        if any(getattr(settings, field) is not None for field in CUE_DEFAULTS | PHASE_DEFAULTS):
            field = next(field for field in CUE_DEFAULTS if field not in cues)
            raise SpecError(
                f"name this cue. There is: {listed(table['cue'].unique())}.", field=field
            )
        return None
    column = "phase" if (table["phase"] != "").any() else "session"
    phases = _find_names(table[column], settings, PHASE_DEFAULTS)
    if not phases and column == "session":
        return CuesAndPhases(cues, {"acquisition": ""}, "phase")
    return CuesAndPhases(cues, phases, column)


def conditioning_table(
    table: pd.DataFrame, design: CuesAndPhases, settings: MeasureSettings, *, grouped: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """The group rule's thresholds are probabilities. Without `grouped` it is left out."""
    rows, joined, ambiguous = [], [], []
    for participant, sittings in _sittings(table, design, settings).items():
        opening = next(phase for phase in PHASE_DEFAULTS if _sessions_with(sittings, phase))
        openers = _sessions_with(sittings, opening)
        for session in openers:
            phases = dict(sittings[session])
            for phase in PHASE_DEFAULTS.keys() - phases.keys():
                others = [name for name in _sessions_with(sittings, phase) if name not in openers]
                if len(others) == len(openers) == 1:
                    phases[phase] = sittings[others[0]][phase]
                    joined.append(participant)
                elif others:
                    ambiguous.append(participant)
            rows.append({"participant": participant, "session": session, **_measures(phases)})
    result = pd.DataFrame(rows, columns=["participant", "session", *MEASURES])
    if not grouped:
        result = result.drop(columns="group")

    notes = [_design_note(design), *_averaging_notes(settings)]
    if joined:
        notes.append(
            f"The phases of {len(set(joined))} participants lie in different sessions. They are "
            "joined in one row, under the session of the earliest phase."
        )
    if ambiguous:
        notes.append(
            f"The sessions of {listed(dict.fromkeys(ambiguous))} were not joined, because a phase "
            "lies in several of them. Select the sessions that belong together."
        )
    return result, notes + _missing_notes(result, table, design)


def _find_names(
    column: pd.Series, settings: MeasureSettings, defaults: Mapping[str, str]
) -> dict[str, str]:
    known = [str(name) for name in column.unique()]
    stated = {field: name for field in defaults if (name := getattr(settings, field)) is not None}
    found: dict[str, str] = {}
    for field, default in defaults.items():
        if field in stated:
            require_known([stated[field]], known, field, str(column.name))
            if stated[field] in found.values():
                raise SpecError(f"{stated[field]!r} cannot play two parts.", field=field)
            found[field] = stated[field]
            continue
        alike = [name for name in known if name.casefold() == default.casefold()]
        if len(alike) > 1:
            raise SpecError(f"say which of {listed(alike)} is meant.", field=field)
        if alike and alike[0] not in stated.values():
            found[field] = alike[0]
    return found


def _sittings(
    table: pd.DataFrame, design: CuesAndPhases, settings: MeasureSettings
) -> dict[str, dict[str, Sitting]]:
    """By participant and then session. A phase that took place is there even if it is unrated."""
    cue_part = {name: part for part, name in design.cues.items()}
    phase_part = {name: part for part, name in design.phases.items()}
    rows = table[table["cue"].isin(cue_part) & table[design.phase_column].isin(phase_part)]
    rows = rows.assign(phase=rows[design.phase_column])
    keys = ["participant", "session", "phase", "cue"]
    rated = rows.dropna(subset="rating").groupby(keys)
    windows = {
        "first": (rated.head, settings.average_trials),
        "last": (rated.tail, settings.average_trials),
        "closing_mean": (rated.tail, settings.discrimination_trials),
    }
    summary = pd.DataFrame(index=rows.groupby(keys, sort=False).size().index)
    for name, (take, count) in windows.items():
        totals = take(count).groupby(keys)["rating"].sum(min_count=count)
        summary[name] = totals.reindex(summary.index) / count

    people: dict[str, dict[str, Sitting]] = {}
    for (participant, session, phase, cue), *values in summary.itertuples(name=None):
        sitting = people.setdefault(participant, {}).setdefault(session, {})
        sitting.setdefault(phase_part[phase], {})[cue_part[cue]] = PhaseMeans(*values)
    return people


def _sessions_with(sittings: dict[str, Sitting], phase: str) -> list[str]:
    return [session for session, phases in sittings.items() if phase in phases]


def _measures(phases: Sitting) -> dict[str, float | str]:
    (acquired_plus, acquired_minus), (faded_plus, faded_minus), (tested_plus, tested_minus) = (
        [phases.get(phase, {}).get(cue, PhaseMeans()) for cue in CUE_DEFAULTS]
        for phase in PHASE_DEFAULTS
    )
    discrimination = acquired_plus.closing_mean - acquired_minus.closing_mean
    recovery_plus = tested_plus.first - faded_plus.last
    recovery_minus = tested_minus.first - faded_minus.last
    return {
        "discrimination": discrimination,
        "extinction_plus": acquired_plus.last - faded_plus.last,
        "extinction_minus": acquired_minus.last - faded_minus.last,
        "recovery_plus": recovery_plus,
        "recovery_minus": recovery_minus,
        "group": learner_group(discrimination, recovery_plus, recovery_minus),
    }


MEASURES = tuple(_measures({}))


def _design_note(design: CuesAndPhases) -> str:
    cues = f"CS+ is {design.cues['cs_plus']!r} and CS- is {design.cues['cs_minus']!r}."
    if design.phases == {"acquisition": ""}:
        return (
            f"{cues} The table names no phases, so each whole session is taken as acquisition. "
            "If it holds extinction too, discrimination and group are wrong: add a phase column."
        )
    phases = (f"{part} is {design.phase_column} {name!r}" for part, name in design.phases.items())
    return f"{cues} Of the phases, {', '.join(phases)}."


def _averaging_notes(settings: MeasureSettings) -> list[str]:
    usual, notes = MeasureSettings(), []
    if (count := settings.average_trials) != usual.average_trials:
        notes.append(f"Extinction and recovery are differences of means over {count} ratings.")
    if (count := settings.discrimination_trials) != usual.discrimination_trials:
        notes.append(f"Discrimination is over the last {count} of each cue's acquisition ratings.")
    return notes


def _missing_notes(result: pd.DataFrame, table: pd.DataFrame, design: CuesAndPhases) -> list[str]:
    notes = []
    needs = {
        "discrimination": ["acquisition"],
        "extinction": ["acquisition", "extinction"],
        "recovery": ["extinction", "retrieval"],
    }
    for measure, phases in needs.items():
        lacking = result.filter(like=measure).isna().any(axis=1)
        if absent := [phase for phase in phases if phase not in design.phases]:
            notes.append(f"There is no {measure} measure: no phase is named as {absent[0]}.")
        elif lacking.any():
            people = listed(result["participant"][lacking].unique())
            notes.append(f"Too few ratings for the {measure} measure: {people}.")
    if "group" in result and (ungrouped := (result["group"] == "").sum()):
        notes.append(
            f"{ungrouped} of {len(result)} rows have no group. It needs discrimination and, "
            "except for non-learners, the recovery of both cues."
        )
    measured = set(result["participant"])
    if unmeasured := [name for name in table["participant"].unique() if name not in measured]:
        notes.append(f"No trial of CS+ or CS- in these phases: {listed(unmeasured)}.")
    return notes
