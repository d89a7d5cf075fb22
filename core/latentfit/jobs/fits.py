"""Planning a job's steps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pydantic import BaseModel, Field

from latentfit.data.errors import TableError
from latentfit.data.prediction import needs_outcome
from latentfit.data.series import Series
from latentfit.data.trials import BREAK, Trials
from latentfit.data.units import Unit, answers_in, split
from latentfit.inference.records import Labels
from latentfit.inference.request import FitRequest
from latentfit.inference.step import FitStep, Step
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.responses.base import Response
from latentfit.simulation.designs import TASKS, TaskDesign, asking_for

MOST_SCHEDULES = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Planned(Labels):
    step: Step


class Workload(BaseModel):
    fits: int = Field(description="How many fits and other steps the job runs.")
    cpu_seconds: float = Field(description="A rough estimate, before any fit is reused.")
    costs: dict[str, float] = Field({}, exclude=True, repr=False)
    """Those seconds by the kind of work, as far as that is known."""

    @classmethod
    def of(cls, planned: Iterable[Planned]) -> "Workload":
        fits, costs = 0, defaultdict[str, float](float)
        for each in planned:
            fits += 1
            for work, cost in each.step.costs.items():
                costs[work] += cost
        return cls(fits=fits, cpu_seconds=sum(costs.values()), costs=costs)

    def times(self, factor: float) -> "Workload":
        costs = {work: factor * cost for work, cost in self.costs.items()}
        fits = round(factor * self.fits)
        return Workload(fits=fits, cpu_seconds=factor * self.cpu_seconds, costs=costs)

    def __add__(self, other: "Workload") -> "Workload":
        costs = {w: self.costs.get(w, 0) + other.costs.get(w, 0) for w in self.costs | other.costs}
        seconds = self.cpu_seconds + other.cpu_seconds
        return Workload(fits=self.fits + other.fits, cpu_seconds=seconds, costs=costs)


def job_units(
    spec: JobSpec, trials: Trials, participants: Sequence[str] | None = None
) -> list[Unit]:
    units = split(
        trials,
        spec.models,
        participants=participants or spec.participants,
        sessions=spec.sessions,
        cues=spec.cues,
        join_sessions=spec.join_sessions,
        session_breaks=spec.session_breaks,
        response=job_response(spec),
    )
    for model in (entry.model for entry in spec.models if entry.scope == "all"):
        for unit in units:
            model.require(unit.series)
    return units


def with_covariates(spec: JobSpec, trials: Trials, series: pd.DataFrame) -> pd.DataFrame:
    """Rows of participant, session and cue. Joined sessions have what they agree on."""
    known = trials.covariates.astype({"participant": str, "session": str})
    if not spec.join_sessions:
        return series.merge(known, "left", ["participant", "session"])
    joined = known[known["session"].isin(spec.join_sessions)].drop(columns="session")
    by_person = joined.groupby("participant")
    return series.merge(by_person.first().where(by_person.nunique() == 1), "left", "participant")


def job_response(spec: JobSpec) -> Response:
    """Of the entries' responses, the one that scores the fewest rows: all must score the same."""
    return max(map(spec.response_of, spec.models), key=lambda each: needs_outcome(each.signal))


def fit_request(spec: JobSpec, entry: ModelSpec, series: Series) -> FitRequest:
    return FitRequest(
        series=series,
        model_name=entry.name,
        response_name=str(spec.response),
        fixed=entry.fixed,
        bounds=entry.bounds,
        tie=entry.tie,
        shared=entry.scope == "shared",
        priors=entry.priors,
        by=entry.by,
        conditions=entry.conditions,
        response_options=spec.options_of(entry),
        restarts=spec.restarts_of(entry),
        search=spec.search,
        effort=spec.effort,
        seed=spec.seed,
    )


def plan_unit(spec: JobSpec, unit: Unit, **tag: Any) -> Iterator[Planned]:
    """Every model's fits on one unit."""
    for entry in spec.models:
        for part, _ in unit.parts(entry):
            yield Planned(
                participant=part.participant,
                session=part.session,
                cue=part.cue,
                model=entry.title,
                tag=tag,
                step=FitStep([fit_request(spec, entry, part.series)]),
            )


def repeated_fits(spec: JobSpec, units: Sequence[Unit], repeats: float) -> Workload:
    """The work of fitting every model to series like these, so many times each."""
    return Workload.of(fit for unit in units for fit in plan_unit(spec, unit)).times(repeats)


def fits_per_person(spec: JobSpec, trials: Trials) -> "pd.Series[int]":
    """How many fits `plan_unit` gives each person who has any, without cutting out one series."""
    series = trials.table[["participant", "session", "cue"]].drop_duplicates()
    series = series[series["cue"] != BREAK]
    chosen = (spec.participants, spec.join_sessions or spec.sessions, spec.cues)
    for column, kept in zip(list(series), chosen, strict=True):
        series = series if kept is None else series[series[column].isin(kept)]
    if spec.join_sessions:
        series = series.assign(session="").drop_duplicates()
    cues = series["participant"].value_counts(sort=False)
    sessions = series.drop_duplicates(["participant", "session"])["participant"]
    by_cue = sum(entry.scope == "cue" for entry in spec.models)
    fits = by_cue * cues + (len(spec.models) - by_cue) * sessions.value_counts(sort=False)
    return fits[fits > 0]


def simulation_units(
    spec: JobSpec, trials: Trials | None, design: TaskDesign | None, people: int
) -> list[Unit]:
    """The outcomes, and the pattern of missing ratings: of a built-in task, or else of the table.

    On a task, models that fit each cue apart get only the cue that has most to teach.
    """
    response = job_response(spec)
    if design:
        schedules = design.schedules(min(people, MOST_SCHEDULES), spec.seed)
        if trials and not trials.is_schedule:
            response.require(answers_in(trials))
        if trials:
            schedules = replace(schedules, levels=trials.levels)
        cues = [TASKS[design.task]] if is_per_cue(spec) else None
        marked = asking_for(response.takes[0], schedules)
        units = split(marked, spec.models, cues=cues, response=response)
    else:
        assert trials is not None
        marked = asking_for(response.takes[0], trials) if trials.is_schedule else trials
        units = [unit for unit in job_units(spec, marked) if unit.participant not in spec.exclude]
    if not (rated := [unit for unit in units if unit.series.n_ratings]):
        raise TableError("No series with ratings is left to simulate on.")
    return rated


def is_per_cue(spec: JobSpec) -> bool:
    return all(entry.scope == "cue" for entry in spec.models)
