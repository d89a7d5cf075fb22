"""When chains have converged, by the diagnostics of Vehtari et al. (2021)."""

import numpy as np

from latentfit.data.arrays import Floats

MOST_R_HAT, FEWEST_DRAWS = 1.01, 400


def diagnostics(draws: Floats) -> tuple[float, float]:
    """Rank-normalised split R-hat and bulk effective sample size, of `[chain, draw]`."""
    # It takes over a second to import.
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return float(array_stats.rhat(draws)), float(array_stats.ess(draws))


def is_enough(r_hat: float, effective_draws: float) -> bool:
    return r_hat < MOST_R_HAT and effective_draws >= FEWEST_DRAWS


def has_converged(draws: Floats) -> bool:
    """For every effect of `[effect, chain, draw]`. The likeliest to fail are tried first."""
    apart = draws.mean(axis=2).var(axis=1) / (draws.var(axis=(1, 2)) + 1e-300)
    return all(is_enough(*diagnostics(draws[k])) for k in np.argsort(-apart))
