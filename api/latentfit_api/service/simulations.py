"""Simulated people, on a built-in task or on a dataset that the caller may see."""

import pandas as pd

from latentfit.data.errors import LimitError, SpecError
from latentfit.simulation.people import simulate
from latentfit_api.bodies import SimulationRequest
from latentfit_api.service.datasets import Datasets

MOST_ROWS = 500_000
"""They are simulated while the caller waits."""


def simulated(datasets: Datasets, request: SimulationRequest) -> pd.DataFrame:
    if (request.task is None) == (request.dataset_id is None):
        raise SpecError("give either a task or a dataset_id.", field="task")
    trials = datasets.open(request.dataset_id)[1] if request.dataset_id else None
    known = trials.reading.participants if trials else 1
    listed = [len(each) for each in request.parameters.values() if isinstance(each, list)]
    people = request.participants or max(listed, default=known)
    rows = people * (len(trials.table) // known if trials else request.trials or 0)
    if rows > MOST_ROWS:
        message = f"that makes {rows:,} rows, and the limit is {MOST_ROWS:,}. Use the command line."
        raise LimitError(message, field="participants")
    settings = request.model_dump(exclude_none=True, exclude={"task", "dataset_id"})
    return simulate(trials or str(request.task), **settings)
