"""Doubts about amplitudes, where no scale would show a wrong value."""

import numpy as np
import pandas as pd

from latentfit.data.arrays import Floats
from latentfit.reading.cells import Cells
from latentfit.reading.covariates import KEYS
from latentfit.reading.findings import Findings, counted, declare_missing, named, quoted
from latentfit.reading.numbers import maybe_thousands

_USUAL_CODES = [
    -1,
    *(sign * int(digit * n) for sign in (1, -1) for digit in "789" for n in range(1, 7)),
]


def check_amplitudes(cells: Cells, values: Floats, findings: Findings) -> None:
    column = cells.role("rating")
    for code in _far_codes(values):
        rows = values == code
        text = column.text(int(rows.argmax()))
        findings.warn(
            f"{quoted(text)} lies far from the other amplitudes, and looks like a code. It was "
            f"read as a measurement in {counted(rows.sum(), 'row')}.",
            declare_missing(text, "rating"),
            place=cells.place(rows),
        )
    if doubtful := maybe_thousands(column.labels):
        marked = column.where(doubtful.__contains__)
        plain = values[~marked & ~np.isnan(values)]
        if len(plain) and np.median(plain) >= 100 > np.median(values[marked]):
            findings.problems += cells.problems(
                marked,
                column,
                lambda row: (
                    f"{quoted(column.text(row))} may have a thousands separator. Remove it."
                ),
            )


def note_flat_sessions(cells: Cells, values: Floats, outcomes: Floats, findings: Findings) -> None:
    sessions = cells.groups(*KEYS)
    unshocked = pd.Series(np.where(outcomes == 1, np.nan, values)).groupby(sessions)
    flat = ~(unshocked.min() < unshocked.max()).to_numpy()[sessions] & ~np.isnan(values)
    if flat.any():
        findings.warn(
            "In a session, the amplitudes on trials without a shock never vary for "
            f"{named(cells.role('participant').take(flat).labels)}. They cannot be standardised, "
            "so that session is not fitted."
        )


def _far_codes(values: Floats) -> list[float]:
    coded = np.isin(values, _USUAL_CODES)
    others = values[~coded & ~np.isnan(values)]
    if not len(others):
        return []
    low, high = others.min(), others.max()
    return [
        code
        for code in np.unique(values[coded]).tolist()
        if code < 0 <= low or not 2 * low - high <= code <= 2 * high - low
    ]
