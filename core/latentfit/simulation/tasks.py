"""Random schedules of the two built-in tasks."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.data.trials import BREAK

CS_PLUS, CS_MINUS = "CS+", "CS-"
ACQUISITION, EXTINCTION, RETRIEVAL = "acquisition", "extinction", "retrieval"
REVERSAL, STABLE_HIGH, STABLE_LOW = "reversal", "stable_high", "stable_low"
HIGH, LOW = "high", "low"

LONGEST_RUN = 3


class Phase(NamedTuple):
    name: str
    reinforced: int = 0
    unreinforced: int = 0
    safe: int = 0
    breaks: int = 0
    closing_probe: bool = True


PHASES = (
    Phase(ACQUISITION, reinforced=8, unreinforced=8, safe=10),
    Phase("short_break", breaks=13),
    Phase(EXTINCTION, unreinforced=18, safe=12),
    Phase("long_break", breaks=34),
    # Relearning follows at once, so its opening probe closes retrieval too.
    Phase(RETRIEVAL, unreinforced=10, safe=6, closing_probe=False),
    Phase("relearning", reinforced=4, unreinforced=6, safe=6),
)
TRIALS_BETWEEN_PROBES = 3


class Experiment(NamedTuple):
    block_length: int
    block_jitter: int
    stable_share: float
    """Each stable cue's share of a block's trials."""
    switch_probability: float


EXPERIMENTS = {
    1: Experiment(30, 2, 0.30, 0.75),
    2: Experiment(30, 5, 0.25, 0.75),
    3: Experiment(35, 10, 0.20, 1.0),
}
CONTINGENCIES = (60, 75, 90)
FEWEST_STATES, MOST_STATES = 6, 10
RATE_TOLERANCE = 5
OPENING_TRIALS, OPENING_EVIDENCE = 5, 3


class Quota(NamedTuple):
    """One cue's part of a block."""

    state: str
    trials: int
    shocks: int


Block = dict[str, Quota]


def conditioning_schedule(rng: np.random.Generator) -> pd.DataFrame:
    """The 135 trials of the conditioning task, with a rated probe of both cues at 34 points."""
    rows: list[tuple[str, str, int, float, bool]] = []
    first_trial = 1
    for phase in PHASES:
        trials = _phase_trials(rng, phase)
        probed = _probe_positions(phase, len(trials))
        for position in range(len(trials) + 1):
            number = first_trial + position
            if position in probed:
                rows += [(phase.name, cue, number, np.nan, True) for cue in (CS_PLUS, CS_MINUS)]
            if position < len(trials):
                cue, outcome = trials[position]
                rows.append((phase.name, cue, number, outcome, False))
        first_trial += len(trials)
    return pd.DataFrame(rows, columns=["phase", "cue", "trial", "outcome", "rated"])


def reversal_schedule(
    rng: np.random.Generator, contingency: int = 75, experiment: int = 3
) -> pd.DataFrame:
    """One session of the reversal task. `contingency` is the high state's shock rate, in %."""
    if contingency not in CONTINGENCIES:
        raise SpecError(f"must be 60, 75 or 90, not {contingency}.", field="contingency")
    if experiment not in EXPERIMENTS:
        raise SpecError(f"must be 1, 2 or 3, not {experiment}.", field="experiment")
    blocks = _session_blocks(rng, {HIGH: contingency, LOW: 100 - contingency}, experiment)

    cues: list[str] = []
    rows: list[tuple[str, int, str, float, bool]] = []
    for previous, block in zip([blocks[0], *blocks], blocks, strict=False):
        outcomes = {
            cue: iter(_outcomes(rng, quota, reversed_now=quota.state != previous[cue].state))
            for cue, quota in block.items()
        }
        unordered = [cue for cue, quota in block.items() for _ in range(quota.trials)]
        for index in _order_without_long_runs(rng, unordered, after=cues[-LONGEST_RUN:]):
            cue = unordered[index]
            cues.append(cue)
            rows.append((cue, len(cues), block[cue].state, next(outcomes[cue]), True))
    return pd.DataFrame(rows, columns=["cue", "trial", "state", "outcome", "rated"])


