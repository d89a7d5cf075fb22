"""A straightforward numba particle filter, which lists every child: the benchmark's yardstick.

It has what anyone would give it: counts in place of histories, arrays allocated once, children that
are only described until they survive, and a threshold found without sorting.
"""

import numpy as np

from latentfit.kernels.compile import kernel

ROOM = 40
"""For causes, and for contexts."""
STAY = -1


def listing_filter(model, parameters, series, particles, seed):
    values = model.accept(parameters)
    return _run(
        series.cues,
        series.outcomes,
        series.n_cues + 1,
        tuple(values[name] for name in ("a_cue", "b_cue", "a_outcome", "b_outcome")),
        values["nu"],
        values.get("retention", 1.0),
        tuple(values.get(name, 1.0) for name in ("alpha", "eta", "gamma")),
        "alpha" in values,
        particles,
        np.random.default_rng(seed).random(len(series)),
    )


@kernel
def _run(cues, outcomes, features, beta, nu, retention, franchise, remembers, places, uniforms):
    a_cue, b_cue, a_outcome, b_outcome = beta
    alpha, eta, gamma = franchise
    # Two generations of particles. Per cause: trials, outcomes, weight or tables, then the cues.
    causes = np.zeros((2, places, ROOM, 3 + features))
    # Per context: draws, trials, then the trials of each cause.
    seats = np.zeros((2, places, ROOM if remembers else 0, 2 + ROOM), np.int32)
    n_causes, n_contexts = np.zeros((2, places), np.int64), np.zeros((2, places), np.int64)
    current, weights = np.zeros((2, places), np.int64), np.ones((2, places))
    room = places * ROOM * (2 * ROOM if remembers else 1)
    child_weight, child = np.empty(room), np.empty((room, 4), np.int32)
    fit, expectancy = np.empty(ROOM), np.empty(len(cues))
    now, alive = 0, 1

    for row in range(len(cues)):
        cue, outcome = cues[row], outcomes[row]
        probe = np.isnan(outcome)
        above, below, size = 0.0, 0.0, 0
        for i in range(alive):
            old, contexts = n_causes[now, i], n_contexts[now, i]
            if old + 1 >= ROOM or contexts + 1 >= ROOM:
                raise ValueError("The listing filter has run out of room.")
            total, draws = 0.0, 0
            for j in range(old):
                total += causes[now, i, j, 2]
            for k in range(contexts):
                draws += seats[now, i, k, 0]
            for j in range(old + 1):
                n = causes[now, i, j, 0] if j < old else 0.0
                u = causes[now, i, j, 1] if j < old else 0.0
                cued, scale = weights[now, i], 1.0
                for f in range(features):
                    c = causes[now, i, j, 3 + f] if j < old else 0.0
                    cued *= c + a_cue if f == cue else (n - c) + b_cue
                    scale *= n + a_cue + b_cue
                cued /= scale * (n + a_outcome + b_outcome)
                present, absent = cued * (u + a_outcome), cued * ((n - u) + b_outcome)
                fit[j] = present if outcome == 1 else absent
                if not remembers:
                    prior = (causes[now, i, j, 2] if j < old else nu) / (total + nu)
                    child_weight[size], child[size, 0], child[size, 1] = prior * fit[j], i, j
                    size += 1
                else:
                    prior = 0.0
                    dish = (causes[now, i, j, 2] if j < old else gamma) / (total + gamma)
                    for move in range(STAY if contexts else 0, contexts + 1):
                        k = current[now, i] if move == STAY else move
                        if move == STAY:
                            chance = eta
                        elif contexts == 0:
                            chance = 1.0
                        else:
                            pull = seats[now, i, k, 0] if k < contexts else alpha
                            chance = (1 - eta) * pull / (draws + alpha)
                        chance /= (seats[now, i, k, 1] if k < contexts else 0) + nu
                        seated = seats[now, i, k, 2 + j] if k < contexts and j < old else 0
                        prior += chance * (seated + nu * dish)
                        if probe:
                            continue
                        for new_table in range(0 if seated else 1, 2):
                            share = nu * dish if new_table else seated
                            child_weight[size] = chance * share * fit[j]
                            child[size, 0], child[size, 1] = i, j
                            child[size, 2], child[size, 3] = move, new_table
                            size += 1
                above += prior * present
                below += prior * (present + absent)
        expectancy[row] = above / below
        if probe:
            continue

        size = _resample(child_weight, child, size, places, uniforms[row])
        then = 1 - now
        for s in range(size):
            i, j = child[s, 0], child[s, 1]
            old, contexts = n_causes[now, i], n_contexts[now, i]
            for cause in range(old + 1):
                for field in range(3 + features):
                    causes[then, s, cause, field] = (
                        causes[now, i, cause, field] if cause < old else 0.0
                    )
            weights[then, s], n_causes[then, s] = child_weight[s], max(old, j + 1)
            causes[then, s, j, 0] += 1
            causes[then, s, j, 1] += outcome
            causes[then, s, j, 3 + cue] += 1
            if not remembers:
                causes[then, s, j, 2] += 1
                for cause in range(n_causes[then, s]):
                    causes[then, s, cause, 2] *= retention
                continue
            for k in range(contexts + 1):
                for field in range(3 + old):
                    known = k < contexts and field < 2 + old
                    seats[then, s, k, field] = seats[now, i, k, field] if known else 0
            move = child[s, 2]
            k = current[now, i] if move == STAY else move
            current[then, s], n_contexts[then, s] = k, max(contexts, k + 1)
            seats[then, s, k, 0] += move != STAY
            seats[then, s, k, 1] += 1
            seats[then, s, k, 2 + j] += 1
            causes[then, s, j, 2] += child[s, 3]
        now, alive = then, size
    return expectancy


@kernel
def _resample(weight, child, size, places, uniform):
    """Move the survivors to the front of the list, and return their number."""
    scale = 1 / weight[:size].sum()
    left = 0
    for c in range(size):
        if weight[c] * scale >= 1e-10:
            weight[left] = weight[c] * scale
            for field in range(4):
                child[left, field] = child[c, field]
            left += 1
    if left <= places:
        return left
    threshold, kept_before = 1 / places, -1
    while True:
        kept, light = 0, 0.0
        for c in range(left):
            if weight[c] >= threshold:
                kept += 1
            else:
                light += weight[c]
        if kept <= kept_before:
            break
        threshold, kept_before = light / (places - kept), kept
    count, ahead = 0, uniform * threshold
    for c in range(left):
        if weight[c] < threshold:
            ahead -= weight[c]
            if ahead >= 0:
                continue
            ahead += threshold
        if count < places:
            weight[count] = max(weight[c], threshold)
            for field in range(4):
                child[count, field] = child[c, field]
            count += 1
    return count
