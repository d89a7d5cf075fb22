"""The true parameters of simulated people: stated, drawn, or tied to a group or a score."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from scipy.special import ndtr

from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError
from latentfit.data.parameters import Cube, Parameter
from latentfit.data.selection import require_known
from latentfit.models.base import Model, checked_values
from latentfit.responses.base import Response

GROUPS = ("A", "B")
LARGEST_DIFFERENCE = 5


class Effects(BaseModel):
    """By parameter. Each acts on z, the normal score of its place in its typical range."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    correlation: dict[str, FiniteFloat] = Field({}, description="Of z with a `score`.")
    difference: dict[str, FiniteFloat] = Field({}, description="Group B's z less group A's.")

    def check(self, parameters: tuple[Parameter, ...], stated: Mapping[str, Any]) -> None:
        for field, sizes in self:
            require_known(sizes, (p.name for p in parameters), field, "parameter")
            if both := sizes.keys() & stated.keys():
                message = f"{min(both)} has a stated value, and so cannot have an effect too."
                raise SpecError(message, field=field)
        if math.hypot(*self.correlation.values()) > 1:
            message = "each must lie between -1 and 1, and their squares may add up to 1 at most."
            raise SpecError(message, field="correlation")
        if any(abs(size) > LARGEST_DIFFERENCE for size in self.difference.values()):
            message = f"it counts in SDs, and may be at most {LARGEST_DIFFERENCE} either way."
            raise SpecError(message, field="difference")

    def draw(
        self, parameters: tuple[Parameter, ...], number: int, rng: np.random.Generator
    ) -> tuple[dict[str, float], dict[str, Any]]:
        """The affected parameters and the covariates of one person. The groups alternate."""
        affected = tuple(p for p in parameters if p.name in self.correlation | self.difference)
        z = rng.standard_normal(len(affected))
        covariates: dict[str, Any] = {}
        if self.correlation:
            r = np.array([self.correlation.get(p.name, 0) for p in affected])
            covariates["score"] = r @ z + math.sqrt(max(0, 1 - r @ r)) * rng.standard_normal()
        if self.difference:
            covariates["group"] = GROUPS[number % 2]
            z += number % 2 * np.array([self.difference.get(p.name, 0) for p in affected])
        return placed_within(affected, {}, ndtr(z)), covariates


@dataclass(frozen=True)
class SimulatedCohort:
    model: Model
    response: Response
    stated: Mapping[str, Any]
    """By parameter: one value for all, or a list with one for each person."""
    effects: Effects

    def check(self, people: int) -> None:
        for name, values in self.stated.items():
            if isinstance(values, list) and len(values) != people:
                message = f"{name} has {len(values):,} values, for {people:,} people."
                raise SpecError(message, field="parameters")
        held = self.model.held_under(self.response)
        self.effects.check(self._parameters, {**held, **self.stated})

    def draw(self, number: int, rng: np.random.Generator) -> tuple[dict[str, Any], dict[str, Any]]:
        """One person's parameters, and their score and group."""
        model, response = self.model, self.response
        affected, covariates = self.effects.draw(self._parameters, number, rng)
        own = {k: v[number] if isinstance(v, list) else v for k, v in self.stated.items()}
        given = {**model.held_under(response), **own, **affected}
        defaults = model.preset or draw_within(model.parameters, {}, rng)
        truth = model.accept({**defaults, **given})
        require_known(
            given, [*truth, *(p.name for p in self._parameters)], "parameters", "parameter"
        )
        # Unlike a likelihood, a simulation can do without noise.
        scatter = tuple(
            replace(p, limits=(0, p.allowed[1])) if p.name == "sigma" else p
            for p in response.parameters
        )
        usual = response.preset or draw_within(response.parameters, {}, rng)
        # A model may turn a parameter into others, but the one with an effect must be on record.
        return truth | affected | checked_values(scatter, {**usual, **given}), covariates

    @property
    def _parameters(self) -> tuple[Parameter, ...]:
        return self.model.parameters + self.response.parameters


def per_person(parameters: Mapping[str, Any] | pd.DataFrame) -> dict[str, Any]:
    """With lists for whatever holds several values. `true_` may stand before a name."""
    stated = {}
    for name, value in parameters.items():
        plain = str(name).removeprefix("true_") if isinstance(parameters, pd.DataFrame) else name
        if plain in stated:
            raise SpecError(f"{plain} is given twice.", field="parameters")
        stated[str(plain)] = (
            pd.Series(value).tolist() if pd.api.types.is_list_like(value) else value
        )
    return stated


def draw_within(
    parameters: tuple[Parameter, ...],
    ranges: Mapping[str, tuple[float, float]],
    rng: np.random.Generator,
) -> dict[str, float]:
    """Uniform on each parameter's scale, in its stated range or else its typical one."""
    return placed_within(parameters, ranges, rng.random(len(parameters)))


def placed_within(
    parameters: tuple[Parameter, ...], ranges: Mapping[str, tuple[float, float]], unit: Floats
) -> dict[str, float]:
    spans = tuple(
        Parameter(p.name, ranges.get(p.name) or p.typical or p.bounds, scale=p.scale)
        for p in parameters
    )
    return {p.name: x for p, x in zip(spans, Cube(spans).to_values(unit).tolist(), strict=True)}
