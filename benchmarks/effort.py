"""The search's depth and CPU time at ten times the effort."""

from benchmarks._reversal import (
    SEEDS,
    people,
    print_depth,
    print_depth_header,
    searched_nll,
    warm_up,
)


def main() -> None:
    group = people()
    warm_up(group[0].series)
    print_depth_header()
    for seed in SEEDS:
        print_depth("latentfit, effort 10", searched_nll, group, seed, effort=10)
