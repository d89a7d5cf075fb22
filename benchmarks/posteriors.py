"""The real people's posteriors against a reference, and their CPU time against a search's."""

import pandas as pd

from benchmarks._posteriors import reference, sampled
from benchmarks._reversal import DATA, MODELS, SEEDS, Person, people, searched_nll, timed, warm_up
from latentfit.inference.request import FitRequest

SMOOTH = ("rescorla-wagner", "one-state")


def main() -> None:
    if not DATA.is_dir():
        print("This needs the real data.")
        return
    group = people()
    warm_up(group[0].series)
    for model in (*SMOOTH, "n-state"):
        sampled(group[0].series, model, effort=0.01)
    print(
        "| Seed | Rescorla-Wagner and 1-state within 0.15 | n-state within 0.4 "
        "| Means within 0.15 SD | Errors within 3 SE and the reference's | Unsettled "
        "| CPU s, both beta models | Their search | Ratio |"
    )
    print("|---" * 9 + "|")
    for seed in SEEDS:
        print_row(seed, compared(group, seed))


def compared(group: list[Person], seed: int) -> pd.DataFrame:
    known, rows = reference(), []
    for person in group:
        for model in (*SMOOTH, "n-state"):
            found, wanted = sampled(person.series, model, seed), known.loc[person.name, model]
            free = found.parameters.dropna(subset="contraction")["mean"]
            off = [abs(x - wanted[f"{p}_mean"]) / wanted[f"{p}_sd"] for p, x in free.items()]
            # Timed in turn with the posterior, so that both meet the same load.
            search = FitRequest(person.series, model, "beta", seed=seed)
            rows.append({
                "person": person.name, "model": model, "se": found.se, "settled": found.settled,
                "error": abs(found.log_evidence - wanted["log_evidence"]),
                "theirs": wanted["difference_between_runs"],
                "means": len(off), "near": sum(x <= 0.15 for x in off), "seconds": found.seconds,
                "search": timed(searched_nll, search)[1] if model in MODELS else 0.0,
            })  # fmt: skip
    return pd.DataFrame(rows)


def print_row(seed: int, fits: pd.DataFrame) -> None:
    smooth, beta = fits["model"].isin(SMOOTH), fits[fits["model"].isin(MODELS)]
    honest = fits["error"] <= 3 * fits["se"] + fits["theirs"]
    ours, search = beta.groupby("person")[["seconds", "search"]].sum().mean()
    print(
        f"| {seed} | {(fits['error'][smooth] <= 0.15).sum()} of {smooth.sum()} "
        f"| {(fits['error'][~smooth] <= 0.4).sum()} of {(~smooth).sum()} "
        f"| {fits['near'].sum() / fits['means'].sum():.1%} | {honest.sum()} of {len(fits)} "
        f"| {(~fits['settled']).sum()} | {ours:.2f} | {search:.2f} | {ours / search:.2f} |",
        flush=True,
    )
