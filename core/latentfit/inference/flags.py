"""The reasons to doubt a fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from latentfit.data.parameters import Cube
from latentfit.inference.records import Flag, Restart, Winner
from latentfit.inference.request import FitRequest
from latentfit.inference.target import Target

RATINGS_PER_PARAMETER = 5
# As a share of the parameter's range on the search's scale, which stretches the busy corners.
NEAR_BOUND = 1e-3
FLAG_MEANINGS = {
    "no_better_than_chance": "The model does no better than guessing, even where it wins,",
    "constant_ratings": "The ratings are constant, and say nothing about learning,",
    "no_outcome": "The series holds no shock to learn from",
    "absent_condition": "The series lacks a condition, whose parameter is then arbitrary,",
    "few_ratings": "There are too few ratings for the number of parameters",
    "coarse_scale": "The beta response treats a coarse scale as continuous (prefer the gaussian)",
    "two_levels": "The ratings have two levels (for yes-or-no answers, prefer the choice response)",
    "best_reached_once": "The best likelihood was reached only once, so a better one may exist,",
    "crashed_restarts": "Some restarts crashed",
    "on_bound": "A parameter lies on a bound, so that its value is only a limit,",
    "weak_parameter": "A parameter is known to recover poorly, and is no personal trait,",
}


def series_flags(request: Target) -> Iterator[Flag]:
    series = request.series
    ratings = series.ratings[series.rated]
    if np.ptp(ratings) == 0:
        yield Flag(code="constant_ratings", message="The ratings are constant.")
    if len(ratings) < RATINGS_PER_PARAMETER * len(request.free):
        message = f"{len(ratings)} ratings are too few for {len(request.free)} free parameters."
        yield Flag(code="few_ratings", message=message)
    if not (series.outcomes > 0).any():
        message = "The series holds no outcome, so learning from one cannot be estimated."
        yield Flag(code="no_outcome", message=message)
    model, taught = request.model, ~np.isnan(series.outcomes) & (series.cues < series.n_cues)
    absent = [
        own
        for name, column in model.by.items()
        for label, own in enumerate(model.names_of(name))
        if label not in series.conditions[column][taught] and own not in request.fixed
    ]
    if absent:
        message = f"No trial of this series informs {', '.join(absent)}."
        yield Flag(code="absent_condition", message=message)
    for code, message in request.response.doubts(series).items():
        yield Flag(code=code, message=message)


def chance_flags(nll: float, chance_nll: float) -> list[Flag]:
    message = "The fit is no better than guessing at random, so it explains nothing."
    return [Flag(code="no_better_than_chance", message=message)] if nll >= chance_nll else []


def parameter_flags(request: FitRequest, winner: Winner) -> Iterator[Flag]:
    unit = Cube(request.free, for_search=True).to_unit(request.free_values(winner.parameters))
    on_bound = [
        f"{parameter.name} ({'lower' if at < 0.5 else 'upper'})"
        for parameter, at in zip(request.free, unit, strict=True)
        if min(at, 1 - at) < NEAR_BOUND
    ]
    if on_bound:
        yield Flag(code="on_bound", message=f"On a bound: {', '.join(on_bound)}.")
    if weak := [parameter.name for parameter in request.free if parameter.weak]:
        message = f"Poorly recoverable, so not a personal trait: {', '.join(weak)}."
        yield Flag(code="weak_parameter", message=message)


def restart_flags(
    restarts: Sequence[Restart], at_best: Sequence[Restart], search_at_best: bool
) -> Iterator[Flag]:
    # A restart that began at the search's point is no second opinion on it.
    search_arrived = search_at_best or any(restart.from_search for restart in at_best)
    arrivals = search_arrived + sum(not restart.from_search for restart in at_best)
    if restarts and arrivals < 2:
        message = (
            "The best likelihood was reached only once, so a better one may exist. "
            "Restarts that began at the search's points do not count again."
        )
        yield Flag(code="best_reached_once", message=message)
    if crashed := sum(restart.end is None for restart in restarts):
        yield Flag(code="crashed_restarts", message=f"{crashed} restarts crashed.")
