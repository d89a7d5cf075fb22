"""Priors. Parameters are independent, and each is a rising function of a uniform u on 0..1."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError
from latentfit.data.parameters import Cube, Distribution, Parameter, Scale

# Less than this within the bounds, and the cut prior would be made of rounding errors.
LEAST_MASS = 1e-9
# Some others of SciPy's take minutes for one quantile, or gigabytes for a large argument.
FAMILIES = (
    "beta", "cauchy", "chi2", "expon", "gamma", "halfcauchy", "halfnorm", "invgamma", "laplace",
    "logistic", "lognorm", "loguniform", "norm", "t", "triang", "truncnorm", "uniform",
    "weibull_min",
)  # fmt: skip
SMALLEST_ARGUMENT, LARGEST_ARGUMENT = 1e-6, 1e6


@dataclass(frozen=True)
class Prior:
    to_value: Callable[[Floats], Floats]
    to_unit: Callable[[Floats], Floats]
    description: str
    span: tuple[float, float]
    bend: Callable[[Floats], Floats]
    """To rounding, `to_value` is this function of the unit's place along `span`."""


class Priors:
    """Maps the unit cube, where the prior is uniform, onto the parameters in the last axis."""

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self.by_name = dict(priors)

    def to_values(self, unit: Floats) -> Floats:
        values = np.empty(unit.shape)
        for axis, prior in enumerate(self.by_name.values()):
            values[..., axis] = prior.to_value(unit[..., axis])
        return values

    def to_unit(self, values: Floats) -> Floats:
        unit = np.empty(values.shape)
        for axis, prior in enumerate(self.by_name.values()):
            unit[..., axis] = prior.to_unit(values[..., axis])
        return unit


def prior_of(
    parameter: Parameter, bounds: tuple[float, float], stated: Distribution | None = None
) -> Prior:
    """The stated prior, or else the declared one, within the bounds that are in force."""
    chosen = stated or parameter.prior or parameter.scale
    if isinstance(chosen, Scale):
        return _uniform(parameter, chosen, bounds)
    ((family, arguments),) = chosen.items()
    return _cut(parameter.name, family, arguments, bounds)


def require_offered(stated: Distribution) -> None:
    """For a new job's priors. A model's own, and those of stored jobs, may be any of SciPy's."""
    ((family, arguments),) = stated.items()
    if family not in FAMILIES:
        raise SpecError(f"{family!r} is not offered. Choose from {', '.join(FAMILIES)}.")
    if not all(
        SMALLEST_ARGUMENT <= abs(number) <= LARGEST_ARGUMENT for number in arguments if number
    ):
        span = f"{SMALLEST_ARGUMENT:g} to {LARGEST_ARGUMENT:g}"
        raise SpecError(f"each of its numbers must be 0, or of a size from {span}.")


def _uniform(parameter: Parameter, scale: Scale, bounds: tuple[float, float]) -> Prior:
    """Narrower bounds cut it, and wider ones stretch it along its scale."""
    (low, high), (usual_low, usual_high) = bounds, parameter.bounds
    first, last = parameter.prior_range or parameter.bounds
    if bounds == parameter.bounds:
        low, high = first, last
    elif max(low, first) < min(high, last):
        low = low if low < usual_low else max(low, first)
        high = high if high > usual_high else min(high, last)
    cube = Cube((replace(parameter, bounds=(low, high), scale=scale),))
    start, end = scale.forward(np.array([low, high], dtype=np.float64))

    def to_value(unit: Floats) -> Floats:
        """As the cube does, with less overhead: samplers call it for every small batch."""
        inside = np.minimum(np.maximum(scale.inverse(start + unit * (end - start)), low), high)
        return np.where(unit <= 0, low, np.where(unit >= 1, high, inside))

    on_scale = "" if scale.name == "linear" else f" on the scale of its {scale.name}"
    return Prior(
        to_value,
        lambda values: cube.to_unit(np.clip(values, low, high)[..., None])[..., 0],
        f"uniform from {low:.6g} to {high:.6g}{on_scale}",
        (start, end),
        scale.inverse,
    )


def _cut(name: str, family: str, arguments: Sequence[float], bounds: tuple[float, float]) -> Prior:
    written = f"{family}({', '.join(f'{argument:g}' for argument in arguments)})"
    kind = getattr(scipy.stats, family, None)
    if not isinstance(kind, scipy.stats.rv_continuous):
        raise SpecError(f"SciPy has no continuous distribution {family!r}.", field=name)
    if not kind.numargs <= len(arguments) <= kind.numargs + 2:
        needed = f"{kind.shapes}, and then " if kind.shapes else ""
        raise SpecError(f"{family} takes {needed}an optional loc and scale.", field=name)
    distribution = kind(*arguments)
    with np.errstate(all="ignore"):
        start, end = distribution.cdf(bounds)
    if np.isnan([start, end]).any():
        raise SpecError(f"{written} is no distribution: check its numbers.", field=name)
    span = "{:.6g} to {:.6g}".format(*bounds)
    if end - start < LEAST_MASS:
        raise SpecError(f"{written} gives no probability to the bounds, {span}.", field=name)

    def quantile(chance: Floats) -> Floats:
        return np.asarray(np.clip(distribution.ppf(chance), *bounds))

    return Prior(
        lambda unit: quantile(start + unit * (end - start)),
        lambda values: np.clip((distribution.cdf(values) - start) / (end - start), 0, 1),
        f"{written}, cut to {span}",
        (start, end),
        quantile,
    )
