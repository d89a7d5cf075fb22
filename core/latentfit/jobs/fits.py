"""Planning a job's steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic import BaseModel, Field

from latentfit.data.series import Series
from latentfit.data.trials import Trials
from latentfit.data.units import Unit, split
from latentfit.inference.records import Labels
from latentfit.inference.request import FitRequest
from latentfit.inference.step import FitStep, Step
from latentfit.jobs.spec import JobSpec, ModelSpec


@dataclass(frozen=True, eq=False, kw_only=True)
class Planned(Labels):
    step: Step


class Workload(BaseModel):
    fits: int = Field(description="How many fits and other steps the job runs.")
    cpu_seconds: float = Field(description="A rough estimate, before any fit is reused.")


def job_units(
    spec: JobSpec, trials: Trials, participants: Sequence[str] | None = None
) -> list[Unit]:
    return split(
        trials,
        spec.models,
        participants=participants or spec.participants,
        sessions=spec.sessions,
        cues=spec.cues,
        join_sessions=spec.join_sessions,
        session_breaks=spec.session_breaks,
    )


def with_covariates(spec: JobSpec, trials: Trials, series: pd.DataFrame) -> pd.DataFrame:
    """Rows of participant, session and cue. Joined sessions have what they agree on."""
    known = trials.covariates.astype({"participant": str, "session": str})
    if not spec.join_sessions:
        return series.merge(known, "left", ["participant", "session"])
    joined = known[known["session"].isin(spec.join_sessions)].drop(columns="session")
    by_person = joined.groupby("participant")
    return series.merge(by_person.first().where(by_person.nunique() == 1), "left", "participant")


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
    typical = [fit.step.seconds for unit in units for fit in plan_unit(spec, unit)]
    return Workload(fits=round(len(typical) * repeats), cpu_seconds=repeats * sum(typical))
