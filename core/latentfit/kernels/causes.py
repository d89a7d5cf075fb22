"""What each particle knows of its causes, and how well they explain a trial.

The table is `causes[cause, field, slot]`. A particle lives in a slot, and the slot is the last
axis so that one loop serves every particle with vector instructions. Cause 0 is the cause that a
particle would open next: its counts stay at zero.
"""

from typing import NamedTuple

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.resampling import Children, Indices, step

NEW = 0

TRIALS, OUTCOMES = 0, 1
COMMON = 2
"""The factors of L(q) U(y) that depend on neither q nor y."""
PRIOR = 3
"""The prior that the next trial has this cause, up to a factor that all particles share."""
SHOWN = 4
"""From here on, a field per cue feature: the number of trials that showed it."""


class BetaPriors(NamedTuple):
    a_cue: float
    b_cue: float
    a_outcome: float
    b_outcome: float


@kernel(inline="always")
def refresh_common(causes: Floats, cause: int, slot: int, beta: BetaPriors) -> None:
    trials = causes[cause, TRIALS, slot]
    cue_total = trials + beta.a_cue + beta.b_cue
    outcome_total = trials + beta.a_outcome + beta.b_outcome
    inverse = 1 / (cue_total * outcome_total)
    common, per_trial = inverse * cue_total, inverse * outcome_total
    for field in range(SHOWN, causes.shape[1]):
        common *= ((trials - causes[cause, field, slot]) + beta.b_cue) * per_trial
    causes[cause, COMMON, slot] = common


@kernel(inline="always")
def _odds(causes: Floats, cause: int, slot: int, feature: int, beta: BetaPriors) -> float:
    """COMMON takes every feature as absent; this ratio turns one's factor around."""
    shown = causes[cause, SHOWN + feature, slot]
    return float((shown + beta.a_cue) / ((causes[cause, TRIALS, slot] - shown) + beta.b_cue))


@kernel(inline="always")
def _add_child(
    causes: Floats,
    cause: int,
    slot: int,
    cued: float,
    outcome: float,
    beta: BetaPriors,
    table: Floats,
    sums: Floats,
) -> None:
    trials, outcomes = causes[cause, TRIALS, slot], causes[cause, OUTCOMES, slot]
    present = cued * (outcomes + beta.a_outcome)
    absent = cued * ((trials - outcomes) + beta.b_outcome)
    sums[0, slot] += present
    sums[1, slot] += absent
    table[cause, slot] = present if outcome == 1 else absent


@step
def weigh(
    causes: Floats,
    rows: int,
    weights: Floats,
    cue: Ints,
    outcome: float,
    beta: BetaPriors,
    table: Floats,
    sums: Floats,
) -> tuple[float, float]:
    """The evidence for the cue with an outcome and without one, summed over all children.

    `cue` lists the features that are on. `table[cause, slot]` receives each child's weight under
    the outcome that came.
    """
    slots = len(weights)
    for slot in range(slots):
        sums[0, slot] = 0.0
        sums[1, slot] = 0.0
    if len(cue) == 1:  # The usual trial, in one pass.
        only = cue[0]
        for cause in range(rows):
            for slot in range(slots):
                cued = weights[slot] * causes[cause, PRIOR, slot] * causes[cause, COMMON, slot]
                cued *= _odds(causes, cause, slot, only, beta)
                _add_child(causes, cause, slot, cued, outcome, beta, table, sums)
    else:
        for cause in range(rows):
            for slot in range(slots):
                prior = weights[slot] * causes[cause, PRIOR, slot]
                table[cause, slot] = prior * causes[cause, COMMON, slot]
            for at in range(len(cue)):
                feature = cue[at]
                for slot in range(slots):
                    table[cause, slot] *= _odds(causes, cause, slot, feature, beta)
            for slot in range(slots):
                _add_child(causes, cause, slot, table[cause, slot], outcome, beta, table, sums)
    with_outcome, without = 0.0, 0.0
    for slot in range(slots):
        with_outcome += sums[0, slot]
        without += sums[1, slot]
    return with_outcome, without


@step
def copy_causes(
    table: Floats, opened: Indices, parents: Indices, slots: Indices, count: int
) -> None:
    """Copy a `[cause, field, slot]` table from each parent to the slot of its child."""
    for child in range(count):
        parent, slot = parents[child], slots[child]
        # The slot's last owner may have had more causes, which the parent's zeros erase.
        for cause in range(1, max(opened[parent], opened[slot]) + 1):
            for field in range(table.shape[1]):
                table[cause, field, slot] = table[cause, field, parent]


@step
def learn(
    causes: Floats,
    opened: Indices,
    survivors: Children,
    slots: Indices,
    count: int,
    cue: Ints,
    outcome: float,
    beta: BetaPriors,
) -> int:
    """Count the trial under each survivor's cause. Returns the number of rows now in use."""
    most, only = 0, cue[0] if len(cue) == 1 else -1
    for child in range(count):
        cause, slot = survivors.cause[child], slots[child]
        opened[slot] += cause == NEW
        if cause == NEW:
            cause = opened[slot]
        survivors.cause[child] = cause
        most = max(most, opened[slot])
        causes[cause, TRIALS, slot] += 1
        causes[cause, OUTCOMES, slot] += outcome
        if only >= 0:
            causes[cause, SHOWN + only, slot] += 1
        else:
            for at in range(len(cue)):
                causes[cause, SHOWN + cue[at], slot] += 1
        refresh_common(causes, cause, slot, beta)
    return most + 1


@step
def advance_recency(
    causes: Floats, rows: int, survivors: Children, slots: Indices, count: int, retention: float
) -> None:
    """The prior of updating and forgetting: add 1 to the chosen cause, then let all fade."""
    for child in range(count):
        causes[survivors.cause[child], PRIOR, slots[child]] += 1
    if retention < 1:
        for cause in range(1, rows):
            for slot in range(causes.shape[2]):
                faded = causes[cause, PRIOR, slot] * retention
                # Subnormal numbers are slow, and rounding would keep the smallest alive for ever.
                causes[cause, PRIOR, slot] = faded if faded > 1e-300 else 0.0