def _phase_trials(rng: np.random.Generator, phase: Phase) -> list[tuple[str, float]]:
    if phase.breaks:
        return [(BREAK, 0.0)] * phase.breaks
    trials = (
        [(CS_PLUS, 1.0)] * phase.reinforced
        + [(CS_PLUS, 0.0)] * phase.unreinforced
        + [(CS_MINUS, 0.0)] * phase.safe
    )
    return [trials[index] for index in _order_without_long_runs(rng, [cue for cue, _ in trials])]


def _probe_positions(phase: Phase, length: int) -> set[int]:
    """How many of the phase's trials are complete at each of its probes."""
    if phase.breaks:
        return set()
    regular = set(range(0, length, TRIALS_BETWEEN_PROBES))
    return regular | {length} if phase.closing_probe else regular


def _order_without_long_runs(
    rng: np.random.Generator, cues: Sequence[str], after: Sequence[str] = ()
) -> list[int]:
    # Rejection keeps every allowed order equally likely, which repairing a shuffle would not.
    while True:
        order: list[int] = rng.permutation(len(cues)).tolist()
        runs = groupby([*after, *(cues[index] for index in order)])
        if all(len(list(run)) <= LONGEST_RUN for _, run in runs):
            return order


def _session_blocks(
    rng: np.random.Generator, percent: dict[str, int], experiment: int
) -> list[Block]:
    design = EXPERIMENTS[experiment]
    states = _block_states(rng, design)
    while True:
        blocks = [_block(rng, design, state, percent) for state in states]
        if _session_is_on_target(blocks, percent):
            return blocks


def _block_states(rng: np.random.Generator, design: Experiment) -> list[str]:
    """The reversal cue's state in each block. The session ends one block into its last state."""
    first = int(rng.integers(2))
    switches = int(rng.integers(FEWEST_STATES, MOST_STATES + 1)) - 1
    blocks_per_state = [*rng.geometric(design.switch_probability, switches), 1]
    return [
        (HIGH, LOW)[(first + index) % 2]
        for index, blocks in enumerate(blocks_per_state)
        for _ in range(blocks)
    ]


def _block(
    rng: np.random.Generator, design: Experiment, state: str, percent: dict[str, int]
) -> Block:
    length = design.block_length + int(rng.integers(-design.block_jitter, design.block_jitter + 1))
    stable = round(length * design.stable_share)
    return {
        REVERSAL: _quota(rng, state, length - 2 * stable, percent[state]),
        STABLE_HIGH: _quota(rng, HIGH, stable, percent[HIGH]),
        STABLE_LOW: _quota(rng, LOW, stable, percent[LOW]),
    }


def _quota(rng: np.random.Generator, state: str, trials: int, percent: int) -> Quota:
    """Draw a number of shocks within the tolerance or, if there is none, one of the closest."""
    miss = np.abs(100 * np.arange(trials + 1) - percent * trials)
    allowed = np.flatnonzero(miss <= max(RATE_TOLERANCE * trials, miss.min()))
    return Quota(state, trials, int(rng.choice(allowed)))


def _session_is_on_target(blocks: list[Block], percent: dict[str, int]) -> bool:
    for cue in blocks[0]:
        for state, target in percent.items():
            quotas = [block[cue] for block in blocks if block[cue].state == state]
            trials = sum(quota.trials for quota in quotas)
            shocks = sum(quota.shocks for quota in quotas)
            if abs(100 * shocks - target * trials) > RATE_TOLERANCE * trials:
                return False
    return True


def _outcomes(rng: np.random.Generator, quota: Quota, *, reversed_now: bool) -> list[float]:
    outcomes = [1.0] * quota.shocks + [0.0] * (quota.trials - quota.shocks)
    typical = float(quota.state == HIGH)
    while True:
        rng.shuffle(outcomes)
        if not reversed_now or outcomes[:OPENING_TRIALS].count(typical) >= OPENING_EVIDENCE:
            return outcomes
