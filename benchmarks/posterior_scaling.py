"""A posterior's cost with ten times the trials, and for a latent-cause model."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks._conditioning import conditioning_series
from benchmarks._posteriors import sampled
from benchmarks._reversal import MODELS, searched_nll, timed
from latentfit.data.series import Series
from latentfit.inference.request import FitRequest
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response

LATENT_CAUSE = ("updating", "forgetting", "remembering")
LEARNER = {"tau_shock": 1.2, "tau_noshock": 0.8, "alpha0": 2, "beta0": 2, "decay": 0.9, "eta": 3}


def main() -> None:
    latent_cause()
    print("\n| Trials | Model | CPU s | SE | Peak memory of the process, MB |")
    print("|---" * 5 + "|")
    for rows in (190, 1900):
        # A process of its own, so that the peak is this length's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(_of_length, rows).result(), flush=True)


def _simulated(model: str, values: dict, blank: Series, rng: np.random.Generator) -> Series:
    response = get_response("correlated")
    noise = rng.standard_normal(len(blank))
    return get_model(model).simulate({**values, **response.preset}, blank, response, noise)


def _of_length(rows: int) -> str:
    rng, lines = np.random.default_rng(0), []
    outcomes = rng.random(rows) < np.where(np.arange(rows) // 25 % 2, 0.75, 0.25)
    series = _simulated("n-state", LEARNER, Series.of_one_cue(outcomes, np.zeros(rows)), rng)
    for model in MODELS:
        sampled(Series.of_one_cue(outcomes[:20], series.ratings[:20]), model, effort=0.01)
        found = sampled(series, model)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        lines.append(f"| {rows} | {model} | {found.seconds:.1f} | {found.se:.2f} | {peak:.0f} |")
    return "\n".join(lines)


def latent_cause() -> None:
    print("| Model | Search, CPU s | Posterior, CPU s | Ratio | SE | With twice the particles |")
    print("|---" * 6 + "|")
    for model in LATENT_CAUSE:
        rng = np.random.default_rng(0)
        series = _simulated(model, dict(get_model(model).preset), conditioning_series(rng), rng)
        searched_nll(FitRequest(series, model, "gaussian", effort=0.01))
        if model == LATENT_CAUSE[0]:
            sampled(series, model, effort=0.01)
        search = timed(searched_nll, FitRequest(series, model, "gaussian"))[1]
        found = sampled(series, model)
        moved = found.evidence["doubled_log_evidence"] - found.log_evidence
        print(
            f"| {model} | {search:.1f} | {found.seconds:.1f} | {found.seconds / search:.1f} "
            f"| {found.se:.2f} | {moved:+.2f} ± {found.evidence['doubled_log_evidence_se']:.2f} |",
            flush=True,
        )
