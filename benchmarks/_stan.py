"""The reference population in Stan. `CMDSTAN` names a folder of CmdStan."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from latentfit.data.arrays import Floats

CHAINS, WARM_UP, DRAWS = 2, 400, 600


def stan_draws(trials: pd.DataFrame, x: Floats, person: list[int]) -> tuple[Floats, float]:
    """Draws as `[quantity, chain, draw]`, and the CPU seconds without compiling.

    The quantities are the rows of `effects`, and then of `parameter_correlations`. Ratings are on
    0..1.
    """
    series = [rows for _, rows in trials.groupby(["participant", "session"])]
    data = {
        "series": len(series),
        "people": max(person) + 1,
        "terms": x.shape[1],
        "trials": len(series[0]),
        "levels": 101,
        "x": x.tolist(),
        "person": [number + 1 for number in person],
        **{n: np.array([rows[n] for rows in series]).T.tolist() for n in ("outcome", "rating")},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = folder / "population"
        shutil.copy(Path(__file__).with_name("_population.stan"), program.with_suffix(".stan"))
        (folder / "data.json").write_text(json.dumps(data))
        fastest = ["STAN_CPP_OPTIMS=true", "STAN_NO_RANGE_CHECKS=true", "STANCFLAGS=--O1"]
        _run("make", "-C", os.environ["CMDSTAN"], *fastest, "PRECOMPILED_HEADERS=false", program)
        before, chains = _children_seconds(), []
        for chain in range(1, CHAINS + 1):
            _run(
                program, "sample", f"num_warmup={WARM_UP}", f"num_samples={DRAWS}",
                "data", f"file={folder}/data.json", "init=0.5", "random", f"seed={chain}",
                "output", f"file={folder}/draws.csv",
            )  # fmt: skip
            chains.append(pd.read_csv(folder / "draws.csv", comment="#"))
    names = [f"coefficients.{term + 1}" for term in range(x.shape[1])]
    names += ["sd_person", "sd_series"]
    columns = [f"{name}.{parameter}" for parameter in range(1, 7) for name in names]
    pairs = ("1.2", "1.3", "2.3")
    columns += [f"{level}_correlation.{pair}" for level in ("person", "series") for pair in pairs]
    draws = np.array([chain[columns] for chain in chains]).transpose(2, 0, 1)
    return draws, _children_seconds() - before


def _run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
