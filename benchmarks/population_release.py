"""A drug study's default fit, beside that of 0.2.0. It needs the git history."""

import os
import subprocess
import sys
import tempfile

from benchmarks._population import drug_study
from benchmarks._released import released

VERSION_0_2 = "308a10c"
FIT = """
import sys, time, pandas, latentfit
trials, asked = pandas.read_csv(sys.argv[1]), {"formula": "arm * session", "progress": False}
few = trials[trials["participant"] < "p0006"].groupby(["participant", "session"]).head(10)
latentfit.population(few, "rescorla-wagner", effort=0.01, **asked)  # It compiles the kernels.
start = time.process_time()
result = latentfit.population(trials, "rescorla-wagner", **asked)
seconds, row = time.process_time() - start, result.table("sampling").iloc[0]
print(f"{seconds:.1f} | {row['sweeps']} | {row['least_ess']:.0f} | {row['flags'] or 'none'}")
"""


def main() -> None:
    print("| Code | CPU s | Sweeps | Fewest effective draws | Flags |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder, released(VERSION_0_2) as then:
        drug_study().to_csv(path := f"{folder}/trials.csv", index=False)
        for code, environment in {"today": {}, "0.2.0": then}.items():
            command = [sys.executable, "-c", FIT, path]
            row = subprocess.check_output(command, env=os.environ | environment, text=True)
            print(f"| {code} | {row.strip()} |", flush=True)
