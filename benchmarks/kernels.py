"""The batched kernels against a scalar numba likelihood, on this CPU and held to AVX2."""

import os
import subprocess
import sys

import numpy as np
from llvmlite import binding

from benchmarks._reversal import MODELS, ROOT, simulated_series, timed
from benchmarks._scalar import score_each
from latentfit.data.parameters import Cube
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
CANDIDATES, ROWS, REPEATS = 4096, 190, 9


def measure(instructions: str) -> None:
    rng = np.random.default_rng(0)
    series, _ = simulated_series(ROWS, rng)
    for model in map(get_model, MODELS):
        units = rng.random((CANDIDATES, len(model.parameters)))
        candidates = Cube(model.parameters, for_search=True).to_values(units)
        seconds = []
        for _ in range(REPEATS):
            fast, batched = timed(model.score_batch, candidates, series, get_response("beta"))
            slow, scalar = timed(score_each, candidates, series.outcomes, series.ratings)
            seconds.append((scalar, batched))
        scalar, batched = np.min(seconds, axis=0) / CANDIDATES / ROWS * 1e9
        print(
            f"| {instructions} | {model.name} | {scalar:.0f} | {batched:.1f} "
            f"| {scalar / batched:.1f} | {np.abs(fast.nll - slow).max():.0e} |",
            flush=True,
        )


def main() -> None:
    print("| Instructions | Model | Scalar, ns a trial | Batched | Ratio | Largest difference |")
    print("|---" * 6 + "|")
    features = binding.get_host_cpu_features()
    if not features.get("avx512f"):
        measure("AVX2" if features.get("avx2") else binding.get_host_cpu_name())
        return
    measure("AVX-512")
    script = "from benchmarks.kernels import measure; measure('AVX2')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | AVX2, cwd=ROOT, check=True)
