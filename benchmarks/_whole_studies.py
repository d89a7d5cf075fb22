"""Simulated studies whose answer is known, for the tests and benchmarks of `latentfit study`."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks._population import MODEL, study

SMALL: dict[str, Any] = {
    "models": [MODEL, "one-state"],
    "responses": ["anchored", "gaussian"],
    "simulations": 4,
    "effort": 0.1,
}


def resting_on_one_person(seed: object, people: int = 12, trials: int = 60) -> pd.DataFrame:
    """`anxiety` goes with nothing, but for one person who is extreme in it and in rate_shock."""
    table = study(seed, people - 1, trials, sds={"rate_shock": 0.15})
    fast = study((seed, "one"), 2, trials, {"rate_shock": 1.6}, sds={"rate_shock": 0.01})
    table = pd.concat([table, fast.query("arm == 'drug'").assign(participant="odd")])
    scores = dict(zip(table["participant"].unique(), np.resize([-1, 0, 1], people), strict=True))
    return table.assign(anxiety=table["participant"].map(scores | {"odd": 12})).drop(columns="arm")
