"""The linear algebra of a population's moves. The last axis holds one chain per lane.

A table holds a matrix by rows, and then whatever follows it. `priors` has a table for each level,
people and then series: the precision of its deviations, and then half its log determinant.
Person i has the series `starts[i]` to `starts[i + 1]`. With one level, a person is a series.
"""

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, Lanes, inlined, load, spread, sqrt, store, where
from latentfit.kernels.special import exp, log

# The share of an independence proposal's draws that is dealt evenly to its sites.
_EVEN = 0.1


@kernel
def precisions(sds: Floats, partials: Floats, correlated: int) -> Floats:
    """The `priors` of these SDs and partial correlations, as `Position` holds them."""
    size = sds.shape[1]
    priors, work = np.zeros((len(sds), size * size + 1, WIDTH)), np.empty((size * size, WIDTH))
    for level in range(len(sds)):
        _invert(sds[level], partials[level], correlated, work, priors[level])
    return priors


@kernel
def log_priors(
    starts: Ints, centres: Floats, priors: Floats, a: Floats, z: Floats, by_person: bool
) -> Floats:
    """The log density of each person's deviations, or of each series' own."""
    found, e = np.zeros((len(a) if by_person else len(z), WIDTH)), np.empty_like(z[0])
    for person in range(len(a)):
        if by_person:
            store(found, person, _log_normal(priors[0], a[person]))
        for s in range(starts[person], starts[person + 1] if len(priors) > 1 else 0):
            _deviation(z[s], centres[s], a[person], e)
            unit = person if by_person else s
            store(found, unit, load(found, unit) + _log_normal(priors[1], e))
    return found


@kernel
def transform(
    precision: Floats,
    shift: Floats,
    starts: Ints,
    centres: Floats,
    priors: Floats,
    people: Floats,
    series: Floats,
    to_standard: bool,
) -> tuple[Floats, Floats, Floats]:
    """Standard coordinates from a and z, or the reverse; and the former's log prior density.

    If each series' log likelihood were the quadratic `shift . z - z . precision . z / 2`, the
    deviations would be jointly normal given the effects. In standard coordinates that normal is
    standard. `centres`, `people` and `series` are `[unit, parameter, lane]`.
    """
    size, nested = shift.shape[1], len(priors) > 1
    most = np.max(starts[1:] - starts[:-1])
    new_people, new_series = np.empty_like(people), np.zeros_like(series)
    tables = np.empty((2 * most + 2, (size + 1) * size, WIDTH))
    pooled, factor = tables[-1], tables[-2]
    work, e = np.empty((size, WIDTH)), np.zeros((size, WIDTH))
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
                total = total + _log_volume(own, priors[1], its_factor, size)
                _integrate_out(own, its_factor, pooled, size)

        total = total + _log_volume(pooled, priors[0], factor, size)
        _solve(factor, pooled, last, size)
        _convert(factor, pooled[last:], people[person], new_people[person], to_standard)
        a = people[person] if to_standard else new_people[person]
        total = total + _log_normal(priors[0], a)
        for s in range(starts[person], starts[person + 1]):
            centre, found = centres[s], new_series[s]
            if nested:
                own = tables[2 * (s - starts[person])]
                its_factor = tables[2 * (s - starts[person]) + 1]
                for j in range(size):
                    pull = load(own, last + j)
                    for k in range(size):
                        pull = pull - load(own, k * size + j) * load(a, k)
                    store(work, j, pull)
                if to_standard:
                    _deviation(series[s], centre, a, e)
                    _convert(its_factor, work, e, found, to_standard)
                else:
                    _convert(its_factor, work, series[s], e, to_standard)
                total = total + _log_normal(priors[1], e)
            for j in range(0 if to_standard else size):
                store(found, j, load(centre, j) + load(a, j) + load(e, j))
    log_density = np.empty((1, WIDTH))
    store(log_density, 0, total)
    return new_people, new_series, log_density[0]


