"""Fitting a model whose likelihood is the same on every evaluation."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import differential_evolution

from latentfit.arrays import Floats
from latentfit.errors import LatentfitError
from latentfit.fitting.bads import run_bads
from latentfit.fitting.method import Method
from latentfit.fitting.outcome import Point, Restart, Winner
from latentfit.parameters import Cube
from latentfit.prediction import Prediction


class ExactMethod(Method):
    def search(self) -> list[Point]:
        cube = Cube(self.request.free, for_search=True)
        found = differential_evolution(
            lambda unit: self._nll(cube.to_values(unit)),
            [(0, 1)] * len(self.request.free),
            maxiter=5,
            popsize=4,
            polish=False,
            rng=self.request.stream("search"),
        )
        return [self.request.point(cube.to_values(found.x))]

    def restart(self, number: int, found: Sequence[Point]) -> Restart:
        request, cube = self.request, Cube(self.request.free)
        rng = request.stream("restart", number)
        from_search = number < len(found)
        if from_search:
            start = cube.to_unit(request.free_values(found[number]))
        else:
            start = rng.random(len(request.free))
        options = {"max_fun_evals": 60} if request.search else {}
        run = run_bads(lambda unit: self._nll(cube.to_values(unit)), start, rng, options)
        return Restart(
            number=number,
            from_search=from_search,
            start=request.point(cube.to_values(start)),
            end=None if run.end is None else request.point(cube.to_values(run.end)),
            nll=run.value,
            evaluations=run.evaluations,
            stopped=run.stopped,
        )

    def choose(self, candidates: Sequence[Point], incumbent: Point | None = None) -> Winner:
        points = [*([] if incumbent is None else [incumbent]), *candidates]
        scored = [Winner(p, self._nll(self.request.free_values(p))) for p in points]
        finite = [winner for winner in scored if math.isfinite(winner.nll)]
        if not finite:
            raise LatentfitError("No parameters gave a finite likelihood.")
        return min(finite, key=lambda winner: winner.nll)

    def tolerance(self, winner: Winner) -> float:
        return 0.01

    def predict(self, point: Point) -> Prediction:
        return self.request.model.predict(point, self.request.series)

    def _nll(self, values: Floats) -> float:
        self.checkpoint()
        request = self.request
        return request.model.score(
            request.point(np.asarray(values)), request.series, request.response
        )
