"""The conditioning task as a series."""

import numpy as np

from latentfit.data.series import Series
from latentfit.data.trials import BREAK
from latentfit.simulation.tasks import CS_MINUS, CS_PLUS, conditioning_schedule


def conditioning_series(rng: np.random.Generator) -> Series:
    """One random order. Each probe holds a rating of 0, for a simulation to replace."""
    schedule = conditioning_schedule(rng)
    return Series(
        outcomes=schedule["outcome"].to_numpy(),
        ratings=np.where(schedule["rated"], 0.0, np.nan),
        cues=schedule["cue"].map({CS_PLUS: 0, CS_MINUS: 1, BREAK: 2}).to_numpy(),
        n_cues=2,
    )
