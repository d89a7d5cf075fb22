"""Model recovery on the reversal cue under both kinds of noise, through the command line."""

import tempfile
import time

import pandas as pd

from benchmarks._study import reversal_cue
from tests.support.lab import Lab

SHOWN = {
    "model_recovery": ["generator", "fitted", "wins", "mean_bic", "inversion"],
    "recovery_rates": None,
    "parameter_recovery": None,
}


def main() -> None:
    for noise in ("independent", "correlated"):
        with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
            reversal_cue().to_csv(lab.folder / "study.csv", index=False)
            began = time.perf_counter()
            flags = ["--restarts=0", "--simulations=100", "--workers=2", f"--noise={noise}"]
            lab.run("recover", "study.csv", *flags, "--out=out")
            print(f"\n{noise} noise: {time.perf_counter() - began:.0f} s on the clock\n")
            for name, columns in SHOWN.items():
                table = pd.read_csv(lab.folder / "out" / f"{name}.csv", usecols=columns)
                print(table.to_string(index=False, float_format="%.2f"), end="\n\n")
