"""How often the evidence calls a 1-state learner n-state, and how often it finds a real one.

Each learner has a real person's trials, and their values as fitted under the learner's noise.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice

from benchmarks._posteriors import posterior, searched
from benchmarks._reversal import MODELS, people
from latentfit.data.series import Series
from latentfit.inference.request import random_stream
from latentfit.jobs.evidence.verdicts import UNDECIDED, is_decisive
from latentfit.jobs.spec import DRIFT_RESPONSE
from latentfit.simulation.people import autoregressive_noise

LEARNERS = {"one-state": 100, "n-state": 24}
NOISES = {"anchored": 0.0, "correlated": 0.0, "beta": 0.55}
"""By response, the AR(1) correlation of the noise that it is given."""


def main() -> None:
    print("| Learners | Their noise | Fitted under | n-state | Undecided | 1-state |")
    print("|---" * 6 + "|")
    for model, count in LEARNERS.items():
        for noise in NOISES:
            print_row(model, count, noise, DRIFT_RESPONSE)
            if model == "n-state":
                print_row(model, count, noise, "correlated")


def print_row(model: str, count: int, noise: str, response: str) -> None:
    called = Counter(verdict(series, response) for series in islice(learners(model, noise), count))
    counts = " | ".join(str(called[name]) for name in ("n-state", UNDECIDED, "one-state"))
    print(f"| {count} {model} | {noise} | {response} | {counts} |", flush=True)


def learners(model: str, response: str) -> Iterator[Series]:
    fits = (searched(person.series, model, response=response) for person in people())
    if model == "n-state":  # One that never leaves its first state is a 1-state learner.
        fits = ((fit, best) for fit, best in fits if fit.predict(best).state.max() > 1)
    for number, (fit, best) in enumerate(cycle(fits)):
        rng = random_stream("verdicts", model, response, number)
        noise = autoregressive_noise(fit.series.rated, NOISES[response], rng)
        yield fit.model.simulate(best, fit.series, fit.response, noise)


def verdict(series: Series, response: str, effort: float = 1.0) -> str:
    one, many = (posterior(series, model, effort=effort, response=response) for model in MODELS)
    lead = many.log_evidence - one.log_evidence
    decisive = is_decisive(abs(lead), math.hypot(one.log_evidence_se, many.log_evidence_se))
    return MODELS[lead > 0] if decisive else UNDECIDED
