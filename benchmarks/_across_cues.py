"""The yardstick for the learners over all cues: one candidate at a time, in numba."""

import math
from itertools import combinations

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.series import Series
from latentfit.kernels.compile import kernel

TRIALS, STIMULI, ELEMENTS = 343, 22, 9


def compound_series(rng: np.random.Generator) -> Series:
    """As large as a published task with compounds of up to three elements."""
    larger = [own for size in (2, 3) for own in combinations(range(ELEMENTS), size)]
    chosen = [larger[at] for at in rng.choice(len(larger), STIMULI - ELEMENTS, replace=False)]
    cues = rng.integers(STIMULI, size=TRIALS)
    ratings = np.clip(cues % 2 + rng.normal(0, 0.25, TRIALS), 0, 1).round(2)
    elements = (*zip(range(ELEMENTS)), *chosen)
    return Series(cues % 2 * 1.0, ratings, cues, STIMULI, elements=elements)


@kernel
def elemental(
    candidates: Floats, outcomes: Floats, _: Ints, entries: Ints, starts: Ints, kinds: Ints
) -> Floats:
    found = np.empty((len(candidates), len(outcomes)))
    for k, (rate_shock, rate_noshock, initial, unique, context) in enumerate(candidates):
        weights, salience = np.zeros(len(kinds)), np.array([1.0, unique, context])
        for row, outcome in enumerate(outcomes):
            value = initial
            for at in range(starts[row], starts[row + 1]):
                value += weights[entries[at]]
            found[k, row] = min(max(value, 0.0), 1.0)
            if not math.isnan(outcome):
                step = (rate_shock if outcome > value else rate_noshock) * (outcome - value)
                for at in range(starts[row], starts[row + 1]):
                    weights[entries[at]] += step * salience[kinds[entries[at]]]
    return found


@kernel
def generalising(
    candidates: Floats, outcomes: Floats, shown: Ints, pairs: Ints, relations: Floats
) -> Floats:
    found, similarity = np.empty((len(candidates), len(outcomes))), np.empty((2, len(relations)))
    for k, own in enumerate(candidates):
        for kind in range(2):
            for each, (form, number, apart) in enumerate(relations):
                if form == 1:
                    number = math.exp(-number / own[5 + kind])
                elif form == 2:
                    number = own[3] + (1 - own[3]) * math.exp(number * own[4])
                similarity[kind, each] = number * (own[7 + kind] if apart else 1.0)
        values = np.full(len(pairs), own[2])
        for row, outcome in enumerate(outcomes):
            stimulus = shown[row]
            value = values[stimulus]
            found[k, row] = min(max(value, 0.0), 1.0)
            if not math.isnan(outcome):
                kind = 0 if outcome > value else 1
                step = own[kind] * (outcome - value)
                for other in range(len(values)):
                    values[other] += step * similarity[kind, pairs[stimulus, other]]
    return found


@kernel
def compound_kalman(
    candidates: Floats,
    outcomes: Floats,
    _: Ints,
    entries: Ints,
    starts: Ints,
    elements: int,
    size: int,
) -> Floats:
    found, ch = np.empty((len(candidates), len(outcomes))), np.empty(size)
    for k, (initial, variance0, diffusion, salience) in enumerate(candidates):
        w, c, h = np.zeros(size), variance0 * np.eye(size), np.ones(size)
        h[elements:] = salience
        for row, outcome in enumerate(outcomes):
            value, total = initial, 1.0
            for at in range(starts[row], starts[row + 1]):
                value += h[entries[at]] * w[entries[at]]
            found[k, row] = min(max(value, 0.0), 1.0)
            if math.isnan(outcome):
                continue
            for i in range(size):
                c[i, i] += diffusion
                ch[i] = 0.0
                for at in range(starts[row], starts[row + 1]):
                    ch[i] += c[i, entries[at]] * h[entries[at]]
            for at in range(starts[row], starts[row + 1]):
                total += h[entries[at]] * ch[entries[at]]
            for i in range(size):
                gain = ch[i] / total
                w[i] += gain * (outcome - value)
                for j in range(size):
                    c[i, j] -= gain * ch[j]
    return found


SCALAR_FORMS = {
    "elemental": elemental,
    "generalising": generalising,
    "compound-kalman": compound_kalman,
}
