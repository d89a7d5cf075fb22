"""One series' posterior as the job makes it, and the reference that it is held to."""

from typing import NamedTuple

import pandas as pd

from benchmarks._reversal import DATA, timed
from latentfit.data.series import Series
from latentfit.inference import procedure
from latentfit.inference.records import Point
from latentfit.inference.request import FitRequest, carry_on
from latentfit.inference.sampling.sampler import Posterior, sample_posterior
from latentfit.jobs.evidence.sampling import SEARCH_SHARE, SUMMARY_COLUMNS, UNSETTLED, PosteriorStep


class Sampled(NamedTuple):
    log_evidence: float
    se: float
    settled: bool
    parameters: pd.DataFrame
    seconds: float
    """Of all that the job does for it: the search, the sampling and the predictive checks."""
    evidence: dict


def searched(
    series: Series, model: str, seed: int = 0, effort: float = 1.0, response: str = "correlated"
) -> tuple[FitRequest, Point]:
    target = FitRequest(series, model, response, seed=seed, effort=effort * SEARCH_SHARE)
    return target, procedure.search(target).estimate.parameters


def posterior(
    series: Series, model: str, seed: int = 0, effort: float = 1.0, response: str = "correlated"
) -> Posterior:
    """The job's own numbers, without its trajectories and predictive checks."""
    target, best = searched(series, model, seed, effort, response)
    return sample_posterior(target, seed, effort=effort, starts=[best], finish=True)


def sampled(series: Series, model: str, seed: int = 0, effort: float = 1.0) -> Sampled:
    def work() -> dict:
        target, best = searched(series, model, seed, effort)
        start = target.free_values(best)
        asked = {"seed": seed, "effort": effort, "particles": None, "start": start, "states": None}
        return PosteriorStep([target], asked).run(carry_on)

    output, seconds = timed(work)
    found = output["evidence"]
    table = pd.DataFrame(output["parameters"], columns=SUMMARY_COLUMNS).set_index("parameter")
    settled = UNSETTLED not in found["flags"].split()
    return Sampled(found["log_evidence"], found["log_evidence_se"], settled, table, seconds, found)


def reference() -> pd.DataFrame:
    table = pd.read_csv(DATA / "reversal" / "reference_posteriors.csv")
    return table.set_index(["participant", "model"])
