"""The CPU time until the per-cue models' kernels are ready, from an empty cache and a full one."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks._reversal import MODELS, ROOT
from latentfit.data.series import Series
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response


def measure() -> None:
    start, series = time.process_time(), Series.of_one_cue([1, 0], [0.5, 0.5])
    for model in map(get_model, (*MODELS, "rescorla-wagner", "pearce-hall")):
        model.score_batch(np.ones((1, len(model.parameters) + 1)), series, get_response("gaussian"))
    print(f"{time.process_time() - start:.1f} s")


def main() -> None:
    command = [sys.executable, "-c", "from benchmarks.compilation import measure; measure()"]
    with tempfile.TemporaryDirectory() as cache:
        for label in ("First compilation", "From the cache"):
            print(f"{label}: ", end="", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(command, env=environment, cwd=ROOT, check=True)