@kernel
def propose_independently(
    precision: Floats,
    shift: Floats,
    height: Floats,
    spans: Ints,
    centres: Floats,
    prior: Floats,
    z: Floats,
    noise: Floats,
    pick: Floats,
    freedom: float,
) -> tuple[Floats, Floats]:
    """A fresh z for each unit; and the log of the proposal's density at z over that at the new.

    The unit's likelihood is taken as a sum of exponentiated quadratics, `spans[unit, 0]` to
    `spans[unit, 1]`. Times the normal prior about its centre, that is a mixture of normals, and the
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
            volume, pull = _log_volume(table, prior, factors[k], size), pulls[k]
            mass = volume + height[first + k]
            for j in range(size):
                slope = load(table, size * size + j)
                mass = mass + 0.5 * load(centre, j) * (slope + shift[first + k, j])
                store(pull, j, slope)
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
            store(old, j, load(z[unit], j) - load(centre, j))
            store(proposed[unit], j, load(centre, j) + load(new, j))

        at_old, at_new = spread(1e-300), spread(1e-300)
        for k in range(count):
            _convert(factors[k], pulls[k], old, work, True)
            at_old = at_old + load(weights, k) * _student(work, load(volumes, k), freedom)
            _convert(factors[k], pulls[k], new, work, True)
            at_new = at_new + load(weights, k) * _student(work, load(volumes, k), freedom)
        store(ratios, unit, log(at_old) - log(at_new))
    return proposed, ratios


@kernel
def draw_coefficients(
    matrix: Floats,
    prior_precision: Floats,
    starts: Ints,
    counts: Ints,
    products: Floats,
    priors: Floats,
    z: Floats,
    noise: Floats,
) -> Floats:
    """`[parameter * term, lane]`, given z, and with the people's deviations integrated out.

    A person's mean and their series' departures from it are then independent. `products` holds the
    design's cross products: of the means of those with each of the `counts`, and of the departures.
    """
    size, terms = prior_precision.shape
    weights = np.zeros((len(counts) + 1, size * size, WIDTH))
    for group, count in enumerate(counts):
        _precision_of_mean(priors, count, size, weights[group])
    if len(priors) > 1:
        weights[-1] = priors[1, :-1]

    width = size * terms
    table, pull = np.zeros((width * width, WIDTH)), np.zeros((width, WIDTH))
    for j in range(width):
        for k in range(j + 1):
            entry = spread(prior_precision[j // terms, j % terms] * (j == k))
            for group in range(len(weights)):
                weight = load(weights[group], j // terms * size + k // terms)
                entry = entry + weight * products[group, j, k]
            store(table, j * width + k, entry)
    mean, within = np.empty((size, WIDTH)), weights[-1]
    for person in range(len(starts) - 1):
        count = starts[person + 1] - starts[person]
        between = weights[np.searchsorted(counts, count)]
        _average(z[starts[person] : starts[person + 1]], mean)
        for s in range(starts[person], starts[person + 1]):
            own = z[s]
            for j in range(size):
                weighted = spread(0.0)
                for k in range(size):
                    weighted = weighted + load(between, j * size + k) * load(mean, k) * (1 / count)
                    departure = load(own, k) - load(mean, k)
                    weighted = weighted + load(within, j * size + k) * departure
                for k in range(terms):
                    row = j * terms + k
                    store(pull, row, load(pull, row) + weighted * matrix[j, s, k])
    _factorise(table, width)
    _solve(table, pull, 0, width)
    coefficients = np.empty_like(pull)
    _convert(table, pull, noise, coefficients, False)
    return coefficients


@kernel
def draw_people(
    starts: Ints, priors: Floats, residuals: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """Their deviations, given z less its centres; and each level's table of cross products."""
    size, a = residuals.shape[1], np.empty_like(noise)
    scatters, factor = np.zeros((len(priors), size * size, WIDTH)), np.empty((size * size, WIDTH))
    mean, pull, none = np.empty((size, WIDTH)), np.empty((size, WIDTH)), np.zeros((size, WIDTH))
    of_people, of_series = priors[0], priors[-1]
    for person in range(len(a)):
        own = residuals[starts[person] : starts[person + 1]]
        _average(own, a[person])
        if len(priors) > 1:
            _average(own, mean)
            for j in range(size):
                total = spread(0.0)
                for k in range(size):
                    weight = load(of_series, j * size + k) * len(own)
                    store(factor, j * size + k, load(of_people, j * size + k) + weight)
                    total = total + weight * load(mean, k)
                store(pull, j, total)
            _factorise(factor, size)
            _solve(factor, pull, 0, size)
            _convert(factor, pull, noise[person], a[person], False)
            for s in range(len(own)):
                _deviation(own[s], none, a[person], mean)
                _add_products(mean, scatters[1])
        _add_products(a[person], scatters[0])
    return a, scatters


