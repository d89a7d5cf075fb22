"""The particle filter of the latent-cause models: its storage, and its loop over the trials."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentfit.data.arrays import Floats, Ints
from latentfit.data.errors import LatentfitError, LimitError, SpecError
from latentfit.kernels.causes import (
    COMMON,
    NEW,
    PRIOR,
    SHOWN,
    BetaPriors,
    advance_recency,
    copy_causes,
    learn,
    weigh,
)
from latentfit.kernels.contexts import (
    ALL_DRAWS,
    FIRST_DRAW,
    SEATED,
    TABLES,
    ContextPrior,
    Contexts,
    copy_contexts,
    find_moves,
    refresh_prior,
    split,
    take_moves,
)
from latentfit.kernels.resampling import (
    NEGLIGIBLE,
    Children,
    Indices,
    PooledCauses,
    assign_slots,
    find_threshold,
    pool,
    select,
    shortlist,
    step,
    unpool,
)

MEMORY_LIMIT = 2**30
"""Bytes for one run's particles and their lineage."""

FIRST_ROOM = (16, 16, 16)
"""Per particle, for causes, contexts and the parts of split children. Each grows on demand."""

# Why the loop returned. The first three index the room.
MORE_CAUSES, MORE_CONTEXTS, MORE_PARTS, DONE, UNDERFLOW = range(5)
# Above this, a child that is not negligible has lost no digits to underflow.
SMALLEST_EVIDENCE = 1e-250


class RecencyPrior(NamedTuple):
    nu: float
    retention: float


class Progress(NamedTuple):
    """Where the loop stands, so that it can go on in larger storage."""

    row: int
    trial: int
    alive: int
    cause_rows: int
    most_contexts: int
    floor: float


class Particles(NamedTuple):
    weights: Floats
    slots: Indices
    """The slots of the living particles, relatives next to one another."""
    causes: Floats
    opened: Indices
    """How many causes each slot has."""


class Scratch(NamedTuple):
    table: Floats
    pools: PooledCauses
    sums: Floats
    listed: Children
    parts: Children
    survivors: Children
    moves: Indices
    copies: Indices


class FilterRun(NamedTuple):
    expectancy: Floats
    weights: Floats
    """Of each slot, after the last trial."""
    lineage: NDArray[np.int32]
    """If traced, `[trial, field, slot]`: the parent's slot, the cause and the context, from 0."""


def run_filter(
    prior: RecencyPrior | ContextPrior,
    beta: BetaPriors,
    shown: tuple[Ints, Ints, int],
    outcomes: Floats,
    particles: int,
    seed: int,
    *,
    trace: bool = False,
) -> FilterRun:
    """`shown` has all rows' features, where each row's start among them, and how many exist."""
    if particles < 1:
        raise SpecError(f"must be at least 1, not {particles}.", field="particles")
    outcomes = np.array(outcomes, dtype=np.float64)
    features, starts, width = shown
    trials = int(np.count_nonzero(~np.isnan(outcomes)))
    uniforms = np.random.default_rng(seed).random(trials)
    expectancy = np.empty(len(outcomes))

    storage = _Storage(prior, beta, width, particles, trials if trace else 0)
    progress = Progress(0, 0, alive=1, cause_rows=1, most_contexts=0, floor=NEGLIGIBLE)
    while True:
        status, progress = _advance(
            features,
            starts,
            outcomes,
            uniforms,
            beta,
            storage.retention,
            storage.context_prior,
            storage.particles,
            storage.contexts,
            storage.scratch,
            progress,
            expectancy,
            storage.lineage,
        )
        if status == DONE:
            return FilterRun(expectancy, storage.particles.weights, storage.lineage)
        if status == UNDERFLOW:
            raise LatentfitError(
                f"Under these Beta priors, with {width - 1} cues, row {progress.row + 1} is "
                "too improbable to compute. Use less extreme priors or fewer cues."
            )
        storage.grow(status)


class _Storage:
    """One run's arrays. Without contexts, theirs have no slots."""

    def __init__(
        self,
        prior: RecencyPrior | ContextPrior,
        beta: BetaPriors,
        features: int,
        slots: int,
        traced_trials: int,
    ) -> None:
        if isinstance(prior, ContextPrior):
            self.retention, self.context_prior, context_slots = 1.0, prior, slots
        else:
            unused = ContextPrior(1.0, 1.0, 0.0, 1.0, stays_count=False)
            self.retention, self.context_prior, context_slots = prior.retention, unused, 0
        self._slots, self._context_slots = slots, context_slots
        self._fields, self._traced_trials = SHOWN + features, traced_trials
        self._room = list(FIRST_ROOM)
        self._check_size()

        self.lineage = np.zeros((traced_trials, 3, slots), dtype=np.int32)
        self.particles = Particles(
            np.zeros(slots), _indices(slots), np.zeros((1, self._fields, slots)), _indices(slots)
        )
        self.particles.weights[0] = 1
        self.particles.causes[NEW, PRIOR] = prior.nu
        absent = beta.b_cue / (beta.a_cue + beta.b_cue)
        self.particles.causes[NEW, COMMON] = absent**features / (beta.a_outcome + beta.b_outcome)
        self.contexts = Contexts(
            seats=np.zeros((context_slots, 0, 0)),
            served=np.zeros((1, 3, context_slots)),
            totals=np.zeros((5, context_slots)),
            current=_indices(context_slots),
            opened=_indices(context_slots),
            moves=np.zeros(0),
            factors=np.zeros((5, context_slots)),
        )
        self.contexts.served[NEW, TABLES] = self.context_prior.gamma
        # A slot that was never used must not divide by zero where alpha is 0.
        self.contexts.totals[ALL_DRAWS, 1:] = 1
        self._allocate()

    def grow(self, what: int) -> None:
        self._room[what] += self._room[what] // 2
        self._check_size()
        self._allocate()

    def _check_size(self) -> None:
        rows, contexts, parts = self._room
        per_slot = 8 * rows * (self._fields + 6) + 12 * self._traced_trials
        per_context_slot = 8 * (3 * rows + contexts * (SEATED + rows) + 4 * parts)
        if self._slots * per_slot + self._context_slots * per_context_slot > MEMORY_LIMIT:
            raise LimitError(
                f"{self._slots:,} particles with room for {rows - 1:,} causes each need more than "
                f"{MEMORY_LIMIT / 2**20:,.0f} MB. Use fewer particles, a shorter series, or "
                "parameters that open fewer causes and contexts."
            )

    def _allocate(self) -> None:
        rows, contexts, parts = self._room
        slots, context_slots = self._slots, self._context_slots
        causes = _padded(self.particles.causes, (rows, self._fields, slots))
        self.particles = self.particles._replace(causes=causes)
        self.contexts = self.contexts._replace(
            seats=_padded(self.contexts.seats, (context_slots, contexts, SEATED + rows)),
            served=_padded(self.contexts.served, (rows, 3, context_slots)),
            moves=np.zeros(FIRST_DRAW + 2 * contexts),
        )
        self.scratch = Scratch(
            table=np.empty((rows, slots)),
            pools=PooledCauses(
                np.empty(slots), _indices(slots), np.empty((rows, slots)), _indices(rows, slots)
            ),
            sums=np.empty((2, slots)),
            listed=_children((rows + 1) * slots),
            parts=_children(parts * context_slots),
            survivors=_children(slots),
            moves=_indices(slots),
            copies=_indices(2, slots),
        )


