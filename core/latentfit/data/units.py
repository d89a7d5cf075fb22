"""Cuts a trial table into the series that models are fitted to."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
import pandas as pd

from latentfit.data.arrays import Floats, Ints
from latentfit.data.errors import ImpossibleError, Note, Remedy, TableError
from latentfit.data.selection import require_known
from latentfit.data.series import Answers, Series, answers_of
from latentfit.data.trials import BREAK, Trials

ALL_CUES = "(all)"
"""The cue of a fit that spans every cue."""
INSERTED = -1
"""The row of a break trial that stands between two joined sessions."""
WITHHELD_AMPLITUDE = "withheld_amplitude"
"""A column for amplitudes that may not be shown, but by which the others are standardised."""

Scope = Literal["cue", "shared", "all"]
"""What one fit sees: a cue; the cues apart, with the same parameters; or all in their order."""


class Learner(Protocol):
    """A model, or a job's entry for one."""

    @property
    def name(self) -> str: ...
    @property
    def scope(self) -> Scope: ...
    @property
    def conditions(self) -> Mapping[str, Sequence[str]]: ...


class Preparer(Protocol):
    """A response, which has a say in what is scored."""

    @property
    def prepares(self) -> bool: ...
    def require(self, answers: Answers) -> None: ...
    def prepare(self, session: Series) -> Series: ...


@dataclass(frozen=True, eq=False)
class Unit:
    """A labelled series: one cue of a session, or all its cues in their true order."""

    participant: str
    session: str
    cue: str
    series: Series
    rows: Ints
    """Where each row is in the table."""
    scored_cues: tuple[tuple[int, str], ...] = ()
    """The codes and names of the cues that a unit of all cues scores."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.participant, self.session, self.cue

    def with_ratings(self, ratings: Floats) -> Self:
        return replace(self, series=self.series.with_ratings(ratings))

    def parts(self, model: Learner) -> list[tuple["Unit", Ints]]:
        """The series that the model fits here, each with its positions in this unit."""
        if model.scope == "all" or not self.scored_cues:
            return [(self, np.arange(len(self.series)))]
        return [self._shared()] if model.scope == "shared" else list(self._by_cue())

    def _shared(self) -> tuple["Unit", Ints]:
        """The scored cues, one after another: how they were interleaved changes nothing."""
        parts = sorted(self._by_cue(), key=lambda part: part[0].cue)
        at = np.concatenate([positions for _, positions in parts])
        codes = np.repeat(np.arange(len(parts)), [len(positions) for _, positions in parts])
        series = replace(self.series.one_cue(at), cues=codes, n_cues=len(parts))
        return Unit(self.participant, self.session, ALL_CUES, series, self.rows[at]), at

    def _by_cue(self) -> Iterator[tuple["Unit", Ints]]:
        whole = self.series
        for code, cue in self.scored_cues:
            at = np.flatnonzero(whole.cues == code)
            yield Unit(self.participant, self.session, cue, whole.one_cue(at), self.rows[at]), at


def split(
    trials: Trials,
    models: Sequence[Learner],
    *,
    participants: Sequence[str] | None = None,
    sessions: Sequence[str] | None = None,
    cues: Sequence[str] | None = None,
    join_sessions: Sequence[str] | None = None,
    session_breaks: int = 0,
    response: Preparer | None = None,
) -> list[Unit]:
    """The smallest units on which all these models can be set against one another.

    Given a response, the ratings must suit it, and come as it prepares them.
    """
    table = trials.table
    whole = [model.name for model in models if model.scope == "all"]
    if whole and not trials.cue_order_known:
        fault = (
            f"{whole[0]} learns from all cues in their true order, but `trial` counts within each "
            "cue, so that order is unknown."
        )
        remedy = Remedy("If the rows stand in their true order, read the table", "file_order", True)
        raise TableError([Note(fault, remedies=(remedy,)).as_problem()])
    # A part of a table keeps the whole one's sessions and cues as categories.
    known_sessions, known_cues = (table[name].cat.categories for name in ("session", "cue"))
    require_known(participants or (), table["participant"].unique(), "participants", "participant")
    require_known(sessions or (), known_sessions, "sessions", "session")
    require_known(join_sessions or (), known_sessions, "join_sessions", "session")
    require_known(cues or (), (cue for cue in known_cues if cue != BREAK), "cues", "cue")

    scoring = prepared(trials, response, participants)
    # One more row at the end, so that the index INSERTED reads a break.
    cue_of = np.append(table["cue"].to_numpy(dtype=object), BREAK)
    outcomes = np.append(scoring.outcomes, 0.0)
    ratings = np.append(scoring.ratings, np.nan)
    regressors = {name: np.append(values, 0.0) for name, values in scoring.regressors.items()}
    conditions = {
        column: _numbered(table[trials.label_columns[column]], labels)
        for model in models
        for column, labels in model.conditions.items()
    }

    by_cue = all(model.scope == "cue" for model in models)
    units: list[Unit] = []
    for participant, session, rows in _recordings(table, join_sessions, session_breaks):
        if participants is not None and participant not in participants:
            continue
        if sessions is not None and session not in sessions:
            continue
        names, codes = _coded(cue_of[rows])
        scored = tuple((i, cue) for i, cue in enumerate(names) if cues is None or cue in cues)
        if not scored:
            continue
        kept = np.where(np.isin(codes, [code for code, _ in scored]), ratings[rows], np.nan)
        noted = {name: values[rows] for name, values in regressors.items()}
        series = Series(
            *(outcomes[rows], kept, codes, len(names), scoring.levels, noted),
            conditions={column: numbers[rows] for column, numbers in conditions.items()},
            **(_stimuli(trials, rows, names, codes) if whole else {}),
        )
        unit = Unit(participant, session, ALL_CUES, series, rows, scored)
        units += [part for part, _ in unit.parts(models[0])] if by_cue else [unit]
    if not units:
        raise TableError("No trials are left with these participants, sessions and cues.")
    return units


def answers_in(trials: Trials) -> Answers:
    return answers_of(trials.table["rating"].to_numpy(), trials.levels)


def prepared(
    trials: Trials, response: Preparer | None, participants: Sequence[str] | None = None
) -> Series:
    """The table's rows as the response scores them. It sees each session whole, with every cue."""
    table = trials.table
    whole = Series.of_one_cue(table["outcome"], table["rating"], trials.levels)
    if response is None:
        return whole
    response.require(answers_in(trials))
    if not response.prepares:
        return whole
    cue_of = table["cue"].to_numpy(dtype=object)
    ratings, levels = np.full(len(table), np.nan), trials.levels
    regressors: dict[str, Floats] = {}
    measured = np.where(whole.rated, whole.ratings, table.get(WITHHELD_AMPLITUDE, np.nan))
    for participant, _, rows in _recordings(table, None, 0):
        if participants is None or participant in participants:
            names, codes = _coded(cue_of[rows])
            given = np.where(codes < len(names), measured[rows], np.nan)
            session = Series(whole.outcomes[rows], given, codes, len(names), trials.levels)
            ready = response.prepare(session)
            ratings[rows], levels = ready.ratings, ready.levels
            for name, values in ready.regressors.items():
                if name not in regressors:
                    regressors[name] = np.zeros(len(table))
                regressors[name][rows] = values
    return replace(
        whole, ratings=np.where(whole.rated, ratings, np.nan), levels=levels, regressors=regressors
    )


