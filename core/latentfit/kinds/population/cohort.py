"""The series that one model's population is made of, and the regression of each parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.analysis.hypotheses import LEARNING_RATES, Hypothesis, Quantity
from latentfit.data.arrays import Floats
from latentfit.data.errors import LimitError, SpecError
from latentfit.data.trials import Trials
from latentfit.data.units import Unit
from latentfit.inference.design_matrix import (
    RELIABILITY,
    SD_PERSON,
    SD_SERIES,
    DesignMatrix,
    as_text,
    design_of,
    lacking,
)
from latentfit.inference.population.hierarchy import Hierarchy
from latentfit.inference.target import Target
from latentfit.jobs.fits import fit_request, with_covariates
from latentfit.jobs.regression import cell_name
from latentfit.jobs.spec import ModelSpec
from latentfit.kinds.population.draws import Draws
from latentfit.kinds.population.settings import PopulationSpec

MOST_SERIES, MOST_SAMPLED_SERIES = 3000, 300


@dataclass(frozen=True, eq=False)
class Cohort:
    model: str
    units: list[Unit]
    targets: list[Target]
    table: pd.DataFrame
    """A row for each series, with its covariates."""
    designs: dict[str, DesignMatrix]
    """By free parameter."""
    left_out: pd.DataFrame
    hierarchy: Hierarchy

    @classmethod
    def of(
        cls, spec: PopulationSpec, entry: ModelSpec, trials: Trials, units: Sequence[Unit]
    ) -> Self:
        kept = (unit for unit in units if unit.participant not in spec.exclude)
        parts = [part for unit in kept for part, _ in unit.parts(entry)]
        if not any(part.series.n_ratings for part in parts):
            raise SpecError("there is no rating to score in these participants, sessions and cues.")
        first = fit_request(spec, entry, parts[0].series)
        if not first.free:
            raise SpecError(f"{entry.title} has no free parameter.", field="models")
        most = MOST_SAMPLED_SERIES if first.is_sampled else MOST_SERIES
        if len(parts) > most:
            raise LimitError(
                f"{entry.title} has {len(parts):,} series here, and its population may have "
                f"{most:,}. Choose fewer cues or sessions, or share parameters across cues."
            )

        keys = pd.DataFrame([part.key for part in parts], columns=SERIES)
        table = with_covariates(spec, trials, keys)
        stated = {parameter.name: spec.formula_of(parameter.name) for parameter in first.free}
        formulas = dict(stated.values())
        for formula, field in formulas.items():
            lacking(table, [formula], field)
        reasons = lacking(table, formulas).map(lambda names: names and f"It lacks {names}.")
        reasons[np.array([not part.series.n_ratings for part in parts])] = "It has no rating."
        used = (reasons == "").to_numpy()
        table = table[used].reset_index(drop=True)
        parts = [part for part, is_used in zip(parts, used, strict=True) if is_used]
        made = {
            f: design_of(f, table, spec.reference, field, spec.whole_numbers)
            for f, field in formulas.items()
        }
        designs = {name: made[formula] for name, (formula, _) in stated.items()}
        person = pd.factorize(table["participant"])[0].astype(np.int64)
        learned = len(designs.keys() & {parameter.name for parameter in first.model.parameters})
        correlated = learned if spec.covariance == "full" and learned > 1 else 0
        priors = spec.effect_prior, spec.spread_prior
        return cls(
            entry.title,
            parts,
            [fit_request(spec, entry, part.series) for part in parts],
            table,
            designs,
            keys.assign(model=entry.title, reason=reasons)[~used],
            Hierarchy.of(list(designs.values()), person, *priors, correlated),
        )

    def named(self, draws: Draws) -> dict[tuple[str, str], Floats]:
        """Each effect's `[chain, draw]`, by parameter and term."""
        levels = self.hierarchy.levels
        found: dict[tuple[str, str], Floats] = {}
        for number, (name, design) in enumerate(self.designs.items()):
            terms = (*design.terms, SD_PERSON, SD_SERIES, *[RELIABILITY] * (not self.mixes_cues))
            own = draws.of_terms(number, len(design.terms), levels)
            found |= {(name, term): values for term, values in zip(terms, own, strict=False)}
        return found

    @cached_property
    def mixes_cues(self) -> bool:
        """Whether anyone has several series in one session."""
        return bool(self.table.duplicated(["participant", "session"]).any())

    @property
    def retests_cues(self) -> bool:
        """Whether its reliability must be taken cue by cue."""
        sessions = self.table.groupby("participant")["session"].nunique()
        return self.mixes_cues and bool(sessions.max() > 1)

    @property
    def learned(self) -> list[str]:
        """The model's own free parameters, which come before the response's."""
        of_response = {parameter.name for parameter in self.targets[0].response.parameters}
        return [name for name in self.designs if name not in of_response]

    def focus(self, quantity: Quantity) -> tuple[int, ...]:
        """The places of the parameters that it depends on."""
        tie, names = self.targets[0].tie, set()
        for name in quantity.names:
            names |= set(self.learned) if name in LEARNING_RATES else {tie.get(name, name)}
        return tuple(place for place, name in enumerate(self.designs) if name in names)

    def foci(self, hypotheses: Sequence[Hypothesis]) -> list[tuple[int, ...]]:
        return list(dict.fromkeys(self.focus(each.measured) for each in hypotheses))

    def cells(self, *parameters: str) -> list[str]:
        """Each series' cell of the labels: of these parameters' formulas, or of them all."""
        designs = [self.designs[name] for name in parameters or self.designs]
        names = dict.fromkeys(label.name for design in designs for label in design.labels)
        levels = pd.DataFrame({name: as_text(self.table[name]) for name in names}, self.table.index)
        return [cell_name(dict(zip(names, row, strict=True))) for row in levels.to_numpy()]
