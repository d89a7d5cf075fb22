"""Rough CPU costs, for dry runs, time left and the size of tasks."""

from latentfit.inference.procedure import restarts_needed
from latentfit.inference.request import FitRequest
from latentfit.inference.target import Target

REFERENCE_ROWS = 200
SCORING_SECONDS = 0.02
COMPILE_SECONDS = 6
"""For one model under one response, once per machine."""


def work_name(stage: str, target: Target | None) -> str:
    """Work of one name runs at one pace, which the service learns."""
    return f"{stage}: {target.model_name}, {target.response_name}" if target else stage


def subject_of(work: str) -> str:
    return work.rpartition(": ")[2]


def restarts_name(request: FitRequest) -> str:
    return work_name("restarts" if request.search else "plain restarts", request)


def search_seconds(request: FitRequest) -> float:
    if not (request.search and request.free):
        return SCORING_SECONDS
    length = len(request.series) / REFERENCE_ROWS
    return SCORING_SECONDS + request.model.search_seconds * request.effort * length


def restart_seconds(request: FitRequest) -> float:
    # BADS's own surrogate dominates, unless the likelihood is a particle filter.
    likelihood_share, with_default_options = (0.5, 12) if request.is_sampled else (0.05, 3.5)
    seconds = request.model.restart_seconds * (1 if request.search else with_default_options)
    return seconds * (1 + likelihood_share * (len(request.series) / REFERENCE_ROWS - 1))


def fit_costs(request: FitRequest) -> dict[str, float]:
    if not request.series.n_ratings:
        return {}
    costs = {work_name("search", request): search_seconds(request)}
    if restarts := restarts_needed(request):
        costs[restarts_name(request)] = restarts * restart_seconds(request)
    return costs


def fit_seconds(request: FitRequest) -> float:
    return sum(fit_costs(request).values())
