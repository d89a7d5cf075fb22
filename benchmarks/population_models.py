"""Whether the hard models converge, and two seeds agree."""

from collections.abc import Iterator

import latentfit
from benchmarks._population import effects_of, gaps
from benchmarks._reversal import DATA, MODELS, timed
from benchmarks._study import reversal_cue


def main() -> None:
    print(
        "| Model | CPU s | Sweeps | Worst R-hat | Fewest effective draws "
        "| Largest gap between the seeds, in SDs | Flags |\n" + "|---" * 7 + "|"
    )
    for model, trials, formula in _cases():
        print_row(model, trials, formula)


def _cases() -> Iterator[tuple]:
    if DATA.is_dir():
        yield from ((m, reversal_cue(), "trait_anxiety") for m in ("rescorla-wagner", *MODELS))
    people = latentfit.simulate(
        "conditioning", "forgetting", participants=20, correlation={"retention": 0.5}
    )
    yield "forgetting", people, "score"


def print_row(model: str, trials: object, formula: str) -> None:
    def fitted(seed: int) -> latentfit.Result:
        return latentfit.population(trials, model, formula=formula, seed=seed)

    results, seconds = zip(timed(fitted, 1), timed(fitted, 2), strict=True)
    rows = [result.table("sampling").iloc[0] for result in results]
    cells = [
        [f"{each:.0f}" for each in seconds],
        [f"{row['sweeps']:,}" for row in rows],
        [f"{row['worst_r_hat']:.4f}" for row in rows],
        [f"{row['least_ess']:,.0f}" for row in rows],
        [f"{gaps(*map(effects_of, results))[0]:.2f}"],
        sorted({row["flags"] for row in rows}),
    ]
    print(f"| {model} | {' | '.join(', '.join(cell) for cell in cells)} |", flush=True)