@contextmanager
def naming_the_trial(unit: Unit, trials: Trials) -> Iterator[None]:
    """Say where in the table a model broke down on this unit."""
    try:
        yield
    except ImpossibleError as error:
        if not 0 <= error.row < len(unit.rows) or unit.rows[error.row] == INSERTED:
            raise
        row = trials.table.iloc[int(unit.rows[error.row])]
        counted = np.count_nonzero(~np.isnan(unit.series.outcomes[: error.row + 1]))
        trial = f"{counted} of the series" if pd.isna(row["trial"]) else f"{row['trial']:.12g}"
        labels = ("participant", "session", "phase", "cue")
        within = ", ".join(f"{label} {row[label]!r}" for label in labels if row[label])
        place = f"trial {trial} ({within})" if within else f"trial {trial}"
        raise ImpossibleError(error.row, error.reason, place) from None


def _coded(cues: Any) -> tuple[list[str], Ints]:
    """The cues in order of appearance, and each row's number among them. A break comes last."""
    names = [str(cue) for cue in pd.unique(cues) if cue != BREAK]
    return names, pd.Index([*names, BREAK]).get_indexer(pd.Index(cues)).astype(np.int64)


def _numbered(column: "pd.Series[Any]", labels: Sequence[str]) -> Ints:
    """Each row's place among the labels, and one more for INSERTED. Others teach nothing."""
    places = pd.Index(labels).get_indexer(column.cat.categories)
    return np.append(places[column.cat.codes], 0).clip(0).astype(np.int64)


def _stimuli(trials: Trials, rows: Ints, cues: list[str], codes: Ints) -> dict[str, Any]:
    """The parts of a series that its table has. All are numbered in order of appearance."""
    table, has, is_trial = trials.table, trials.reading.stimuli, codes < len(cues)
    numbers: dict[str, int] = {}
    elements = tuple(
        tuple(sorted(numbers.setdefault(name, len(numbers)) for name in has.elements_of(cue)))
        for cue in cues
    )
    parts: dict[str, Any] = {}
    if elements != tuple(zip(range(len(cues)))):
        parts["elements"] = elements
    if has.contexts:
        parts["contexts"] = np.full(len(rows), -1, dtype=np.int64)
        parts["contexts"][is_trial] = pd.factorize(table["context"].iloc[rows[is_trial]])[0]
    if has.positions:
        parts["positions"] = np.where(is_trial, table["position"].to_numpy()[rows], np.nan)
    return parts


def _recordings(
    table: pd.DataFrame, joined: Sequence[str] | None, breaks: int
) -> Iterator[tuple[str, str, Ints]]:
    keys = table[["participant", "session"]]
    starts = np.flatnonzero((keys != keys.shift()).any(axis=1))
    ends = [*starts[1:], len(table)]
    people: dict[str, dict[str, Ints]] = {}
    for (participant, session), start, end in zip(
        keys.iloc[starts].to_numpy(), starts, ends, strict=True
    ):
        people.setdefault(participant, {})[session] = np.arange(start, end)

    pause = np.full(breaks, INSERTED)
    for participant, sessions in people.items():
        if joined is None:
            yield from ((participant, session, rows) for session, rows in sessions.items())
        elif present := [session for session in joined if session in sessions]:
            pieces = [piece for session in present for piece in (pause, sessions[session])]
            yield participant, "+".join(present), np.concatenate(pieces[1:])
