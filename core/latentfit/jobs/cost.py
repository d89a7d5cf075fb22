"""Rough CPU costs, for dry runs, time left and the size of tasks."""

from pydantic import BaseModel, Field

from latentfit.inference.procedure import restarts_needed
from latentfit.inference.request import FitRequest
from latentfit.jobs.fits import PlannedFit, plan_unit
from latentfit.jobs.kind import JobKind
from latentfit.models.base import SampledModel

REFERENCE_ROWS = 200
SCORING_SECONDS = 0.02


class Workload(BaseModel):
    fits: int = Field(description="How many fits the job runs, simulated ones included.")
    cpu_seconds: float = Field(description="A rough estimate, before any fit is reused.")


def search_seconds(request: FitRequest) -> float:
    if not (request.search and request.free):
        return SCORING_SECONDS
    length = len(request.series) / REFERENCE_ROWS
    return SCORING_SECONDS + request.model.search_seconds * request.effort * length


def restart_seconds(request: FitRequest) -> float:
    # BADS's own surrogate dominates, unless the likelihood is a particle filter.
    noisy = isinstance(request.model, SampledModel)
    likelihood_share, with_default_options = (0.5, 12) if noisy else (0.05, 3.5)
    seconds = request.model.restart_seconds * (1 if request.search else with_default_options)
    return seconds * (1 + likelihood_share * (len(request.series) / REFERENCE_ROWS - 1))


def fit_seconds(request: FitRequest) -> float:
    if not request.series.n_ratings:
        return 0.0
    return search_seconds(request) + restarts_needed(request) * restart_seconds(request)


def workload(job: JobKind, observed: list[PlannedFit]) -> Workload:
    units, repeats = job.derived_outlook()
    typical = [fit for unit in units for fit in plan_unit(job.spec, unit)]
    return Workload(
        fits=len(observed) + round(len(typical) * repeats),
        cpu_seconds=sum(fit_seconds(fit.request) for fit in observed)
        + repeats * sum(fit_seconds(fit.request) for fit in typical),
    )
