"""Fails if any kind's tables differ from those of the last commit, or of the one in $BASELINE."""

import os

from benchmarks._tables import KINDS, SMOOTH, compare

EVERY_KIND = KINDS | {
    "population": SMOOTH | {"formula": "true_tau_shock", "effort": 0.2},
    "study": {
        "models": ["constant", "rescorla-wagner"],
        "responses": ["anchored", "gaussian"],
        "tests": ["rate_shock ~ true_tau_shock"],
        "effort": 0.1,
    },
}


def main() -> None:
    if not compare(os.environ.get("BASELINE", "HEAD"), EVERY_KIND, EVERY_KIND):
        raise SystemExit("Some tables have changed.")
