"""Tables and CPU times, beside those of 0.2.0 under its defaults. It needs git.

The population's sampler and its stopping rule are new, so `population_release` has that kind.
"""

from benchmarks._tables import KINDS, compare
from benchmarks.population_release import VERSION_0_2

FORMER_DEFAULTS = {
    "recovery": {"noise": "independent"},
    "posterior": {"response": "correlated"},
    "plan": {"response": "correlated"},
}


def main() -> None:
    asked = {kind: settings | FORMER_DEFAULTS.get(kind, {}) for kind, settings in KINDS.items()}
    compare(VERSION_0_2, asked | {"fit": asked["fit"] | {"weigh_evidence": False}}, asked)
