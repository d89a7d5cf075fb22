"""The trial table, after it has been validated."""

from dataclasses import dataclass

import pandas as pd
from pydantic import BaseModel

BREAK = "break"
"""The cue of a filler trial."""


class Reading(BaseModel):
    """How a file was read."""

    rows: int
    participants: int
    cues: list[str]
    sessions: list[str]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Trials:
    table: pd.DataFrame
    """One row per trial, grouped by participant and session, in true order, indexed from 0.

    `participant`, `session`, `phase`, `cue` and `state` are categorical text, "" where absent.
    `trial`, `outcome` and `rating` (0..1) are floats, NaN where absent.
    `row` is the row's position in its source, from 0.
    """
    covariates: pd.DataFrame
    """One row per `participant` and `session`, then a column per covariate."""
    levels: int
    """How many distinct answers the rating scale allows."""
    cue_order_known: bool
    """Whether the table shows how different cues were interleaved."""
    reading: Reading
