"""The prior of the remembering model: contexts that persist and recur, and share their causes.

A trial's cause can come about by many moves, two per context. Their total needs only three counts
per cause, so the moves are listed only for heavy children and for survivors that left the usual
path: to stay in the context, at an old table.
"""

from typing import NamedTuple

from latentfit.data.arrays import Floats
from latentfit.kernels.causes import NEW, PRIOR
from latentfit.kernels.resampling import POOLED, Children, Indices, step

# Columns of `seats[slot, context]`. They are N_k, n_k, N_k / (n_k + nu), and then each n_kj.
DRAWS, VISITS, PULL, SEATED = range(4)

# Fields of `served[cause, field, slot]`.
TABLES = 0
"""m_j, and gamma for the new cause."""
HERE = 1
"""n_kj in the current context."""
ELSEWHERE = 2
"""The sum of N_k n_kj / (n_k + nu) over the other contexts."""

# Rows of `totals[field, slot]`.
ALL_DRAWS, ALL_TABLES, DRAWS_HERE, VISITS_HERE = 0, 1, 2, 3
VACANT_ELSEWHERE = 4
"""The sum of N_k nu / (n_k + nu) over the other contexts."""

# Rows of `factors[field, slot]`, after the three that multiply the fields of `served`.
STAY, DISH = 3, 4
"""eta / (n_k + nu) in the current context, and 1 / (M + gamma)."""

USUAL, STAY_AT_NEW_TABLE, FIRST_DRAW = 0, 1, 2
"""Moves. A draw of context k is FIRST_DRAW + 2 k at an old table, and one more at a new table."""


class ContextPrior(NamedTuple):
    nu: float
    alpha: float
    eta: float
    gamma: float
    stays_count: bool


class Contexts(NamedTuple):
    seats: Floats
    served: Floats
    totals: Floats
    current: Indices
    opened: Indices
    moves: Floats
    """Scratch space for one child's moves."""
    factors: Floats


@step
def refresh_prior(contexts: Contexts, prior: ContextPrior, causes: Floats, rows: int) -> None:
    served, totals, factors = contexts.served, contexts.totals, contexts.factors
    for slot in range(causes.shape[2]):
        draw = (1 - prior.eta) / (totals[ALL_DRAWS, slot] + prior.alpha)
        per_seat = 1 / (totals[VISITS_HERE, slot] + prior.nu)
        dish = 1 / (totals[ALL_TABLES, slot] + prior.gamma)
        here = (prior.eta + draw * totals[DRAWS_HERE, slot]) * per_seat
        new_table = here * prior.nu + draw * (totals[VACANT_ELSEWHERE, slot] + prior.alpha)
        factors[HERE, slot], factors[ELSEWHERE, slot] = here, draw
        factors[TABLES, slot] = new_table * dish
        factors[STAY, slot], factors[DISH, slot] = prior.eta * per_seat, dish
    for cause in range(rows):
        for slot in range(causes.shape[2]):
            causes[cause, PRIOR, slot] = (
                factors[HERE, slot] * served[cause, HERE, slot]
                + factors[ELSEWHERE, slot] * served[cause, ELSEWHERE, slot]
                + factors[TABLES, slot] * served[cause, TABLES, slot]
            )


@step
def _list_other_moves(contexts: Contexts, prior: ContextPrior, cause: int, slot: int) -> int:
    """Write the probability of each move to this cause but the usual. Returns the list's end."""
    seats, factors, moves = contexts.seats, contexts.factors, contexts.moves
    draw = factors[ELSEWHERE, slot]
    dish = contexts.served[cause, TABLES, slot] * factors[DISH, slot]
    moves[STAY_AT_NEW_TABLE] = factors[STAY, slot] * prior.nu * dish
    opened: int = contexts.opened[slot]
    for context in range(opened):
        per_seat = draw * seats[slot, context, PULL]
        moves[FIRST_DRAW + 2 * context] = per_seat * seats[slot, context, SEATED + cause]
        moves[FIRST_DRAW + 2 * context + 1] = per_seat * prior.nu * dish
    moves[FIRST_DRAW + 2 * opened] = 0.0
    moves[FIRST_DRAW + 2 * opened + 1] = draw * prior.alpha * dish
    return FIRST_DRAW + 2 * opened + 2


