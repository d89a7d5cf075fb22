"""The coordinates in which a population's chains move. The last axis holds one chain per lane.

If each series' log likelihood were the quadratic `shift . z - z . precision . z / 2`, the people's
and the series' standardised deviations would be jointly normal given the effects. White
coordinates are those in which that normal is standard.
"""

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, Lanes, inlined, load, spread, sqrt, store, where
from latentfit.kernels.special import exp, log

# The share of a jump's proposals that is dealt evenly to its sites.
_EVEN = 0.1


@kernel
def transform(
    precision: Floats,
    shift: Floats,
    starts: Ints,
    centres: Floats,
    sds: Floats,
    people: Floats,
    series: Floats,
    to_white: bool,
) -> tuple[Floats, Floats, Floats]:
    """Deviations from white coordinates, or the reverse; and the log of the former's Jacobian.

    Person i has the series `starts[i]` to `starts[i + 1]`. `centres`, `people` and `series` are
    `[unit, parameter, lane]`, and `sds` is `[level, parameter, lane]`. With one level, a person is
    a series, and `series` is passed through.
    """
    size, nested = shift.shape[1], len(sds) > 1
    most = np.max(starts[1:] - starts[:-1])
    new_people, new_series = np.empty_like(people), series.copy()
    # A table holds a matrix by rows, and then a vector as its last row.
    tables = np.empty((2 * most + 2, (size + 1) * size, WIDTH))
    pooled, factor, work = tables[-1], tables[-2], np.empty((size, WIDTH))
    last, total = size * size, spread(0.0)
    for person in range(len(people)):
        pooled[:] = 0.0
        for s in range(starts[person], starts[person + 1]):
            own = tables[2 * (s - starts[person])]
            _centre(precision[s], shift[s], centres[s], own)
            for k in range(len(own)):
                store(pooled, k, load(pooled, k) + load(own, k))
            if nested:
                its_factor = tables[2 * (s - starts[person]) + 1]
                total = total + _factorise(own, sds[1], its_factor)
                _integrate_out(own, sds[1], its_factor, pooled)

        total = total + _factorise(pooled, sds[0], factor)
        for j in range(size):
            store(work, j, load(sds[0], j) * load(pooled, last + j))
        _solve(factor, work, 0, size)
        _convert(factor, work, people[person], new_people[person], to_white)
        if not nested:
            continue
        deviation = people[person] if to_white else new_people[person]
        for s in range(starts[person], starts[person + 1]):
            own, its_factor = tables[2 * (s - starts[person])], tables[2 * (s - starts[person]) + 1]
            for j in range(size):
                pull = load(own, last + j)
                for k in range(size):
                    pull = pull - load(own, k * size + j) * load(sds[0], k) * load(deviation, k)
                store(work, j, pull)
            _convert(its_factor, work, series[s], new_series[s], to_white)
    jacobian = np.empty((1, WIDTH))
    store(jacobian, 0, total)
    return new_people, new_series, jacobian[0]


@kernel
def jump(
    precision: Floats,
    shift: Floats,
    height: Floats,
    spans: Ints,
    centres: Floats,
    sd: Floats,
    z: Floats,
    noise: Floats,
    pick: Floats,
    freedom: float,
) -> tuple[Floats, Floats]:
    """A fresh z for each unit; and the log of the proposal's density at z over that at the new.

    The unit's likelihood is taken as a sum of exponentiated quadratics, `spans[unit, 0]` to
    `spans[unit, 1]`. Times the prior, Normal(centre, sd), that is a mixture of normals, and the
    proposal has a t in place of each. `noise` holds standard t's, and `pick` uniform numbers.
    """
    size = shift.shape[1]
    most = np.max(spans[:, 1] - spans[:, 0])
    proposed, ratios = np.empty_like(z), np.empty((len(z), WIDTH))
    table, factors = np.empty(((size + 1) * size, WIDTH)), np.empty((most, size * size, WIDTH))
    pulls, work = np.empty((most, size, WIDTH)), np.empty((size, WIDTH))
    weights, volumes = np.empty((most, WIDTH)), np.empty((most, WIDTH))
    old, new = np.empty((size, WIDTH)), np.zeros((size, WIDTH))
    for unit in range(len(z)):
        first, count, centre = spans[unit, 0], spans[unit, 1] - spans[unit, 0], centres[unit]
        top = spread(-np.inf)
        for k in range(count):
            _centre(precision[first + k], shift[first + k], centre, table)
            volume, pull = _factorise(table, sd, factors[k]), pulls[k]
            mass = volume + height[first + k]
            for j in range(size):
                slope = load(table, size * size + j)
                mass = mass + 0.5 * load(centre, j) * (slope + shift[first + k, j])
                store(pull, j, load(sd, j) * slope)
            _solve(factors[k], pull, 0, size)
            mass = mass + 0.5 * _length(pull)
            store(weights, k, mass)
            store(volumes, k, volume)
            top = where(mass > top, mass, top)
        total = spread(0.0)
        for k in range(count):
            store(weights, k, exp(load(weights, k) - top))
            total = total + load(weights, k)

        below = spread(0.0)
        for k in range(count):
            store(weights, k, (1 - _EVEN) * load(weights, k) / total + _EVEN / count)
            _convert(factors[k], pulls[k], noise[unit], work, False)
            for j in range(size):
                store(new, j, where(load(pick, unit) >= below, load(work, j), load(new, j)))
            below = below + load(weights, k)
        for j in range(size):
            store(old, j, (load(z[unit], j) - load(centre, j)) / load(sd, j))
            store(proposed[unit], j, load(centre, j) + load(sd, j) * load(new, j))

        at_old, at_new = spread(1e-300), spread(1e-300)
        for k in range(count):
            _convert(factors[k], pulls[k], old, work, True)
            at_old = at_old + load(weights, k) * _student(work, load(volumes, k), freedom)
            _convert(factors[k], pulls[k], new, work, True)
            at_new = at_new + load(weights, k) * _student(work, load(volumes, k), freedom)
        store(ratios, unit, log(at_old) - log(at_new))
    return proposed, ratios


