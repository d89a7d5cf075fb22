"""The reversal study as a table: the real one where it is at hand, and else a simulated one."""

import numpy as np
import pandas as pd

import latentfit
from benchmarks._reversal import DATA


def reversal_cue(recordings: int = 20) -> pd.DataFrame:
    """Beyond the first 20 the people repeat, each with another rating left out."""
    if DATA.is_dir():
        study = pd.read_csv(DATA / "reversal" / "trials.csv")
    else:
        study = latentfit.simulate("reversal", "n-state", participants=20, autocorrelation=0.5)
    people = [rows for _, rows in study[study["cue"] == "reversal"].groupby("participant")]
    copies = []
    for number in range(recordings):
        lap, person = divmod(number, len(people))
        copy = people[person].copy()
        if lap:  # Or its fits would be reused.
            copy["participant"] += f"-{lap}"
            copy.loc[copy.index[lap], "rating"] = np.nan
        copies.append(copy)
    return pd.concat(copies, ignore_index=True)


def tiny_study(people: int) -> pd.DataFrame:
    """Eight random trials each."""
    rng = np.random.default_rng(0)
    rows = {"outcome": rng.integers(2, size=8 * people), "rating": rng.random(8 * people)}
    return pd.DataFrame({"participant": np.repeat(np.arange(people), 8), **rows})
