"""One person's trials as they were understood, for a table and a small plot."""

from dataclasses import dataclass

import pandas as pd

from latentfit.data.trials import BREAK, Trials
from latentfit.reading.preview import counts_per_phase, heights, one_session
from latentfit_api.pages.tables import Table, shown

TRIALS_LISTED = 12
TRIALS_DRAWN = 300
CUES_DRAWN = 4
COUNTS_LISTED = 40


@dataclass(frozen=True)
class Trace:
    """One cue. Positions run from 0 to 1 through the session."""

    cue: str
    ratings: list[tuple[float, float]]
    shocks: list[float]


@dataclass(frozen=True)
class Preview:
    participant: str
    people: list[str]
    session: str
    sessions: list[str]
    trials: int
    drawn: int
    first_trials: Table
    traces: list[Trace]
    phases: list[tuple[float, str]]
    counts: Table
    more_counts: int
    amplitudes: bool


def preview(trials: Trials, participant: str | None, session: str | None) -> Preview:
    """A person or session that this reading of the file lacks gives way to the first."""
    people = list(trials.table["participant"].cat.categories)
    participant = participant if participant in people else people[0]
    sessions = list(trials.table["session"][trials.table["participant"] == participant].unique())
    person = one_session(trials, participant, session if session in sessions else None)
    drawn = person.head(TRIALS_DRAWN)
    drawn = drawn.assign(at=(drawn.index + 0.5) / len(drawn), rating=heights(trials, drawn))
    cues = drawn.loc[drawn["cue"] != BREAK, "cue"].unique()[:CUES_DRAWN]
    starts = drawn[(drawn["phase"] != drawn["phase"].shift()) & (drawn["phase"] != "")]
    counts = counts_per_phase(trials)
    return Preview(
        participant=person["participant"][0],
        people=people,
        session=person["session"][0],
        sessions=sessions,
        trials=len(person),
        drawn=len(drawn),
        first_trials=shown(person.head(TRIALS_LISTED), without=["participant"]),
        traces=[_trace(cue, drawn[drawn["cue"] == cue]) for cue in cues],
        phases=list(zip(starts["at"] - 0.5 / len(drawn), starts["phase"], strict=True)),
        counts=shown(counts.head(COUNTS_LISTED)),
        more_counts=max(0, len(counts) - COUNTS_LISTED),
        amplitudes=trials.reading.answers == "amplitude",
    )


def _trace(cue: str, rows: pd.DataFrame) -> Trace:
    rated = rows.dropna(subset="rating")
    shocks = rows.loc[rows["outcome"].gt(0).fillna(False), "at"]
    return Trace(cue, list(zip(rated["at"], rated["rating"], strict=True)), list(shocks))
