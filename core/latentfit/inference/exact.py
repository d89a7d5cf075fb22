"""Fitting a model whose likelihood is the same on every evaluation."""

import math
from collections.abc import Sequence

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.data.errors import LatentfitError
from latentfit.data.parameters import Cube
from latentfit.data.prediction import Prediction
from latentfit.inference.method import LIGHT_SURROGATE, NOTHING_POSSIBLE, Method, run_bads
from latentfit.inference.objective import Objective
from latentfit.inference.records import Point, Restart, Winner
from latentfit.inference.request import Checkpoint, FitRequest
from latentfit.inference.search import search

CHEAP_BADS = {**LIGHT_SURROGATE, "tol_mesh": 1e-4, "max_fun_evals": 250}
# A run's cost is nearly all bookkeeping for each evaluation. On the search's scales and from a
# screened start it needs fewer, a finer first mesh, and one generation in each search step.
INDEPENDENT_BADS = {
    **LIGHT_SURROGATE,
    "max_fun_evals": 200,
    "init_mesh_size_integer": -2,
    "fun_eval_start": 0,
    "tol_mesh": 5e-4,
    "tol_stall_iters": 4,
    "n_search_iter": 1,
    "min_refit_time": 100,
    "gp_tol_opt": 1e-2,
    "uncertain_incumbent": False,
}
# On a piecewise likelihood, later evaluations only polish the piece where the run has stuck.
PIECEWISE_BADS = {**INDEPENDENT_BADS, "max_fun_evals": 150}
SCREENED_STARTS = 64

MARGIN = 1e-8
"""The relative change that a point must survive: enough for 1e-9 in every parameter at once."""
LARGEST_JUMP = 1e-6
RADII = np.geomspace(1e-7, 1e-2, 11)
ACCEPTED_LOSS = 1e-3


class ExactMethod(Method):
    def __init__(self, request: FitRequest, checkpoint: Checkpoint) -> None:
        super().__init__(request, checkpoint)
        self._objective = Objective(request, checkpoint)

    def search(self) -> list[Point]:
        request, objective = self.request, self._objective
        units = search(objective, request.effort, request.stream("search"))
        return [request.point(values) for values in objective.cube.to_values(units)]

    def restart(self, number: int, found: Sequence[Point]) -> Restart:
        request, objective = self.request, self._objective
        rng, from_search = request.stream("restart", number), number < len(found)
        independent = request.search and not from_search
        cube = objective.cube if independent else Cube(request.free)

        def nll(unit: Floats) -> float:
            return float(objective.nll(objective.completed(cube.to_values(unit[None])))[0])

        if from_search:
            start, options = cube.to_unit(request.free_values(found[number])), CHEAP_BADS
        elif independent:
            # The best of a few fresh points owes nothing to the search, and is off the plateaus.
            drawn = objective.sample(rng.random((SCREENED_STARTS, objective.dimensions)))
            start = drawn.units[drawn.nll.argmin()]
            options = PIECEWISE_BADS if objective.target.is_piecewise else INDEPENDENT_BADS
        else:
            options = {}
            # Among impossible points, BADS would have no slope to follow.
            for _ in range(SCREENED_STARTS):
                if math.isfinite(nll(start := rng.random(len(request.free)))):
                    break

        run = run_bads(nll, start, rng, options)
        end = None if run.end is None else self._scored(request.point(cube.to_values(run.end)))
        stopped = run.stopped
        if end and math.isinf(end.nll):
            end, stopped = None, "Crashed: it found no finite likelihood."
        return Restart(
            number=number,
            from_search=from_search,
            start=request.point(cube.to_values(start)),
            end=end.parameters if end else None,
            nll=end.nll if end else None,
            evaluations=run.evaluations,
            stopped=stopped,
        )

    def choose(self, candidates: Sequence[Point], incumbent: Point | None = None) -> Winner:
        best = Winner({}, math.inf) if incumbent is None else self._scored(incumbent)
        for candidate in sorted(map(self._scored, candidates), key=lambda winner: winner.nll):
            if candidate.nll >= best.nll:
                break
            if (steady := self._off_the_edge(candidate)).nll < best.nll:
                best = steady
        if math.isinf(best.nll):
            raise LatentfitError(NOTHING_POSSIBLE)
        return best

    def tolerance(self, winner: Winner) -> float:
        return 0.01

    def predict(self, point: Point) -> Prediction:
        return self.request.predict(point)

    def _scored(self, point: Point) -> Winner:
        """By the model's plain arithmetic, which alone is ever reported."""
        self.checkpoint()
        return Winner(point, self.request.nll(point))

    def _off_the_edge(self, winner: Winner) -> Winner:
        request, objective = self.request, self._objective
        if not request.free:
            return winner
        point = objective.completed(request.free_values(winner.parameters)[None])[0]
        steady = backed_off(objective, point, request.stream("back off"))
        # Where a fixed value itself lies on an edge, no free one can help.
        return winner if steady is None else self._scored(request.point(steady[objective.is_free]))


def backed_off(objective: Objective, point: Floats, rng: np.random.Generator) -> Floats | None:
    """The point if it is steady, else the best steady one found nearby, else None."""
    if _steady(objective, point[None])[0]:
        return point
    low, high = objective.cube.low, objective.cube.high
    tries, tested = (512, 32) if objective.batched else (32, 4)
    good_enough = objective.nll(point[None])[0] + ACCEPTED_LOSS
    best, best_nll = None, np.inf
    for radius in RADII:
        factors = 1 + radius * rng.standard_normal((tries, objective.dimensions))
        cloud = objective.completed(np.clip(point[objective.is_free] * factors, low, high))
        nll = objective.nll(cloud)
        order = np.argsort(nll, kind="stable")[:tested]
        steady = order[_steady(objective, cloud[order])]
        if len(steady) and nll[steady[0]] < best_nll:
            best, best_nll = cloud[steady[0]], nll[steady[0]]
        if best_nll <= good_enough:
            break
    return best


def _steady(objective: Objective, points: Floats) -> Bools:
    """Whether the likelihood has no jump within MARGIN along any axis, fixed ones included."""
    count, size = points.shape
    low, high = np.array([p.allowed for p in objective.target.parameters]).T
    directions = np.concatenate([np.eye(size), -np.eye(size)])
    factors = 1 + MARGIN * np.array([directions / 2, directions])
    nudged = np.clip(points[:, None, None] * factors, low, high)
    here = objective.nll(points)[:, None]
    half, whole = objective.nll(nudged.reshape(-1, size)).reshape(count, 2, -1).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        # A slope cancels out of the second difference, and a jump does not.
        return np.asarray((np.abs(whole - 2 * half + here) < LARGEST_JUMP).all(axis=1))
