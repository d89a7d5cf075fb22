"""The evidence's cost and error beside two nested samplers that get the same kernels and priors."""

import numpy as np

from benchmarks._posteriors import posterior, reference
from benchmarks._reversal import DATA, MODELS, people, timed
from latentfit.data.arrays import Floats
from latentfit.inference.target import Target

PEOPLE = 2
SURE = 0.05
"""Errors are measured only where the reference's own two runs agree this well."""


def main() -> None:
    if not DATA.is_dir():
        print("This needs the real data.")
        return
    known = reference()
    sure = known["difference_between_runs"].groupby("participant").max() < SURE
    group = [person for person in people() if sure[person.name]][:PEOPLE]
    for model in MODELS:
        posterior(group[0].series, model, effort=0.01)
    print(f"{', '.join(person.name for person in group)}\n")
    print("| Sampler | Model | CPU s | Evaluations | RMS error |\n|---|---|---|---|---|")
    for name, sampler in (("latentfit", ours), ("nautilus", by_nautilus), ("dynesty", by_dynesty)):
        for model in MODELS:
            rows = []
            for person in group:
                (log, calls), seconds = timed(sampler, Target(person.series, model, "correlated"))
                error = log - known["log_evidence"][person.name, model]
                rows.append((seconds, calls, error**2))
            seconds, calls, square = np.mean(rows, axis=0)
            print(
                f"| {name} | {model} | {seconds:.1f} | {calls:,.0f} | {square**0.5:.3f} |",
                flush=True,
            )


def ours(target: Target) -> tuple[float, int]:
    """The time includes the search, and the evaluations do not."""
    found = posterior(target.series, target.model_name)
    return found.log_evidence, found.evaluations


def _log_likelihood(target: Target, units: Floats) -> Floats:
    return -target.nll_batch(target.completed(target.prior.to_values(units))).nll


def by_nautilus(target: Target) -> tuple[float, int]:
    """Lighter than its defaults of 2,000 points, 4 networks and 10,000 effective draws."""
    from nautilus import Sampler

    sampler = Sampler(
        lambda units: units,
        lambda units: _log_likelihood(target, units),
        n_dim=len(target.free),
        n_live=1000,
        n_networks=1,
        n_batch=512,
        vectorized=True,
        seed=0,
    )
    sampler.run(n_eff=2000, discard_exploration=True)
    return sampler.log_z, sampler.n_like


def by_dynesty(target: Target) -> tuple[float, int]:
    """It takes no batches. By random walks, with fewer than its default of 500 points."""
    from dynesty import NestedSampler

    sampler = NestedSampler(
        lambda units: _log_likelihood(target, units[None])[0],
        lambda units: units,
        len(target.free),
        nlive=200,
        sample="rwalk",
        rstate=np.random.default_rng(0),
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.ncall