@step
def split(
    contexts: Contexts,
    prior: ContextPrior,
    causes: Floats,
    listed: Children,
    size: int,
    negligible: float,
    floor: float,
    parts: Children,
) -> int:
    """Divide listed children by move, until no bundle of moves reaches the floor.

    Returns the number of parts, or -1 if there is no room for them.
    """
    served, factors, moves = contexts.served, contexts.factors, contexts.moves
    count = 0
    for entry in range(size):
        if count + len(moves) > len(parts.weight):
            return -1
        weight, slot, cause = listed.weight[entry], listed.parent[entry], listed.cause[entry]
        parts.parent[count], parts.cause[count], parts.position[count] = slot, cause, 0.0
        if cause == POOLED:
            parts.weight[count] = weight
            count += 1
            continue
        scale = weight / causes[cause, PRIOR, slot]
        position = scale * factors[STAY, slot] * served[cause, HERE, slot]
        parts.weight[count] = position
        count += position >= negligible
        if weight - position < floor:
            parts.parent[count], parts.cause[count] = slot, cause
            parts.weight[count], parts.position[count] = weight - position, position
            count += weight - position >= negligible
            continue
        for move in range(STAY_AT_NEW_TABLE, _list_other_moves(contexts, prior, cause, slot)):
            part = scale * moves[move]
            parts.parent[count], parts.cause[count] = slot, cause
            parts.weight[count], parts.position[count] = part, position
            count += part >= negligible
            position += part
    return count


@step
def find_moves(
    contexts: Contexts,
    prior: ContextPrior,
    causes: Floats,
    table: Floats,
    survivors: Children,
    count: int,
    found: Indices,
) -> None:
    """Name the move at each survivor's position."""
    served, factors, moves = contexts.served, contexts.factors, contexts.moves
    for child in range(count):
        slot, cause = survivors.parent[child], survivors.cause[child]
        ahead = survivors.position[child] / table[cause, slot] * causes[cause, PRIOR, slot]
        ahead -= factors[STAY, slot] * served[cause, HERE, slot]
        chosen = USUAL
        if ahead >= 0:
            for move in range(STAY_AT_NEW_TABLE, _list_other_moves(contexts, prior, cause, slot)):
                # Should rounding carry the position past the end, the last possible move stands.
                chosen = move if (ahead >= 0) & (moves[move] > 0) else chosen
                ahead -= moves[move]
        found[child] = chosen


@step
def copy_contexts(contexts: Contexts, parents: Indices, slots: Indices, count: int) -> None:
    seats, totals = contexts.seats, contexts.totals
    for child in range(count):
        parent, slot = parents[child], slots[child]
        for context in range(max(contexts.opened[parent], contexts.opened[slot])):
            for column in range(seats.shape[2]):
                seats[slot, context, column] = seats[parent, context, column]
        for field in range(len(totals)):
            totals[field, slot] = totals[field, parent]
        contexts.opened[slot] = contexts.opened[parent]
        contexts.current[slot] = contexts.current[parent]


@step
def take_moves(
    contexts: Contexts,
    prior: ContextPrior,
    rows: int,
    survivors: Children,
    slots: Indices,
    count: int,
    taken: Indices,
) -> int:
    """Count each survivor's move. Returns the most contexts that any of them has."""
    seats, served, totals = contexts.seats, contexts.served, contexts.totals
    most = 0
    for child in range(count):
        slot, cause, move = slots[child], survivors.cause[child], taken[child]
        left = contexts.current[slot]
        context = left if move < FIRST_DRAW else (move - FIRST_DRAW) >> 1
        if context != left:
            gained, lost = seats[slot, left, PULL], seats[slot, context, PULL]
            # Rounding must not leave a sum below zero.
            vacant = max(totals[VACANT_ELSEWHERE, slot] - lost * prior.nu, 0.0)
            totals[VACANT_ELSEWHERE, slot] = vacant + gained * prior.nu
            for other in range(NEW + 1, rows):
                seated = seats[slot, context, SEATED + other]
                elsewhere = max(served[other, ELSEWHERE, slot] - lost * seated, 0.0)
                served[other, ELSEWHERE, slot] = elsewhere + gained * served[other, HERE, slot]
                served[other, HERE, slot] = seated
            contexts.current[slot] = context
        drawn, new_table = (move >= FIRST_DRAW) | prior.stays_count, move & 1
        draws, visits = seats[slot, context, DRAWS] + drawn, seats[slot, context, VISITS] + 1
        seats[slot, context, DRAWS], seats[slot, context, VISITS] = draws, visits
        seats[slot, context, PULL] = draws / (visits + prior.nu)
        seats[slot, context, SEATED + cause] += 1
        served[cause, HERE, slot] += 1
        served[cause, TABLES, slot] += new_table
        totals[ALL_DRAWS, slot] += drawn
        totals[ALL_TABLES, slot] += new_table
        totals[DRAWS_HERE, slot], totals[VISITS_HERE, slot] = draws, visits
        contexts.opened[slot] = max(contexts.opened[slot], context + 1)
        most = max(most, contexts.opened[slot])
    return most
