"""A job's fits: as planned, and as they turned out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from latentfit.data.series import Series
from latentfit.data.trials import Trials
from latentfit.data.units import Unit, split
from latentfit.inference.outcome import Estimate
from latentfit.inference.request import FitRequest
from latentfit.jobs.spec import JobSpec, ModelSpec

FitKey = tuple[str, str, str, str]
NO_RATINGS = "The series has no rating."


@dataclass(frozen=True, eq=False, kw_only=True)
class FitLabels:
    participant: str
    session: str
    cue: str
    model: str
    tag: dict[str, Any] = field(default_factory=dict)
    """What a job kind must remember about a fit that it derived, such as its fold."""

    @property
    def key(self) -> FitKey:
        return self.participant, self.session, self.cue, self.model

    def labels(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FitLabels.__dataclass_fields__}


@dataclass(frozen=True, eq=False, kw_only=True)
class PlannedFit(FitLabels):
    request: FitRequest


@dataclass(frozen=True, eq=False, kw_only=True)
class FitRecord(FitLabels):
    id: int
    status: str
    """pending, provisional, final, skipped or failed."""
    estimate: Estimate | None = None
    restarts_done: int = 0
    note: str | None = None
    """Why a fit was skipped, or failed."""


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


def plan_unit(spec: JobSpec, unit: Unit, **tag: Any) -> Iterator[PlannedFit]:
    """Every model's fits on one unit."""
    for entry in spec.models:
        for part, _ in unit.parts(entry):
            yield PlannedFit(
                participant=part.participant,
                session=part.session,
                cue=part.cue,
                model=entry.title,
                tag=tag,
                request=fit_request(spec, entry, part.series),
            )


def estimates_by_key(records: Iterable[FitRecord]) -> dict[FitKey, Estimate]:
    return {record.key: record.estimate for record in records if record.estimate}
