"""Whole likelihoods by the batched kernels, against the same in scalar numba with libm."""

import math
from itertools import product

import numpy as np
from numba import njit

from benchmarks._reversal import simulated_series, timed
from benchmarks.kernels import CANDIDATES, REPEATS, ROWS
from latentfit.data.series import Series
from latentfit.inference.target import Target


@njit
def rescorla_wagner(values, outcomes, out):
    p = values[2]
    for row, o in enumerate(outcomes):
        out[row] = p
        p += (values[0] if o else values[1]) * (o - p)


@njit
def volatile_kalman(values, outcomes, out):
    rate, v, noise = values[:3]
    m, w = 0.0, noise
    for row, o in enumerate(outcomes):
        out[row] = p = 1 / (1 + math.exp(-m))
        k, change = (w + v) / (w + v + noise), math.sqrt(w + v) * (o - p)
        new_w = (1 - k) * (w + v)
        m, w, v = m + change, new_w, v + rate * (change**2 + w + new_w - 2 * (1 - k) * w - v)


@njit(error_model="numpy")
def hgf(values, outcomes, out):
    omega2, step3, mu2 = values[0], math.exp(values[1]), math.log(values[2] / (1 - values[2]))
    var2, mu3, var3 = 0.1, 1.0, 1.0
    for row, o in enumerate(outcomes):
        out[row] = p = 1 / (1 + math.exp(-mu2))
        step = math.exp(mu3 + omega2)
        hat2 = 1 / (var2 + step)
        var2 = 1 / (hat2 + p * (1 - p))
        change, w = var2 * (o - p), step * hat2
        delta = (var2 + change**2) * hat2 - 1
        pi3 = 1 / (var3 + step3) + w * (w + (2 * w - 1) * delta) / 2
        mu2, var3, mu3 = mu2 + change, 1 / pi3, mu3 + w * delta / (2 * pi3)


@njit
def choice(values, predictions, answers):
    nll = 0.0
    for row, answer in enumerate(answers):
        p = min(max(predictions[row], 0.001), 0.999)
        yes = 0.01 + 0.98 / (1 + math.exp(-values[0] - values[1] * math.log(p / (1 - p))))
        nll -= math.log(yes if answer else 1 - yes)
    return nll


@njit
def amplitude(values, predictions, measured):
    baseline, gain, habituation, sigma = values
    nll = 0.0
    for row, y in enumerate(measured):
        z = (y - baseline - gain * predictions[row] + habituation * row / (ROWS - 1)) / sigma
        nll += z * z / 2 + math.log(sigma * math.sqrt(2 * math.pi))
    return nll


@njit
def correlated(values, predictions, ratings):
    sigma, persistence, carry_over = values
    gain, drift, nll = carry_over * persistence, 0.0, 0.0
    sd = sigma * math.sqrt(1 + gain**2 / (1 - persistence**2))
    for row, rating in enumerate(ratings):
        centre, unit = predictions[row] + drift, sd * math.sqrt(2)
        above = 1.0 if rating > 0.995 else math.erf((rating + 0.005 - centre) / unit)
        below = -1.0 if rating < 0.005 else math.erf((rating - 0.005 - centre) / unit)
        nll -= math.log(0.98 * (above - below) / 2 + 0.02 / 101)
        drift, sd = persistence * drift + gain * (rating - centre), sigma
    return nll


@njit
def score_each(learn, score, candidates, outcomes, answers):
    nll, predictions = np.empty(len(candidates)), np.empty(len(outcomes))
    for i, values in enumerate(candidates):
        learn(values, outcomes, predictions)
        nll[i] = score(values[3:], predictions, answers)
    return nll


def main() -> None:
    rng = np.random.default_rng(0)
    series, _ = simulated_series(ROWS, rng)
    answers = {
        correlated: series.ratings.round(2),
        choice: series.ratings.round(),
        amplitude: rng.standard_normal(ROWS),
    }
    print(
        "| Model | Response | Scalar, ns a trial | Batched | Ratio | Largest relative difference |"
    )
    print("|---" * 6 + "|")
    for learn, score in product((rescorla_wagner, volatile_kalman, hgf), answers):
        model, response = learn.__name__.replace("_", "-"), score.__name__
        target = Target(Series.of_one_cue(series.outcomes, answers[score]), model, response)
        candidates = target.prior.to_values(rng.random((CANDIDATES, len(target.free))))
        given, seconds = (candidates, series.outcomes, answers[score]), []
        for _ in range(REPEATS):
            fast, batched = timed(target.nll_batch, candidates)
            slow, scalar = timed(score_each, learn, score, *given)
            seconds.append((scalar, batched))
        scalar, batched = np.min(seconds, axis=0) / CANDIDATES / ROWS * 1e9
        gap = np.abs(slow / fast.nll - 1)[np.isfinite(fast.nll)].max()
        print(
            f"| {model} | {response} | {scalar:.0f} | {batched:.1f} | {scalar / batched:.1f} "
            f"| {gap:.0e} |",
            flush=True,
        )
