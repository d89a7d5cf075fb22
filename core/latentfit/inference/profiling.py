"""The response's best parameters for one prediction, which costs no run of the model."""

from collections.abc import Callable
from functools import cache

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.parameters import Cube, Parameter
from latentfit.data.prediction import Prediction
from latentfit.inference.records import Point
from latentfit.inference.target import Target
from latentfit.kernels.forecast import Forecast

GRID = np.linspace(0, 1, 13)
# With several parameters: the points of a round, and the rounds that stand for one zoom.
CLOUD, ROUNDS_PER_ZOOM, SHRINK = 64, 2, 0.6
# Newton's method then follows the valleys of parameters that trade off.
NEARBY = 1e-3
STEP_LENGTHS = np.append(0, np.geomspace(1 / 256, 4, CLOUD - 1))[:, None]


class Profile:
    """By ever finer grids: lapses can give the likelihood more than one peak."""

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
