"""Rough CPU costs, for dry runs, time left and the size of tasks."""

from latentfit.inference.procedure import restarts_needed
from latentfit.inference.request import FitRequest

REFERENCE_ROWS = 200
SCORING_SECONDS = 0.02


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


def fit_seconds(request: FitRequest) -> float:
    if not request.series.n_ratings:
        return 0.0
    return search_seconds(request) + restarts_needed(request) * restart_seconds(request)
