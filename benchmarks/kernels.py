"""The batched kernels against a scalar numba likelihood, on this CPU and held to AVX2."""

import os
import subprocess
import sys
from importlib import import_module

import numpy as np
from llvmlite import binding

from benchmarks._across_cues import SCALAR_FORMS, compound_series
from benchmarks._reversal import MODELS, ROOT, simulated_series, timed
from benchmarks._scalar import score_each
from latentfit.data.arrays import Floats
from latentfit.data.parameters import Cube
from latentfit.data.series import Series
from latentfit.kernels.forecast import from_lanes
from latentfit.models.base import Model
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
CANDIDATES, ROWS, REPEATS, BATCH = 4096, 190, 9, 96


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
    measure_across_cues(instructions, rng)


def expectancies(model: Model, candidates: Floats, series: Series) -> Floats:
    return model.forecast(candidates, series).expectancy


def measure_across_cues(instructions: str, rng: np.random.Generator) -> None:
    """The predictions alone, on 343 trials with 22 stimuli, in a search's batches."""
    series = compound_series(rng)
    for name, scalar_form in SCALAR_FORMS.items():
        model = get_model(name)
        units = rng.random((BATCH, len(model.parameters))) / 2
        candidates = Cube(model.parameters, for_search=True).to_values(units)
        layout = import_module(type(model).__module__).layout(series)
        seconds = []
        for _ in range(20 * REPEATS):
            fast, batched = timed(expectancies, model, candidates, series)
            slow, scalar = timed(scalar_form, candidates, series.outcomes, *layout)
            seconds.append((scalar, batched))
        scalar, batched = np.min(seconds, axis=0) / BATCH / len(series) * 1e9
        difference = np.nanmax(np.abs(from_lanes(fast, BATCH) - slow))
        print(
            f"| {instructions} | {name} | {scalar:.0f} | {batched:.1f} "
            f"| {scalar / batched:.1f} | {difference:.0e} |",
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