@kernel
def draw_spread(
    scatter: Floats,
    count: int,
    scale: float,
    shapes: Floats,
    correlated: int,
    spreads: Floats,
    steps: Floats,
    costs: Floats,
) -> None:
    """Random-walk Metropolis, in place, on one level's SDs and then its partial correlations.

    `scatter` sums the products of `count` deviations. `steps` are standard normal and `costs`
    exponential, as `[round, row of spreads, lane]`. An SD moves in its logarithm.
    """
    size = len(spreads) - len(shapes)
    sds, partials = spreads[:size], spreads[size:]
    prior, work = np.zeros((size * size + 1, WIDTH)), np.empty((size * size, WIDTH))
    _invert(sds, partials, correlated, work, prior)
    fit = _log_wishart(prior, scatter, count, size)
    for turn in range(len(steps)):
        for row in range(len(spreads)):
            old, step = load(spreads, row), load(steps[turn], row) * (2 / np.sqrt(count + 3))
            if row < size:
                new = old * exp(0.7 * step)
                gain = 0.7 * step + (old * old - new * new) / (2 * scale * scale)
            else:
                new = old + step
                gain = 2 * shapes[row - size] * log((exp(old) + exp(-old)) / (exp(new) + exp(-new)))
            store(spreads, row, new)
            _invert(sds, partials, correlated, work, prior)
            new_fit = _log_wishart(prior, scatter, count, size)
            taken = new_fit - fit + gain > -load(costs[turn], row)
            store(spreads, row, where(taken, new, old))
            fit = where(taken, new_fit, fit)


