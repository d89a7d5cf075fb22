"""Small simulated studies, and settings that fit them quickly."""

from functools import cache
from pathlib import Path

import pandas as pd

import latentfit

INPUTS = Path(__file__).parents[1] / "inputs"
QUICK = {"restarts": 0, "effort": 0.01}
PLAIN = {"models": ["constant", "rescorla-wagner"]}
"""Where the models do not matter: these fit in a fraction of the default ones' time."""


@cache
def _reversal(participants):
    return latentfit.simulate(
        "reversal", "n-state", {"eta": 2.5, "decay": 0.95}, participants=participants, experiment=1
    )


def reversal_study(participants=3):
    return _reversal(participants).copy()


def read_fits(source):
    """Through Python's float, since pandas' own parser can be a bit off in the last place."""
    text = ("participant", "session", "cue", "model", "response", "status", "flags", "warnings")
    table = pd.read_csv(source, dtype=str, keep_default_na=False)
    numbers = (name for name in table if name not in text)
    return table.assign(**{name: [float(x or "nan") for x in table[name]] for name in numbers})


def assert_same(table, expected):
    """Equal to the last bit, whatever way the two tables came by."""

    def plain(frame):
        return frame.astype(object).where(frame.notna(), None).to_dict("records")

    assert plain(table) == plain(expected)
