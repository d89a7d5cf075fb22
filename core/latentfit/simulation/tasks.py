"""Random schedules of the built-in tasks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.data.trials import BREAK

CS_PLUS, CS_MINUS = "CS+", "CS-"
ACQUISITION, EXTINCTION, RETRIEVAL = "acquisition", "extinction", "retrieval"
REVERSAL, STABLE_HIGH, STABLE_LOW = "reversal", "stable_high", "stable_low"
HIGH, LOW = "high", "low"

LONGEST_RUN = 3
FEWEST_TRIALS, MOST_TRIALS = 20, 5000

BLOCKS_PER_PHASE = 4
"""Trials are shuffled within blocks, so that each kind is spread over its phase."""


class Phase(NamedTuple):
    name: str
    reinforced: int = 0
    unreinforced: int = 0
    safe: int = 0
    breaks: int = 0
    closing_probe: bool = True

    @property
    def trials(self) -> int:
        return self.reinforced + self.unreinforced + self.safe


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
FEWEST_STATES, MOST_STATES = 6, 10
RATE_TOLERANCE = 5
MOST_TRIES = 200
OPENING_TRIALS, OPENING_EVIDENCE = 5, 3


class Quota(NamedTuple):
    """One cue's part of a block."""

    state: str
    trials: int
    shocks: int


Block = dict[str, Quota]


def check_contingency(task: str, contingency: int | None) -> None:
    low, high = (55 if task == "reversal" else 10), 100
    if contingency is not None and not low <= contingency <= high:
        message = f"in the {task} task it is a percentage from {low} to {high}, not {contingency}."
        raise SpecError(message, field="contingency")


def conditioning_schedule(
    rng: np.random.Generator, contingency: int = 50, trials: int | None = None
) -> pd.DataFrame:
    """By default 88 trials and 47 breaks, with a rated probe of both cues at 34 points.

    `contingency` is the shock rate of the CS+ in acquisition, in %.
    """
    check_contingency("conditioning", contingency)
    rows: list[tuple[str, str, int, float, bool]] = []
    first_trial = 1
    for usual, phase in zip(PHASES, _phases(contingency, trials), strict=True):
        shown = _phase_trials(rng, phase, usual.trials)
        probed = _probe_positions(phase, len(shown))
        for position in range(len(shown) + 1):
            number = first_trial + position
            if position in probed:
                rows += [(phase.name, cue, number, np.nan, True) for cue in (CS_PLUS, CS_MINUS)]
            if position < len(shown):
                cue, outcome = shown[position]
                rows.append((phase.name, cue, number, outcome, False))
        first_trial += len(shown)
    return pd.DataFrame(rows, columns=["phase", "cue", "trial", "outcome", "rated"])


def reversal_schedule(
    rng: np.random.Generator, contingency: int = 75, experiment: int = 3, trials: int | None = None
) -> pd.DataFrame:
    """One session of the reversal task. `contingency` is the high state's shock rate, in %.

    With `trials` it is cut short, or goes on with further blocks.
    """
    check_contingency("reversal", contingency)
    if experiment not in EXPERIMENTS:
        raise SpecError(f"must be 1, 2 or 3, not {experiment}.", field="experiment")
    percent = {HIGH: contingency, LOW: 100 - contingency}
    blocks = _session_blocks(rng, percent, experiment)
    while sum(quota.trials for block in blocks for quota in block.values()) < (trials or 0):
        blocks += _session_blocks(rng, percent, experiment, after=blocks[-1][REVERSAL].state)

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
    return pd.DataFrame(rows[:trials], columns=["cue", "trial", "state", "outcome", "rated"])


def _phases(contingency: int, trials: int | None) -> Iterator[Phase]:
    """Each keeps its share of the trials, and of each cue. The breaks keep their lengths."""
    usual = np.cumsum([0, *(phase.trials for phase in PHASES)])
    lengths = np.diff(np.round(usual * (trials or usual[-1]) / usual[-1])).astype(int).tolist()
    for phase, length in zip(PHASES, lengths, strict=True):
        if phase.breaks:
            yield phase
            continue
        safe = round(length * phase.safe / phase.trials)
        rate = phase.reinforced / (phase.reinforced + phase.unreinforced)
        rate = contingency / 100 if phase.name == ACQUISITION else rate
        shocks = max(round(rate * (length - safe)), rate > 0)
        yield phase._replace(reinforced=shocks, unreinforced=length - safe - shocks, safe=safe)


def _phase_trials(rng: np.random.Generator, phase: Phase, longest: int) -> list[tuple[str, float]]:
    """In like parts of at most `longest`: in a longer one, hardly any order has no long run."""
    if phase.breaks:
        return [(BREAK, 0.0)] * phase.breaks
    trials = (
        [(CS_PLUS, 1.0)] * phase.reinforced
        + [(CS_PLUS, 0.0)] * phase.unreinforced
        + [(CS_MINUS, 0.0)] * phase.safe
    )
    parts = math.ceil(len(trials) / longest)
    ordered: list[tuple[str, float]] = []
    for part in (trials[first::parts] for first in range(parts)):
        last = [cue for cue, _ in ordered[-LONGEST_RUN:]]
        ordered += [part[at] for at in _order_without_long_runs(rng, [c for c, _ in part], last)]
    return ordered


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
    rng: np.random.Generator, percent: dict[str, int], experiment: int, after: str | None = None
) -> list[Block]:
    """Each cue within the tolerance overall or, where the blocks do not allow it, the closest."""
    design = EXPERIMENTS[experiment]
    states = _block_states(rng, design, after)
    tried = []
    for _ in range(MOST_TRIES):
        tried.append([_block(rng, design, state, percent) for state in states])
        if _worst_miss(tried[-1], percent) <= RATE_TOLERANCE:
            return tried[-1]
    return min(tried, key=lambda blocks: _worst_miss(blocks, percent))


