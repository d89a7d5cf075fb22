"""pilot.json: all that a plan needs of a finished population fit, on any computer.

It has the design, the schedules and draws of the population. It has nobody's ratings.
"""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from latentfit.data.arrays import Floats
from latentfit.data.errors import InputError, SpecError
from latentfit.data.series import Series
from latentfit.inference.design_matrix import DesignMatrix, design_of
from latentfit.inference.target import Target
from latentfit.jobs.fits import fit_request
from latentfit.jobs.regression import RegressionSpec
from latentfit.jobs.spec import Text

NAME = "pilot.json"
Rows = Annotated[list[list[FiniteFloat]], Field(min_length=1, max_length=1000)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Reported(_Part):
    """A contrast as the main analysis gave it, or as an alternative did."""

    hypothesis: Text
    contrast: Text
    contrast_words: Text
    mean: FiniteFloat
    lower: FiniteFloat
    upper: FiniteFloat
    alternative: Text = ""
    verdict: Text = ""

    @classmethod
    def each_of(cls, table: pd.DataFrame) -> list[Self]:
        rows = table.dropna(subset=["mean", "lower", "upper"]).filter(list(cls.model_fields))
        return [cls.model_validate(row) for row in rows.to_dict("records")]


class FittedPopulation(_Part):
    settings: RegressionSpec
    """With its one model."""
    series: dict[Text, list[Text | FiniteFloat]]
    """By column: each series' participant, session, cue and covariates."""
    schedules: list[dict[str, Any]]
    schedule_of: list[int] = Field(min_length=1, max_length=10_000)
    coefficients: Rows
    """`[draw, term]`, with one parameter's terms after another's."""
    spreads: list[Rows] = Field(min_length=1, max_length=2)
    """`[level, draw, figure]`: the SDs, and then the correlations' lower triangle by rows."""
    rate_points: list[list[FiniteFloat]] = []
    rates: dict[Text, list[FiniteFloat | None]] = {}
    """The implied learning rates at those values of z."""
    converged: bool
    reported: list[Reported] = []

    def require_sound(self) -> None:
        try:
            terms = sum(len(design.terms) for design in self.designs().values())
            sound = (
                np.shape(self.coefficients) == (len(self.covariances()), terms)
                and len(self.targets()) == len(self.table())
                and (np.linalg.eigvalsh(self.covariances()) > 0).all()
            )
        except InputError:
            raise
        except (LookupError, TypeError, ValueError):
            sound = False
        if not sound:
            raise SpecError(f"The parts of {NAME} do not fit together. Save the results again.")

    @property
    def title(self) -> str:
        return self.settings.models[0].title

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.series)

    def target(self, schedule: int = 0) -> Target:
        series = Series.from_json(self.schedules[schedule])
        return fit_request(self.settings, self.settings.models[0], series)

    def targets(self) -> list[Target]:
        """Of each series. Its ratings say only which trials were rated."""
        made = [self.target(number) for number in range(len(self.schedules))]
        return [made[number] for number in self.schedule_of]

    def designs(self) -> dict[str, DesignMatrix]:
        """By free parameter."""
        spec, table = self.settings, self.table()
        stated = {p.name: spec.formula_of(p.name)[0] for p in self.target().free}
        made = {
            formula: design_of(formula, table, spec.reference, whole_numbers="scores")
            for formula in set(stated.values())
        }
        return {name: made[formula] for name, formula in stated.items()}

    def covariances(self, *, at_means: bool = False) -> Floats:
        """`[draw, level, parameter, parameter]`: of people, and then of their series."""
        spreads, size = np.swapaxes(self.spreads, 0, 1), len(self.target().free)
        spreads = spreads.mean(axis=0, keepdims=True) if at_means else spreads
        sds, pairs = spreads[..., :size], spreads[..., size:]
        rows, columns = (each[: pairs.shape[-1]] for each in np.tril_indices(size, -1))
        matrix = np.zeros((*sds.shape, size)) + np.eye(size)
        matrix[..., rows, columns] = matrix[..., columns, rows] = pairs
        return np.asarray(matrix * sds[..., None] * sds[..., None, :])


class PilotFile(_Part):
    populations: list[FittedPopulation] = Field(min_length=1)
    """The one that best predicts a new person comes first."""
    reading: dict[str, Any] = {}
    other_responses: list[Text] = []
    """Those that a study also weighed."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / NAME).is_file():
            raise SpecError(
                f"{folder} is not the results folder of a study or a population fit, since it has "
                f"no {NAME}. Run `latentfit study` or `latentfit population`, and give its --out."
            )
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            why = error.errors()[0]["msg"]
            raise SpecError(f"{path} cannot be read ({why}). Save the results again.") from None

    def content(self) -> bytes:
        return self.model_dump_json().encode()
