"""Runs jobs under this checkout and under an earlier commit, and compares tables and CPU times."""

import os
import subprocess
import sys
import tempfile

import pandas as pd

import latentfit
from benchmarks._released import released

RUN = """
import os, pickle, sys, time, pandas, latentfit
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
trials, asked = pandas.read_csv(sys.argv[1]), pickle.load(open(sys.argv[2], "rb"))
found = {}
for kind, settings in asked.items():
    latentfit.run(kind, trials, **settings | {"seed": 1, "effort": 0.04})  # It loads the kernels.
    input("ready\\n")
    start = time.process_time()
    result = latentfit.run(kind, trials, **settings)
    tables = {name: result.table(name) for name in result.table_names}
    found[kind] = time.process_time() - start, tables
pickle.dump(found, open(sys.argv[3], "wb"))
"""
USUAL = {"models": ["one-state", "n-state"], "restarts": 0, "effort": 0.2}
SMOOTH = {"models": ["rescorla-wagner", "one-state"]}
KINDS = {
    "fit": USUAL | {"restarts": 1},
    "calibration": USUAL | {"simulations": 2},
    "cross-validation": USUAL | {"folds": 2},
    "recovery": USUAL | {"simulations": 3},
    "relation": USUAL | {"result": "bic_difference", "covariate": "true_tau_shock"},
    "posterior": SMOOTH,
    "membership": SMOOTH | {"response": "correlated", "restarts": 0, "formula": "true_tau_shock"},
    "plan": SMOOTH | {"correlation": {"rate_shock": 0.5}, "sizes": [20], "pool": 10, "effort": 0.2},
}


def compare(commit: str, asked_now: dict, asked_then: dict) -> bool:
    """Prints a row for each kind. True if every table is as it was."""
    now, then = _side_by_side(commit, asked_now, asked_then)
    print(f"| Kind | CPU s | Ratio to {commit} | Equal tables | What differs |")
    print("|---" * 5 + "|")
    same = True
    for kind, (seconds, ours) in now.items():
        before, theirs = then[kind]
        gaps = {name: _differing(ours.get(name), t) for name, t in theirs.items() if len(t)}
        told = "; ".join(f"{name}: {', '.join(gap)}" for name, gap in gaps.items() if gap)
        equal = f"{sum(not gap for gap in gaps.values())} of {len(gaps)}"
        print(f"| {kind} | {seconds:.1f} | {seconds / before:.2f} | {equal} | {told} |")
        same &= not told
    return same


def _side_by_side(commit: str, asked_now: dict, asked_then: dict) -> list[dict]:
    """Both start each kind together on one core, so that a busy machine slows them alike."""
    people = latentfit.simulate("reversal", "n-state", participants=5).query("cue == 'reversal'")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with tempfile.TemporaryDirectory() as folder, released(commit) as earlier:
        people.to_csv(trials := f"{folder}/trials.csv", index=False)
        children = {}
        for number, (asked, environment) in enumerate([(asked_now, {}), (asked_then, earlier)]):
            given, found = f"{folder}/asked{number}", f"{folder}/found{number}"
            pd.to_pickle(asked, given)
            command = [sys.executable, "-c", RUN, trials, given, found]
            children[found] = subprocess.Popen(command, env=os.environ | environment, **pipes)
        for kind in asked_now:
            if any(child.stdout.readline() != b"ready\n" for child in children.values()):
                raise SystemExit(f"A job failed before the {kind} could be timed.")
            for child in children.values():
                child.stdin.write(b"\n")
        for child in children.values():
            child.wait()
        return [pd.read_pickle(found) for found in children]


def _differing(now: pd.DataFrame | None, then: pd.DataFrame) -> list[str]:
    """The earlier table's columns that are not as they were, to nine digits."""
    if now is None or len(now) != len(then):
        return ["its rows"]
    names = []
    for name in then:
        try:
            pd.testing.assert_series_equal(
                now[name], then[name], check_dtype=False, check_index=False, rtol=1e-9
            )
        except (AssertionError, KeyError):
            names.append(name)
    return names