@kernel
def _invert(sds: Floats, partials: Floats, correlated: int, work: Floats, prior: Floats) -> None:
    """Fill a level's table. `work` gets the inverse of the correlations' Cholesky factor."""
    size, product = len(sds), spread(1.0)
    for j in range(size):
        left = spread(1.0)
        for k in range(j + 1):
            store(work, j * size + k, spread(1.0 * (j == k)))
        for k in range(j if j < correlated else 0):
            rising = exp(load(partials, j * (j - 1) // 2 + k))
            secant = 2 * rising / (rising * rising + 1)
            entry = left * (rising * secant - 1)
            left = left * secant
            for m in range(k + 1):
                rest = load(work, j * size + m) - entry * load(work, k * size + m)
                store(work, j * size + m, rest)
        inverse = 1 / left
        for k in range(j + 1):
            store(work, j * size + k, load(work, j * size + k) * inverse)
        product = product * inverse / load(sds, j)
    for j in range(size):
        for k in range(0 if j < correlated else j, j + 1):
            total = spread(0.0)
            for m in range(j, max(correlated, j + 1)):
                total = total + load(work, m * size + j) * load(work, m * size + k)
            total = total / (load(sds, j) * load(sds, k))
            store(prior, j * size + k, total)
            store(prior, k * size + j, total)
    store(prior, size * size, log(product))


@kernel
def _precision_of_mean(priors: Floats, count: int, size: int, found: Floats) -> None:
    """That of the mean of a person's series, as a product in which nothing cancels."""
    if len(priors) == 1:
        found[:] = priors[0, :-1]
        return
    of_people, of_series, factor = priors[0].copy(), priors[1].copy(), np.empty_like(found)
    for k in range(size * size):
        store(of_series, k, load(of_series, k) * count)
        store(factor, k, load(of_people, k) + load(of_series, k))
    _factorise(factor, size)
    for j in range(size):
        _solve(factor, of_people, j * size, size)
        _solve(factor, of_series, j * size, size)
    for j in range(size):
        for k in range(size):
            total = spread(0.0)
            for m in range(size):
                total = total + load(of_people, j * size + m) * load(of_series, k * size + m)
            store(found, j * size + k, total)


@inlined
def _average(each: Floats, mean: Floats) -> None:
    for j in range(len(mean)):
        total = spread(0.0)
        for s in range(len(each)):
            total = total + load(each[s], j)
        store(mean, j, total * (1 / len(each)))


@inlined
def _deviation(z: Floats, centre: Floats, a: Floats, e: Floats) -> None:
    for j in range(len(e)):
        store(e, j, load(z, j) - load(centre, j) - load(a, j))


@inlined
def _add_products(vector: Floats, table: Floats) -> None:
    size = len(vector)
    for j in range(size):
        for k in range(size):
            row = j * size + k
            store(table, row, load(table, row) + load(vector, j) * load(vector, k))


@inlined
def _log_normal(prior: Floats, deviation: Floats) -> Lanes:
    size = len(deviation)
    total = load(prior, size * size)
    for j in range(size):
        row = 0.5 * load(prior, j * size + j) * load(deviation, j)
        for k in range(j):
            row = row + load(prior, j * size + k) * load(deviation, k)
        total = total - row * load(deviation, j)
    return total


@inlined
def _log_wishart(prior: Floats, scatter: Floats, count: int, size: int) -> Lanes:
    """`_log_normal`, summed over the deviations whose cross products these are."""
    total = count * load(prior, size * size)
    for k in range(size * size):
        total = total - 0.5 * load(prior, k) * load(scatter, k)
    return total


@inlined
def _length(vector: Floats) -> Lanes:
    total = spread(0.0)
    for j in range(len(vector)):
        total = total + load(vector, j) * load(vector, j)
    return total


@inlined
def _student(standard: Floats, volume: Lanes, freedom: float) -> Lanes:
    return exp(-volume - 0.5 * (freedom + len(standard)) * log(1 + _length(standard) / freedom))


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


@kernel
def _factorise(table: Floats, size: int) -> None:
    """Cholesky's factor, in place, with its diagonal inverted."""
    for j in range(size):
        for k in range(j + 1):
            rest = load(table, j * size + k)
            for m in range(k):
                rest = rest - load(table, j * size + m) * load(table, k * size + m)
            entry = rest * load(table, k * size + k) if k < j else 1 / sqrt(rest)
            store(table, j * size + k, entry)


@inlined
def _log_volume(table: Floats, prior: Floats, factor: Floats, size: int) -> Lanes:
    """Factorise the sum of two precisions. It gives half the log determinant of the inverse."""
    for k in range(size * size):
        store(factor, k, load(table, k) + load(prior, k))
    _factorise(factor, size)
    product = spread(1.0)
    for j in range(size):
        product = product * load(factor, j * size + j)
    return log(product)


@inlined
def _solve(factor: Floats, table: Floats, first: int, size: int) -> None:
    """Forward substitution, in place, on the vector that begins at `first`."""
    for j in range(size):
        rest = load(table, first + j)
        for k in range(j):
            rest = rest - load(factor, j * size + k) * load(table, first + k)
        store(table, first + j, rest * load(factor, j * size + j))


@kernel
def _integrate_out(own: Floats, factor: Floats, pooled: Floats, size: int) -> None:
    """Take from `pooled` what a series' own deviation explains. `own` is left solved."""
    for row in range(size + 1):
        _solve(factor, own, row * size, size)
    for row in range(size + 1):
        for j in range(min(row + 1, size)):
            rest = load(pooled, row * size + j)
            for k in range(size):
                rest = rest - load(own, row * size + k) * load(own, j * size + k)
            store(pooled, row * size + j, rest)


@kernel
def _convert(factor: Floats, pull: Floats, given: Floats, found: Floats, to_standard: bool) -> None:
    """standard = factor' deviation - pull, solved for either."""
    size = len(pull)
    deviation = given if to_standard else found
    for j in range(size - 1, -1, -1):
        rest, inverse = -load(pull, j), load(factor, j * size + j)
        for k in range(j + 1, size):
            rest = rest + load(factor, k * size + j) * load(deviation, k)
        if to_standard:
            store(found, j, load(given, j) / inverse + rest)
        else:
            store(found, j, (load(given, j) - rest) * inverse)