@inlined
def _length(vector: Floats) -> Lanes:
    total = spread(0.0)
    for j in range(len(vector)):
        total = total + load(vector, j) * load(vector, j)
    return total


@inlined
def _student(white: Floats, volume: Lanes, freedom: float) -> Lanes:
    return exp(-volume - 0.5 * (freedom + len(white)) * log(1 + _length(white) / freedom))


@kernel
def _centre(precision: Floats, shift: Floats, centre: Floats, table: Floats) -> None:
    """The same quadratic, in the distance from the centre."""
    size = len(shift)
    for j in range(size):
        pull = spread(shift[j])
        for k in range(size):
            store(table, j * size + k, spread(precision[j, k]))
            pull = pull - precision[j, k] * load(centre, k)
        store(table, size * size + j, pull)


@inlined
def _factorise(table: Floats, sd: Floats, factor: Floats) -> Lanes:
    """Cholesky's factor of 1 + sd table sd, its diagonal inverted; and its inverse's log volume."""
    size, product = len(sd), spread(1.0)
    for j in range(size):
        for k in range(j + 1):
            rest = load(table, j * size + k) * load(sd, j) * load(sd, k)
            for m in range(k):
                rest = rest - load(factor, j * size + m) * load(factor, k * size + m)
            if k < j:
                store(factor, j * size + k, rest * load(factor, k * size + k))
            else:
                inverse = 1 / sqrt(1 + rest)
                store(factor, j * size + j, inverse)
                product = product * inverse
    return log(product)


@kernel
def _solve(factor: Floats, table: Floats, first: int, size: int) -> None:
    """Forward substitution, in place, on the vector that begins at `first`."""
    for j in range(size):
        rest = load(table, first + j)
        for k in range(j):
            rest = rest - load(factor, j * size + k) * load(table, first + k)
        store(table, first + j, rest * load(factor, j * size + j))


@kernel
def _integrate_out(own: Floats, sd: Floats, factor: Floats, pooled: Floats) -> None:
    """Take from `pooled` what a series' own deviation explains. `own` is left scaled and solved."""
    size = len(sd)
    for row in range(size + 1):
        for j in range(size):
            store(own, row * size + j, load(own, row * size + j) * load(sd, j))
        _solve(factor, own, row * size, size)
    for row in range(size + 1):
        for j in range(min(row + 1, size)):
            rest = load(pooled, row * size + j)
            for k in range(size):
                rest = rest - load(own, row * size + k) * load(own, j * size + k)
            store(pooled, row * size + j, rest)


@kernel
def _convert(factor: Floats, pull: Floats, given: Floats, found: Floats, to_white: bool) -> None:
    """white = factor' deviation - pull, solved for either."""
    size = len(pull)
    deviation = given if to_white else found
    for j in range(size - 1, -1, -1):
        rest, inverse = -load(pull, j), load(factor, j * size + j)
        for k in range(j + 1, size):
            rest = rest + load(factor, k * size + j) * load(deviation, k)
        if to_white:
            store(found, j, load(given, j) / inverse + rest)
        else:
            store(found, j, (load(given, j) - rest) * inverse)