def _block_states(rng: np.random.Generator, design: Experiment, after: str | None) -> list[str]:
    """The reversal cue's state in each block. The session ends one block into its last state."""
    first = int(rng.integers(2)) if after is None else int(after == HIGH)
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


def _worst_miss(blocks: list[Block], percent: dict[str, int]) -> float:
    """In points, over the cues and their states."""
    misses = []
    for cue in blocks[0]:
        for state, target in percent.items():
            quotas = [block[cue] for block in blocks if block[cue].state == state]
            if trials := sum(quota.trials for quota in quotas):
                shocks = sum(quota.shocks for quota in quotas)
                misses.append(abs(100 * shocks - target * trials) / trials)
    return max(misses)


def _outcomes(rng: np.random.Generator, quota: Quota, *, reversed_now: bool) -> list[float]:
    outcomes = [1.0] * quota.shocks + [0.0] * (quota.trials - quota.shocks)
    typical = float(quota.state == HIGH)
    while True:
        rng.shuffle(outcomes)
        if not reversed_now or outcomes[:OPENING_TRIALS].count(typical) >= OPENING_EVIDENCE:
            return outcomes


class TrialType(NamedTuple):
    phase: str
    cue: str
    times: int
    reinforced: float | None = 0.0
    """As a share of the task's contingency. None makes probes."""
    context: str = ""
    position: float = 0.0


class StimulusTask(NamedTuple):
    kinds: tuple[TrialType, ...]
    reading: Mapping[str, Any]

    def schedule(
        self, rng: np.random.Generator, contingency: int = 75, trials: int | None = None
    ) -> pd.DataFrame:
        """Every row is rated. With `trials`, each kind keeps its share, and probes their number."""
        usual = np.cumsum([0, *(k.times * (k.reinforced is not None) for k in self.kinds)])
        counts = np.diff(np.round(usual * (trials or usual[-1]) / usual[-1])).astype(int).tolist()
        phases = list(dict.fromkeys(kind.phase for kind in self.kinds))
        rows = []
        for kind, count in zip(self.kinds, counts, strict=True):
            if kind.reinforced is None:
                outcomes = np.full(kind.times, np.nan)
            else:
                shocks = np.ceil(count * kind.reinforced * contingency / 100)
                outcomes = rng.permutation(np.arange(count) < shocks).astype(float)
            for number, outcome in enumerate(outcomes):
                block = BLOCKS_PER_PHASE * number // len(outcomes)
                rows.append(((phases.index(kind.phase), block, rng.random()), kind, outcome))
        table = pd.DataFrame([{**k._asdict(), "outcome": o} for _, k, o in sorted(rows)])
        table = table.assign(trial=table.index + 1, rated=True)
        return table[
            ["phase", "cue", "trial", *self.reading.get("columns", ()), "outcome", "rated"]
        ]


RENEWAL = StimulusTask(
    (
        TrialType(ACQUISITION, CS_PLUS, 12, 1, "A"),
        TrialType(ACQUISITION, CS_MINUS, 12, 0, "A"),
        TrialType(EXTINCTION, CS_PLUS, 12, 0, "B"),
        TrialType(EXTINCTION, CS_MINUS, 12, 0, "B"),
        *(TrialType("test", cue, 8, 0, context) for cue in (CS_PLUS, CS_MINUS) for context in "AB"),
    ),
    {"columns": {"context": "context"}},
)
"""ABA renewal, tested in both contexts."""

GENERALISATION = StimulusTask(
    (
        TrialType(ACQUISITION, CS_PLUS, 12, 1, position=5),
        TrialType(ACQUISITION, CS_MINUS, 12),
        TrialType("generalisation", CS_PLUS, 16, 2 / 3, position=5),
        *(TrialType("generalisation", f"GS{step}", 8, position=step) for step in range(1, 5)),
        TrialType("generalisation", CS_MINUS, 8),
    ),
    {"columns": {"position": "position"}},
)
"""Four steps between the two cues. The CS+ is still reinforced in the test, but less often."""

BLOCKING = StimulusTask(
    (
        *(TrialType("first", cue, 8, 1) for cue in ("A", "E&F")),
        *(TrialType("first", cue, 8) for cue in ("Y", "Z")),
        *(TrialType("second", cue, 8, 1) for cue in ("A&B", "C&D", "E")),
        *(TrialType("second", cue, 8) for cue in ("Y&Z", "Z")),
        *(TrialType("test", cue, 2, None) for cue in "ABDEFY"),
    ),
    {"compound": "&"},
)
"""B is blocked, F is blocked backwards, and D is the control of both."""

STIMULUS_TASKS = {"renewal": RENEWAL, "generalisation": GENERALISATION, "blocking": BLOCKING}