def _indices(*shape: int) -> Indices:
    return np.zeros(shape, dtype=np.uint32)


def _children(room: int) -> Children:
    return Children(np.zeros(room), _indices(room), _indices(room), np.zeros(room))


def _padded(old: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if old.shape == shape:
        return old
    new = np.zeros(shape, dtype=old.dtype)
    new[tuple(map(slice, old.shape))] = old
    return new


@step
def _advance(
    features: Ints,
    starts: Ints,
    outcomes: Floats,
    uniforms: Floats,
    beta: BetaPriors,
    retention: float,
    prior: ContextPrior,
    particles: Particles,
    contexts: Contexts,
    scratch: Scratch,
    progress: Progress,
    expectancy: Floats,
    lineage: NDArray[np.int32],
) -> tuple[int, Progress]:
    """Filter the remaining rows. A row that lacks room changes nothing before it returns."""
    first_row, trial, alive, rows, most_contexts, floor = progress
    weights, slots, causes, opened = particles
    table, pools, sums, listed, parts, survivors, moves, copies = scratch
    has_contexts = len(contexts.current) > 0
    for row in range(first_row, len(outcomes)):
        progress = Progress(row, trial, alive, rows, most_contexts, floor)
        if rows >= len(causes):
            return MORE_CAUSES, progress
        if most_contexts >= contexts.seats.shape[1]:
            return MORE_CONTEXTS, progress

        cue, outcome = features[starts[row] : starts[row + 1]], outcomes[row]
        present, absent = weigh(causes, rows, weights, cue, outcome, beta, table, sums)
        total = present if outcome == 1 else absent
        if not total > SMALLEST_EVIDENCE:
            return UNDERFLOW, progress
        expectancy[row] = present / (present + absent)
        if math.isnan(outcome):
            continue

        # A bundle stands in for its children only if it is below the threshold, which is not known
        # yet. So bundle what is below a guess, the floor, and try again if the guess was too high.
        negligible = NEGLIGIBLE * total
        while True:
            children = listed
            pool(table, rows, negligible, floor * total, pools)
            size = shortlist(table, pools, slots, alive, listed)
            if has_contexts and trial > 0:
                children = parts
                size = split(
                    contexts, prior, causes, listed, size, negligible, floor * total, parts
                )
                if size < 0:
                    return MORE_PARTS, progress
            threshold = find_threshold(children, size, total, len(weights))
            settled = threshold >= floor * total or floor == NEGLIGIBLE
            floor = max(threshold / total / 2, NEGLIGIBLE)
            if settled:
                break
        alive = select(children, size, threshold, uniforms[trial], survivors)
        unpool(survivors, alive, pools, rows)
        if has_contexts and trial > 0:
            find_moves(contexts, prior, causes, table, survivors, alive, moves)
        else:
            moves[0] = FIRST_DRAW + 1  # The first trial opens a context, and a table in it.

        moving = assign_slots(survivors, alive, total, weights, slots, copies)
        copy_causes(causes, opened, copies[0], copies[1], moving)
        if has_contexts:
            copy_causes(contexts.served, opened, copies[0], copies[1], moving)
            copy_contexts(contexts, copies[0], copies[1], moving)
        for move in range(moving):
            opened[copies[1, move]] = opened[copies[0, move]]

        rows = learn(causes, opened, survivors, slots, alive, cue, outcome, beta)
        if has_contexts:
            most_contexts = take_moves(contexts, prior, rows, survivors, slots, alive, moves)
            refresh_prior(contexts, prior, causes, rows)
        else:
            advance_recency(causes, rows, survivors, slots, alive, retention)

        if len(lineage):
            for child in range(alive):
                slot = slots[child]
                lineage[trial, 0, slot] = survivors.parent[child]
                lineage[trial, 1, slot] = survivors.cause[child] - 1
                lineage[trial, 2, slot] = contexts.current[slot] if has_contexts else 0
        trial += 1
    return DONE, progress
