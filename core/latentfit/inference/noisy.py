"""Fitting a model whose likelihood is a Monte Carlo estimate.

The lowest value that an optimiser saw is partly luck. So every evaluation has a new seed, the
winner is picked on other runs, and its likelihood is reported from others again.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from latentfit.data.arrays import Floats
from latentfit.data.errors import ImpossibleError, LatentfitError
from latentfit.data.parameters import Cube, Parameter
from latentfit.data.prediction import Prediction
from latentfit.inference.method import (
    LIGHT_SURROGATE,
    NOTHING_POSSIBLE,
    PENALTY,
    BadsRun,
    Method,
    run_bads,
)
from latentfit.inference.records import Point, Restart, Winner
from latentfit.inference.request import Checkpoint, FitRequest
from latentfit.inference.target import Target
from latentfit.kernels.forecast import Forecast
from latentfit.models.base import SampledModel

# For `Profile`.
GRID = np.linspace(0, 1, 13)
# With several parameters: the points of a round, and the rounds that stand for one zoom.
CLOUD, ROUNDS_PER_ZOOM, SHRINK = 64, 2, 0.6
# Newton's method then follows the valleys of parameters that trade off.
NEARBY = 1e-3
STEP_LENGTHS = np.append(0, np.geomspace(1 / 256, 4, CLOUD - 1))[:, None]

# The search at an effort of 1.
SCATTERED_POINTS, DESCENTS, GENERATIONS = 64, 3, 20
POPULATION, FIRST_STEP, LAST_STEP = 10, 0.2, 0.002
# In the unit cube: how far apart descents start, and how far apart two points count as distinct.
STARTS_APART, ENDS_APART = 0.4, 0.05
POINTS_HANDED_ON = 3

# A careful run has this many times the particles of an optimiser's evaluation.
CAREFUL = 5
RUNS_PER_ROUND, RUNS_PER_RESTART, FINAL_RUNS = 4, 4, 16
CONTENDERS = 7
OPTIMISER_SLACK = 0.5
"""In log likelihood: how far short of an optimum a noisy optimiser may stop."""

CHEAP_BADS = {**LIGHT_SURROGATE, "tol_mesh": 1e-3, "max_fun_evals": 150, "noise_final_samples": 0}


class Profile:
    """The response's best parameters for one prediction, which costs no run of the model.

    They are found by ever finer grids, since lapses can give the likelihood more than one peak.
    """

    def __init__(self, target: Target, parameters: tuple[Parameter, ...]) -> None:
        self._target, self._names = target, [p.name for p in parameters]
        self._cube = Cube(parameters)
        self._scorer = target.response.scorer(target.series)

    def best(self, prediction: Prediction, held: Point, zooms: int) -> Point:
        """`held` has the values of all other parameters."""
        single = len(self._names) == 1
        forecast = Forecast.repeating(prediction, len(GRID) if single else CLOUD)
        target = self._target
        leaders = [target.tie.get(p.name, p.name) for p in target.response.parameters]

        def nll(units: Floats) -> Floats:
            columns = {**held, **dict(zip(self._names, self._cube.to_values(units).T, strict=True))}
            values = np.column_stack([np.broadcast_to(columns[n], len(units)) for n in leaders])
            return self._scorer(forecast, values)

        def best_of(units: Floats) -> int:
            return int(np.argmin(nll(units)))

        if single:
            low, high = 0.0, 1.0
            for _ in range(zooms):
                grid = low + (high - low) * GRID
                best = best_of(grid[:, None])
                low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
            centre = grid[best : best + 1]
        else:
            centre = np.full(len(self._names), 0.5)
            for number in range(zooms * ROUNDS_PER_ZOOM):
                cloud = np.clip(centre + SHRINK**number * _offsets(len(centre), number), 0, 1)
                centre = cloud[best_of(cloud)]
            for _ in range(zooms):
                line = np.clip(centre + STEP_LENGTHS * _newton_step(nll, centre), 0, 1)
                centre = line[best_of(line)]
        return dict(zip(self._names, self._cube.to_values(centre).tolist(), strict=True))


def _newton_step(nll: Callable[[Floats], Floats], centre: Floats) -> Floats:
    """By a quadratic through nearby points. An axis that presses on its bound stays there."""
    size, inside = len(centre), np.clip(centre, NEARBY, 1 - NEARBY)
    values = nll(inside + NEARBY * _offsets(size, 1))
    step = np.zeros(size)
    if not np.isfinite(values).all():
        return step
    terms = _quadratic_fit(size) @ (values - values[0])
    curvature = terms[size:].reshape(size, size) / NEARBY**2
    slope = terms[:size] / NEARBY + curvature @ (centre - inside)
    free = ~(((centre <= 0) & (slope > 0)) | ((centre >= 1) & (slope < 0)))
    sizes, axes = np.linalg.eigh(curvature[free][:, free])
    step[free] = -axes @ (slope[free] @ axes / np.maximum(np.abs(sizes), 1e-3))
    return step


@cache
def _quadratic_fit(dimensions: int) -> Floats:
    """From the rises at `_offsets(dimensions, 1)` to the slopes, and then the curvatures."""
    x = _offsets(dimensions, 1)
    products = (x[:, :, None] * x[:, None]).reshape(CLOUD, -1) / 2
    return np.linalg.pinv(np.hstack([x, products]), rcond=1e-10)


@cache
def _offsets(dimensions: int, number: int) -> Floats:
    """The same for every prediction. The first is 0, so that a round never loses ground."""
    reach = 1.0 if number else 0.5
    offsets = np.random.default_rng(number).uniform(-reach, reach, (CLOUD, dimensions))
    offsets[0] = 0
    return offsets


class Scored(NamedTuple):
    point: Point
    nll: float


class NoisyMethod(Method):
    def __init__(self, request: FitRequest, checkpoint: Checkpoint) -> None:
        super().__init__(request, checkpoint)
        if not isinstance(request.model, SampledModel):
            raise TypeError(f"The likelihood of {request.model_name} is not noisy.")
        self._model = request.model
        # No run depends on the response's parameters, so each evaluation finds their best values.
        own = {request.tie.get(p.name, p.name) for p in self._model.parameters}
        self._moved = tuple(p for p in request.free if p.name in own)
        profiled = tuple(p for p in request.free if p.name not in own)
        self._profile = Profile(request, profiled) if profiled else None

    def search(self) -> list[Point]:
        """Scatter points over the bounds, and descend by CMA-ES from the best that lie apart."""
        # scipy.stats takes a second to import.
        rng, cube = self.request.stream("search"), Cube(self._moved, for_search=True)
        if not self._moved:
            return [self._score_carefully(self._point(cube, np.empty(0)), rng).point]

        def objective(unit: Floats) -> float:
            return self._rough_nll(self._point(cube, unit), rng)

        # Effort goes in equal parts to more descents and to longer ones.
        scale = math.sqrt(self.request.effort)
        doublings = max(2, round(math.log2(SCATTERED_POINTS * self.request.effort)))
        scattered = scipy.stats.qmc.Sobol(len(self._moved), rng=rng).random_base2(doublings)
        ranked = scattered[np.argsort([objective(unit) for unit in scattered], kind="stable")]
        starts = ranked[_spread_out(ranked, STARTS_APART, math.ceil(DESCENTS * scale))]
        generations = math.ceil(GENERATIONS * scale)
        ends = np.array([_descend(objective, start, generations, rng) for start in starts])

        scored = [self._score_carefully(self._point(cube, end), rng) for end in ends]
        order = np.argsort([s.nll for s in scored], kind="stable")
        distinct = order[_spread_out(ends[order], ENDS_APART, POINTS_HANDED_ON)]
        return [scored[index].point for index in distinct]

    def restart(self, number: int, found: Sequence[Point]) -> Restart:
        rng, cube = self.request.stream("restart", number), Cube(self._moved)
        from_search = number < len(found)
        if from_search:
            start = cube.to_unit(np.array([found[number][p.name] for p in self._moved]))
        else:
            start = rng.random(len(self._moved))
        if self._moved:
            # The runs' seeds must not depend on how many numbers BADS draws for itself.
            seeds = self.request.stream("restart runs", number)
            options = {"uncertainty_handling": True, **(CHEAP_BADS if self.request.search else {})}
            run = run_bads(
                lambda unit: self._rough_nll(self._point(cube, unit), seeds), start, rng, options
            )
        else:
            run = BadsRun(start, None, 0, "Only the response is free, and needs no optimiser.")
        # BADS's own estimate is at fewer particles, so it cannot be set against the winner's.
        end = None if run.end is None else self._score_carefully(self._point(cube, run.end), rng)
        if end and not math.isfinite(end.nll):
            end = None
        first = self._point(cube, start)
        return Restart(
            number=number,
            from_search=from_search,
            start=self._score(first, self._run(first, self._model.particles, rng)).point,
            end=end.point if end else None,
            nll=end.nll if end else None,
            evaluations=run.evaluations,
            stopped=run.stopped,
        )

    def choose(self, candidates: Sequence[Point], incumbent: Point | None = None) -> Winner:
        points = [*([] if incumbent is None else [incumbent]), *candidates[:CONTENDERS]]
        winner = self._knock_out(points)
        runs = self._final_runs(winner)
        point, nll = self._score(winner, _mean(runs), precise=True)
        if not math.isfinite(nll):
            raise LatentfitError(NOTHING_POSSIBLE)
        # The jackknife: how far the likelihood moves as each run is left out.
        request = self.request
        partial = [
            request.response.nll(_mean(runs[:left] + runs[left + 1 :]), request.series, point)
            for left in range(len(runs))
        ]
        return Winner(point, nll, float(np.std(partial) * math.sqrt(len(runs) - 1)))

    def tolerance(self, winner: Winner) -> float:
        # A restart's end is scored on fewer runs than the winner, so its error is larger.
        error = (winner.nll_se or 0.0) * math.sqrt(1 + FINAL_RUNS / RUNS_PER_RESTART)
        return OPTIMISER_SLACK + 2 * error

    def predict(self, point: Point) -> Prediction:
        return _mean(self._final_runs(point))

    def _knock_out(self, points: Sequence[Point]) -> Point:
        """Halve the field, round by round, on ever more runs. The earlier point wins a tie."""
        rng = self.request.stream("choice")
        field: dict[int, list[Prediction]] = {index: [] for index in range(len(points))}
        while len(field) > 1:
            for index, runs in field.items():
                runs += self._careful_runs(points[index], len(runs) or RUNS_PER_ROUND, rng)
            nll = {i: self._score(points[i], _mean(runs)).nll for i, runs in field.items()}
            best = sorted(field, key=lambda index: (nll[index], index))[: (len(field) + 1) // 2]
            field = {index: field[index] for index in best}
        return points[min(field)]

    def _final_runs(self, point: Point) -> list[Prediction]:
        return self._careful_runs(point, FINAL_RUNS, self.request.stream("final"))

    def _score_carefully(self, point: Point, rng: np.random.Generator) -> Scored:
        runs = self._careful_runs(point, RUNS_PER_RESTART, rng)
        return self._score(point, _mean(runs), precise=True)

    def _careful_runs(self, point: Point, count: int, rng: np.random.Generator) -> list[Prediction]:
        return [self._run(point, CAREFUL * self._model.particles, rng) for _ in range(count)]

    def _rough_nll(self, point: Point, rng: np.random.Generator) -> float:
        return min(self._score(point, self._run(point, self._model.particles, rng)).nll, PENALTY)

    def _run(self, point: Point, particles: int, rng: np.random.Generator) -> Prediction:
        self.checkpoint()
        try:
            return self.request.sample(point, particles, int(rng.integers(2**32)))
        except ImpossibleError:
            void = np.full(len(self.request.series), np.nan)
            return Prediction(
                void, (void, void), void, signals=dict.fromkeys(self._model.signals, void)
            )

    def _point(self, cube: Cube, unit: Floats) -> Point:
        """The values that a run needs. `_score` adds the response's free ones."""
        names, request = (p.name for p in self._moved), self.request
        point = {**request.fixed, **dict(zip(names, cube.to_values(unit).tolist(), strict=True))}
        return point | {name: point[to] for name, to in request.tie.items() if to in point}

    def _score(self, point: Point, prediction: Prediction, *, precise: bool = False) -> Scored:
        request = self.request
        if self._profile:
            point = point | self._profile.best(prediction, point, zooms=6 if precise else 2)
        point = request.point(request.free_values(point))
        nll = request.response.nll(prediction, request.series, point)
        return Scored(point, math.inf if math.isnan(nll) else nll)


