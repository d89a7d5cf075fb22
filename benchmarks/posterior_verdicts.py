"""How often the evidence calls a 1-state learner n-state, and how often it finds a real one.

Each learner has a real person's trials and fitted values. The evidence is the default's, under
the correlated response.
"""

import math
from collections import Counter
from itertools import cycle, islice

from benchmarks._posteriors import posterior, searched
from benchmarks._reversal import MODELS, people
from latentfit.data.series import Series
from latentfit.inference.request import random_stream
from latentfit.jobs.evidence.verdicts import UNDECIDED, is_decisive
from latentfit.simulation.noise import autoregressive_noise

LEARNERS = {"one-state": 100, "n-state": 24}
NOISES = {"correlated": 0.0, "beta": 0.55}
"""By response, the AR(1) correlation of the noise that it is given."""


def main() -> None:
    group = people()
    print("| Simulated from | Noise | Learners | n-state | Undecided | 1-state |")
    print("|---" * 6 + "|")
    for model, count in LEARNERS.items():
        for response, correlation in NOISES.items():
            fits = [searched(person.series, model, response=response) for person in group]
            if model == "n-state":  # One that never leaves its first state is a 1-state learner.
                fits = [(fit, best) for fit, best in fits if fit.predict(best).state.max() > 1]
            called = Counter()
            for number, (fit, best) in enumerate(islice(cycle(fits), count)):
                rng = random_stream("verdicts", model, response, number)
                noise = autoregressive_noise(fit.series.rated, correlation, rng)
                called[verdict(fit.model.simulate(best, fit.series, fit.response, noise))] += 1
            noise_name = f"{response}, AR(1) of {correlation}" if correlation else response
            counts = " | ".join(str(called[name]) for name in ("n-state", UNDECIDED, "one-state"))
            print(
                f"| {model}, {len(fits)} people's values | {noise_name} | {count} | {counts} |",
                flush=True,
            )


def verdict(series: Series, effort: float = 1.0) -> str:
    one, many = (posterior(series, model, effort=effort) for model in MODELS)
    lead = many.log_evidence - one.log_evidence
    decisive = is_decisive(abs(lead), math.hypot(one.log_evidence_se, many.log_evidence_se))
    return MODELS[lead > 0] if decisive else UNDECIDED
