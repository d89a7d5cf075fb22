"""How one kind of likelihood is searched, polished and scored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from latentfit.data.prediction import Prediction
from latentfit.inference.records import Point, Restart, Winner
from latentfit.inference.request import Checkpoint, FitRequest

NOTHING_POSSIBLE = (
    "No parameters gave a finite likelihood. Those within these bounds and fixed values may all "
    "be impossible for this series."
)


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
