"""The response's best parameters for one prediction, which costs no run of the model."""

from functools import cache

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.forecast import Forecast
from latentfit.data.parameters import Cube, Parameter
from latentfit.data.prediction import Prediction
from latentfit.inference.outcome import Point
from latentfit.inference.target import Target

GRID = np.linspace(0, 1, 13)
# With several parameters: the points of a round, and the rounds that stand for one zoom.
CLOUD, ROUNDS_PER_ZOOM, SHRINK = 64, 4, 0.6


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

        def best_of(units: Floats) -> int:
            columns = {**held, **dict(zip(self._names, self._cube.to_values(units).T, strict=True))}
            values = np.column_stack([np.broadcast_to(columns[n], len(units)) for n in leaders])
            return int(np.argmin(self._scorer(forecast, values)))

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
        return dict(zip(self._names, self._cube.to_values(centre).tolist(), strict=True))


@cache
def _offsets(dimensions: int, number: int) -> Floats:
    """The same for every prediction. The first is 0, so that a round never loses ground."""
    reach = 1.0 if number else 0.5
    offsets = np.random.default_rng(number).uniform(-reach, reach, (CLOUD, dimensions))
    offsets[0] = 0
    return offsets
