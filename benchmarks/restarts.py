"""The default fit's CPU and depth, beside the released commit's. It needs the git history."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks._released import released
from benchmarks._reversal import MODELS, Person, people

# Only public names, so that it runs on either commit.
FIT = """
import sys, time, pandas, latentfit
folder, model, restarts = sys.argv[1:]
trials = latentfit.read_trials(f"{folder}/trials.csv")
latentfit.fit(trials, [model], restarts=1, effort=0.01, workers=1, progress=False)
start = time.process_time()
result = latentfit.fit(trials, [model], restarts=int(restarts), workers=1, progress=False)
seconds = time.process_time() - start
pandas.to_pickle((seconds, result.fits, result.table("restarts")), f"{folder}/result.pkl")
"""


def main() -> None:
    group = people()
    with tempfile.TemporaryDirectory() as name, released() as then:
        folder, cores = Path(name), {"released": then, "today": {}}
        rows = [
            {"series": person.name, "model": model, "code": code}
            | _fit(core, folder, [person], model, 45)
            for person in (group[len(group) // 2], group[len(group) // 4], group[0])
            for model in MODELS
            for code, core in cores.items()
        ]
        table = pd.DataFrame(rows)
        print(table.to_string(index=False))
        seconds = table.pivot_table("cpu_seconds", "model", "code", "sum", margins=True)
        print(f"\nCPU as a share of the release's:\n{seconds['today'] / seconds['released']}")
        print(f"\n1-state with 8 restarts, on all {len(group)} series:", flush=True)
        for code, core in cores.items():
            print(code, _fit(core, folder, group, MODELS[0], 8), flush=True)


def _fit(
    core: dict[str, str], folder: Path, group: list[Person], model: str, restarts: int
) -> dict[str, float]:
    pd.concat(
        pd.DataFrame(
            {"participant": p.name, "outcome": p.series.outcomes, "rating": p.series.ratings}
        ).assign(trial=lambda rows: rows.index + 1, cue="reversal")
        for p in group
    ).to_csv(folder / "trials.csv", index=False)
    command = [sys.executable, "-c", FIT, str(folder), model, str(restarts)]
    subprocess.run(command, env=os.environ | core, cwd=folder, check=True)
    seconds, fits, runs = pd.read_pickle(folder / "result.pkl")
    best = {person.name: person.best_known[model] for person in group}
    runs = runs[~runs["from_search"]]
    gaps = runs["nll"] - runs["participant"].map(best)
    return {
        "cpu_seconds": round(seconds, 1),
        "fit_gap": (fits["nll"] - fits["participant"].map(best)).mean(),
        "independent": len(gaps),
        "within_0.01": int((gaps <= 0.01).sum()),
        "median_restart_gap": gaps.median(),
    }