def _mean(runs: Sequence[Prediction]) -> Prediction:
    def mean(arrays: Sequence[Any]) -> Any:
        return None if any(each is None for each in arrays) else np.mean(arrays, axis=0)

    belief = mean([run.belief for run in runs])
    return Prediction(
        expectancy=mean([run.expectancy for run in runs]),
        belief=None if belief is None else (belief[0], belief[1]),
        sd=mean([run.sd for run in runs]),
        signals={name: mean([run.signals[name] for run in runs]) for name in runs[0].signals},
    )


def _spread_out(ranked: Floats, apart: float, most: int) -> list[int]:
    """The first rows that keep their distance from those taken before them."""
    taken: list[int] = []
    for index, unit in enumerate(ranked):
        if len(taken) < most and (np.linalg.norm(ranked[taken] - unit, axis=1) >= apart).all():
            taken.append(index)
    return taken


def _descend(
    objective: Callable[[Floats], float], start: Floats, generations: int, rng: np.random.Generator
) -> Floats:
    """CMA-ES within the unit cube. It returns its last mean, which no lucky run has picked."""
    # cma imports pyplot, which takes over a second.
    import cma

    options = {
        "bounds": [0, 1],
        "popsize": POPULATION,
        "tolx": LAST_STEP,
        # These two keep it away from NumPy's global generator, and the rest from files and stdout.
        "randn": lambda *shape: rng.standard_normal(shape),
        "seed": np.nan,
        "signals_filename": "",
        "verbose": -9,
    }
    # cma needs two dimensions. The objective never sees the spare one.
    padded = start if len(start) > 1 else np.append(start, 0.5)
    strategy = cma.CMAEvolutionStrategy(padded, FIRST_STEP, options)
    for _ in range(generations):
        population = strategy.ask()
        strategy.tell(population, [objective(unit[: len(start)]) for unit in population])
        if strategy.stop():
            break
    return np.asarray(strategy.result.xfavorite[: len(start)])
