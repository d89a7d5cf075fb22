"""The Beta belief of `models.belief` in lanes, operation for operation."""

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import Lanes, anywhere, inlined, load, sqrt, store, where
from latentfit.kernels.scoring import beta_nll, gaussian_nll
from latentfit.models.belief import CAP, FLOOR

# The rows of a block of candidates. Sigma, if there is one, comes last.
TAU_SHOCK, TAU_NOSHOCK, ALPHA0, BETA0, DECAY, ETA = range(6)


@inlined
def mode(a: Lanes, b: Lanes) -> Lanes:
    return where(a + b == 2, 0.5, (a - 1) / (a + b - 2))


@inlined
def sd(a: Lanes, b: Lanes) -> Lanes:
    total = a + b
    return sqrt(a * b / (total * total * (total + 1)))


@inlined
def floored(weight: Lanes) -> Lanes:
    return where(weight > 1, weight, FLOOR)


@inlined
def capped(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    total = a + b
    over = total > CAP
    if anywhere(over):
        return where(over, a * CAP / total, a), where(over, b * CAP / total, b)
    return a, b


@inlined
def learn(
    a: Lanes, b: Lanes, outcome: float, tau_shock: Lanes, tau_noshock: Lanes, decay: Lanes
) -> tuple[Lanes, Lanes]:
    # Adding 0 is exact, and spares a branch that no CPU could predict.
    a, b = a + tau_shock * outcome, b + tau_noshock * (1 - outcome)
    return capped(floored(a * decay), floored(b * decay))


@kernel
def score_beliefs(
    a: Floats, b: Floats, block: Floats, terms: Floats, gaussian: bool, nll: Floats, number: int
) -> None:
    """Score a block's beliefs on every row into `nll[number]`. This may overwrite `a`."""
    if not gaussian:
        store(nll, number, beta_nll(a, b, terms))
        return
    for row in range(len(terms)):
        raw = mode(load(a, row), load(b, row))
        store(a, row, where(raw < 0, 0.0, where(raw > 1, 1.0, raw)))
    store(nll, number, gaussian_nll(a, load(block, len(block) - 1), terms))
