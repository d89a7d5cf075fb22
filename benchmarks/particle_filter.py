"""The particle filter's speed and accuracy, against a filter that lists every child."""

import time
from collections.abc import Callable

import numpy as np

from benchmarks._conditioning import conditioning_series
from benchmarks._listing_filter import listing_filter
from latentfit.data.series import Series
from latentfit.models.registry import get_model

PARTICLES = 200
ORDERS, SEEDS = 8, 40
REFERENCE_PARTICLES, REFERENCE_RUNS = 10_000, 3
SOFT = {"s": 0.5, "m": 0.5}
SETTINGS = (
    ("updating", "preset", {}),
    ("forgetting", "preset", {}),
    ("remembering", "preset", {}),
    ("updating", "soft", {**SOFT, "nu": 1.0}),
    ("forgetting", "soft", {**SOFT, "nu": 1.0}),
    ("remembering", "soft", SOFT),
)


def main() -> None:
    print(f"One pass over the conditioning task at {PARTICLES} particles: median CPU time, and RMS")
    print(f"error of the probes, over {ORDERS} orders and {SEEDS} seeds.\n")
    print("| Model | Priors | ms | Listing, ms | Ratio | Error | Listing, error |")
    print("|---|---|---|---|---|---|---|")
    for name, label, changes in SETTINGS:
        (ours, listing), errors = _compare(name, changes)
        print(
            f"| {name} | {label} | {1e3 * ours:.2f} | {1e3 * listing:.2f} | {ours / listing:.2f} "
            f"| {errors[0]:.1e} | {errors[1]:.1e} |",
            flush=True,
        )
    print("\nLong series of random trials. Causes are the most that a final particle holds.\n")
    print("| Model | Trials | Causes | ms | ns per particle, trial and cause |")
    print("|---|---|---|---|---|")
    for name, changes in (
        ("updating", {}),
        ("forgetting", {}),
        ("forgetting", {"nu": 10.0, "retention": 0.3}),
        ("remembering", {}),
        ("remembering", {**SOFT, "nu": 10.0, "alpha": 30.0, "eta": 0.5}),
    ):
        for trials in (250, 500, 1000, 2000):
            causes, seconds = _long_series(name, changes, trials)
            print(
                f"| {name}, {'extreme' if changes else 'preset'} | {trials} | {causes} "
                f"| {1e3 * seconds:.0f} | {1e9 * seconds / (PARTICLES * trials * causes):.1f} |",
                flush=True,
            )


def _compare(name: str, changes: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    model = get_model(name)
    values = {**model.preset, **changes}
    filters = (
        lambda *run: model.sample(values, *run).expectancy,
        lambda *run: listing_filter(model, values, *run),
    )
    seconds, squared_errors = [[], []], [[], []]
    for order in range(ORDERS):
        series = conditioning_series(np.random.default_rng(order))
        # The reference is the yardstick's own, so that any bias of the fast filter counts as error.
        runs = range(SEEDS, SEEDS + REFERENCE_RUNS)
        truth = np.mean([filters[1](series, REFERENCE_PARTICLES, seed) for seed in runs], axis=0)
        for seed in range(SEEDS):
            # In turns, so that a busy machine slows both alike.
            for which, run in enumerate(filters):
                spent, expectancy = _timed(run, series, PARTICLES, seed)
                seconds[which].append(spent)
                squared_errors[which].append(np.mean((expectancy - truth)[series.rated] ** 2))
    return np.median(seconds, axis=1), np.sqrt(np.mean(squared_errors, axis=1))


def _long_series(name: str, changes: dict[str, float], trials: int) -> tuple[int, float]:
    model, rng = get_model(name), np.random.default_rng(0)
    values = {**model.preset, **changes}
    cues = rng.integers(2, size=trials)
    outcomes = ((cues == 0) & (rng.random(trials) < 0.5)).astype(float)
    series = Series(outcomes, np.full(trials, np.nan), cues, n_cues=2)
    seconds = min(_timed(model.sample, values, series, PARTICLES, 0)[0] for _ in range(3))
    run = model._filter(values, series, PARTICLES, 0, trace=True)
    return int(run.lineage[:, 1].max()) + 1, seconds


def _timed(function: Callable, *arguments: object) -> tuple[float, object]:
    started = time.process_time()
    result = function(*arguments)
    return time.process_time() - started, result
