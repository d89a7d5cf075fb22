"""The search and the default fit against the paper's protocol of 45 plain PyBADS runs."""

from benchmarks._reversal import MODELS, people, timed, warm_up
from latentfit.inference.procedure import fit_whole
from latentfit.inference.request import FitRequest

PROTOCOLS = {"search": (True, 0), "default fit": (True, 45), "plain protocol": (False, 45)}


def main() -> None:
    group = people()
    warm_up(group[0].series)
    fit_whole(FitRequest(group[0].series, MODELS[0], "beta", restarts=1))  # Imports PyBADS.
    print("| Series | Method | CPU s, 1-state | CPU s, n-state | Gap, 1-state | Gap, n-state |")
    print("|---" * 6 + "|")
    for person in (group[len(group) // 2], group[len(group) // 4], group[0]):
        totals = {}
        for name, (search, restarts) in PROTOCOLS.items():
            seconds, gaps = [], []
            for model in MODELS:
                request = FitRequest(person.series, model, "beta", search=search, restarts=restarts)
                (estimate, _), cost = timed(fit_whole, request)
                seconds.append(cost)
                gaps.append(estimate.nll - person.best_known[model])
            totals[name] = sum(seconds)
            cells = " | ".join(f"{value:.2f}" for value in seconds + gaps)
            print(f"| {person.name} | {name} | {cells} |", flush=True)
        plain = totals["plain protocol"]
        print(
            f"| {person.name} | The search costs 1/{plain / totals['search']:.0f} of the plain "
            f"protocol, and the default fit {totals['default fit'] / plain:.0%} | | | | |",
            flush=True,
        )
