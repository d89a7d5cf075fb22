"""How one kind of likelihood is searched, polished with the real PyBADS, and scored."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from latentfit.data.arrays import Floats
from latentfit.data.prediction import Prediction
from latentfit.inference.records import Point, Restart, Winner
from latentfit.inference.request import Checkpoint, FitRequest

NOTHING_POSSIBLE = (
    "No parameters gave a finite likelihood. Those within these bounds and fixed values may all "
    "be impossible for this series."
)

# One NaN, inf or huge value from the objective would end the run.
PENALTY = 1e7
# Nearly all of PyBADS's time goes to its surrogate. These options make that smaller and lazier.
LIGHT_SURROGATE = {
    "n_search": 128,
    "min_refit_time": 60,
    "gp_train_n_init": 16,
    "n_train_max": 50,
    "buffer_ntrain": 10,
}


class Method(ABC):
    """Every random number comes from `request.stream`, so a stage repeats exactly anywhere."""

    def __init__(self, request: FitRequest, checkpoint: Checkpoint) -> None:
        self.request = request
        self.checkpoint = checkpoint

    @abstractmethod
    def search(self) -> list[Point]:
        """A few good and distinct points, the best first."""

    @abstractmethod
    def restart(self, number: int, found: Sequence[Point]) -> Restart:
        """Run BADS once. The first few numbers start from what the search found."""

    @abstractmethod
    def choose(self, candidates: Sequence[Point], incumbent: Point | None = None) -> Winner:
        """Score the candidates, given best first, afresh.

        The incumbent is an earlier winner, which stands unless a candidate beats it.
        """

    @abstractmethod
    def tolerance(self, winner: Winner) -> float:
        """How close to the winner's likelihood a restart must end to count as reaching it."""

    @abstractmethod
    def predict(self, point: Point) -> Prediction:
        """The prediction on which `choose` bases this point's reported likelihood."""


class BadsRun(NamedTuple):
    end: Floats | None
    """None if the run crashed."""
    value: float | None
    evaluations: int
    stopped: str


def run_bads(
    objective: Callable[[Floats], float],
    start: Floats,
    rng: np.random.Generator,
    options: Mapping[str, Any],
) -> BadsRun:
    # PyBADS imports pyplot, which takes over a second.
    from pybads import BADS

    evaluations = 0

    def finite_objective(unit: Floats) -> float:
        nonlocal evaluations
        evaluations += 1
        value = objective(np.ravel(unit))
        return value if abs(value) < PENALTY else PENALTY

    low, high = np.zeros(len(start)), np.ones(len(start))
    quiet = {"display": "off", "show_tips": False, "random_seed": rng}
    # BADS calls logging.basicConfig, which does nothing while the root logger has a handler.
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    logging.getLogger("BADS").disabled = True
    try:
        # BLAS threads slow the surrogate down, and change its last digits.
        with threadpool_limits(1), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            bads = BADS(finite_objective, start, low, high, low, high, options={**options, **quiet})
            result = bads.optimize()
    except Exception as error:
        return BadsRun(None, None, evaluations, f"Crashed: {error!r}")
    finally:
        logging.root.removeHandler(placeholder)
    return BadsRun(np.ravel(result["x"]), float(result["fval"]), evaluations, result["message"])
