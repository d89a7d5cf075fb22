"""The learners over all cues, for a batch of candidates. Results are `[block, row, lane]`.

`columns` is `Model.columns`, and the arguments after `outcomes` are each model's `layout`.
"""

import math

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.constants import LARGEST_VALUE
from latentfit.kernels.exponential import exp
from latentfit.kernels.lanes import WIDTH, Lanes, anywhere, inlined, load, spread, store, where


@inlined
def _predict(by_row: Floats, row: int, value: Lanes, largest: Lanes) -> Lanes:
    """Store the clipped value, and return the largest size so far."""
    store(by_row, row, where(value > 1, 1.0, where(value > 0, value, 0.0)))
    return where(abs(value) > largest, abs(value), largest)


@inlined
def _spoil(by_row: Floats, largest: Lanes) -> None:
    """An impossible candidate has NaN on every row."""
    if anywhere(largest > LARGEST_VALUE):
        for row in range(len(by_row)):
            store(by_row, row, where(largest > LARGEST_VALUE, math.nan, load(by_row, row)))


@inlined
def _fill(table: Floats, lanes: Lanes) -> None:
    for row in range(len(table)):
        store(table, row, lanes)


@kernel
def elemental(
    parameters: Floats,
    columns: Ints,
    outcomes: Floats,
    is_trial: Ints,
    entries: Ints,
    starts: Ints,
    kinds: Ints,
) -> Floats:
    found = np.empty((len(parameters), len(outcomes), WIDTH))
    weights, salience = np.empty((len(kinds), WIDTH)), np.ones((3, WIDTH))
    for block in range(len(parameters)):
        own, by_row, largest = parameters[block], found[block], spread(0.0)
        initial = load(own, columns[0, 2])
        store(salience, 1, load(own, columns[0, 3]))
        store(salience, 2, load(own, columns[0, 4]))
        _fill(weights, spread(0.0))
        for row, outcome in enumerate(outcomes):
            if not is_trial[row]:
                store(by_row, row, spread(0.0))
                continue
            value = initial
            for at in range(starts[row], starts[row + 1]):
                value = value + load(weights, entries[at])
            largest = _predict(by_row, row, value, largest)
            if not math.isnan(outcome):
                error = outcome - value
                rate = where(error > 0, load(own, columns[row, 0]), load(own, columns[row, 1]))
                step = rate * error
                for at in range(starts[row], starts[row + 1]):
                    each = entries[at]
                    store(weights, each, load(weights, each) + step * load(salience, kinds[each]))
        _spoil(by_row, largest)
    return found


@inlined
def _similarities(own: Floats, columns: Ints, relations: Floats, kind: int, table: Floats) -> None:
    """Of each relation, after a positive error (`kind` 0) or another (1)."""
    spill, specificity = load(own, columns[0, 3]), load(own, columns[0, 4])
    steepness, transfer = -1 / load(own, columns[0, 5 + kind]), load(own, columns[0, 7 + kind])
    for each in range(len(relations)):
        form, number = relations[each, 0], relations[each, 1]
        if form == 0:
            cue = spread(number)
        elif form == 2 and number == -math.inf:
            cue = spill
        else:
            cue = exp(number * (steepness if form == 1 else specificity))
            # What is this small changes no value, and would make slow subnormal numbers.
            cue = where(cue > 1e-100, cue, 0.0) if form == 1 else spill + (1 - spill) * cue
        store(table, each, cue * transfer if relations[each, 2] else cue)


@kernel
def generalising(
    parameters: Floats, columns: Ints, outcomes: Floats, shown: Ints, pairs: Ints, relations: Floats
) -> Floats:
    found = np.empty((len(parameters), len(outcomes), WIDTH))
    values = np.empty((len(pairs), WIDTH))
    shock, noshock = np.empty((len(relations), WIDTH)), np.empty((len(relations), WIDTH))
    for block in range(len(parameters)):
        own, by_row, largest = parameters[block], found[block], spread(0.0)
        for kind in range(2):
            _similarities(own, columns, relations, kind, noshock if kind else shock)
        _fill(values, load(own, columns[0, 2]))
        for row, outcome in enumerate(outcomes):
            stimulus = shown[row]
            if stimulus < 0:
                store(by_row, row, spread(0.0))
                continue
            value = load(values, stimulus)
            largest = _predict(by_row, row, value, largest)
            if not math.isnan(outcome):
                error = outcome - value
                up = error > 0
                step = where(up, load(own, columns[row, 0]), load(own, columns[row, 1])) * error
                for other in range(len(pairs)):
                    pair = pairs[stimulus, other]
                    similarity = where(up, load(shock, pair), load(noshock, pair))
                    store(values, other, load(values, other) + step * similarity)
        _spoil(by_row, largest)
    return found


@kernel
def compound_kalman(
    parameters: Floats,
    columns: Ints,
    outcomes: Floats,
    is_trial: Ints,
    entries: Ints,
    starts: Ints,
    elements: int,
    size: int,
) -> tuple[Floats, Floats]:
    """The variances too. C is symmetric, so only its lower triangle is kept, row after row."""
    found = np.empty((2, len(parameters), len(outcomes), WIDTH))
    w, h, ch = np.empty((size, WIDTH)), np.ones((size, WIDTH)), np.empty((size, WIDTH))
    c = np.empty((size * (size + 1) // 2, WIDTH))
    for block in range(len(parameters)):
        own, by_row, variances = parameters[block], found[0, block], found[1, block]
        initial, largest = load(own, columns[0, 0]), spread(0.0)
        _fill(w, spread(0.0))
        _fill(c, spread(0.0))
        for i in range(size):
            store(c, _cell(i, i), load(own, columns[0, 1]))
            if i >= elements:
                store(h, i, load(own, columns[0, 3]))
        for row, outcome in enumerate(outcomes):
            value, variance = initial if is_trial[row] else spread(0.0), spread(0.0)
            first, end = starts[row], starts[row + 1]
            _fill(ch, spread(0.0))
            for at in range(first, end):
                j = entries[at]
                h_j = load(h, j)
                value = value + h_j * load(w, j)
                for i in range(size):
                    store(ch, i, load(ch, i) + load(c, _cell(i, j)) * h_j)
            for at in range(first, end):
                variance = variance + load(h, entries[at]) * load(ch, entries[at])
            largest = _predict(by_row, row, value, largest)
            store(variances, row, variance)
            if math.isnan(outcome) or not is_trial[row]:
                continue
            diffusion = load(own, columns[row, 2])
            for at in range(first, end):
                j = entries[at]
                store(ch, j, load(ch, j) + diffusion * load(h, j))
                variance = variance + diffusion * load(h, j) * load(h, j)
            precision, error, cell = 1 / (variance + 1), outcome - value, 0
            for i in range(size):
                gain = load(ch, i) * precision
                store(w, i, load(w, i) + gain * error)
                for j in range(i):
                    store(c, cell + j, load(c, cell + j) - gain * load(ch, j))
                store(c, cell + i, load(c, cell + i) + diffusion - gain * load(ch, i))
                cell += i + 1
        _spoil(by_row, largest)
        _spoil(variances, largest)
    return found[0], found[1]


@inlined
def _cell(i: int, j: int) -> int:
    high = max(i, j)
    return (high * (high + 1) >> 1) + min(i, j)
