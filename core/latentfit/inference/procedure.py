"""The three stages of a fit. The library runs them in a row, and the queue as separate tasks."""

import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version

import numpy as np
from pydantic import BaseModel

from latentfit.data.errors import LatentfitError
from latentfit.inference.exact import ExactMethod
from latentfit.inference.flags import chance_flags, parameter_flags, restart_flags, series_flags
from latentfit.inference.method import Method
from latentfit.inference.noisy import NoisyMethod
from latentfit.inference.records import Estimate, Point, Restart, Winner
from latentfit.inference.request import PROCEDURE_VERSION, Checkpoint, FitRequest, carry_on


class Searched(BaseModel):
    """What the first stage hands on. Under the plain protocol it is empty."""

    points: list[Point] = []
    estimate: Estimate | None = None


def method_for(request: FitRequest, checkpoint: Checkpoint = carry_on) -> Method:
    if request.is_sampled:
        return NoisyMethod(request, checkpoint)
    return ExactMethod(request, checkpoint)


def restarts_needed(request: FitRequest) -> int:
    return request.restarts if request.free else 0


def search(request: FitRequest, checkpoint: Checkpoint = carry_on) -> Searched:
    if request.free and not request.search:
        return Searched()
    method = method_for(request, checkpoint)
    points = method.search() if request.free else [request.point(np.empty(0))]
    return Searched(points=points, estimate=_estimate(request, method.choose(points)))


def restart(
    request: FitRequest, searched: Searched, number: int, checkpoint: Checkpoint = carry_on
) -> Restart:
    return method_for(request, checkpoint).restart(number, searched.points)


def score(
    request: FitRequest,
    searched: Searched,
    restarts: Sequence[Restart],
    checkpoint: Checkpoint = carry_on,
) -> Estimate:
    provisional = searched.estimate
    if provisional and not restarts:
        return provisional
    ended = sorted((r.nll, r.number, r.end) for r in restarts if r.end and r.nll is not None)
    if not ended and not provisional:
        raise LatentfitError(f"Every restart crashed. The first: {restarts[0].stopped}")
    method = method_for(request, checkpoint)
    incumbent = provisional.parameters if provisional else None
    winner = method.choose([end for _, _, end in ended], incumbent)

    reached = winner.nll + method.tolerance(winner)
    at_best = [r for r in restarts if r.nll is not None and r.nll <= reached]
    estimate = _estimate(request, winner)
    estimate.restarts_at_best = len(at_best)
    search_at_best = provisional is not None and provisional.nll <= reached
    estimate.flags += restart_flags(restarts, at_best, search_at_best)
    return estimate


def fit_whole(
    request: FitRequest, checkpoint: Checkpoint = carry_on
) -> tuple[Estimate, list[Restart]]:
    searched = search(request, checkpoint)
    restarts = [restart(request, searched, n, checkpoint) for n in range(restarts_needed(request))]
    return score(request, searched, restarts, checkpoint), restarts


def _estimate(request: FitRequest, winner: Winner) -> Estimate:
    return Estimate(
        parameters=winner.parameters,
        nll=winner.nll,
        nll_se=winner.nll_se,
        n_ratings=request.series.n_ratings,
        n_parameters=len(request.free),
        restarts_at_best=0,
        flags=[
            *series_flags(request),
            *parameter_flags(request, winner),
            *chance_flags(winner.nll, request.response.chance_nll(request.series)),
        ],
        versions={"model": str(request.model.version), **software_versions()},
    )


@cache
def software_versions() -> dict[str, str]:
    packages = ("latentfit", "numpy", "scipy", "numba", "pybads", "cma")
    return {
        "procedure": str(PROCEDURE_VERSION),
        "python": platform.python_version(),
        **{package: version(package) for package in packages},
    }
