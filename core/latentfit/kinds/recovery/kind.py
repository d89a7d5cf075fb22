"""A recovery's work: draw people, simulate them, and fit every model to each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy

from latentfit.analysis.comparison import SERIES, comparable_scores
from latentfit.data.errors import LatentfitError, SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.trials import Trials
from latentfit.data.units import Unit
from latentfit.inference.records import Point, Record, Rounds, estimates_by_key
from latentfit.inference.request import FitRequest, random_stream
from latentfit.jobs.checks import check_ranges
from latentfit.jobs.fits import (
    Planned,
    Workload,
    fit_request,
    job_response,
    plan_unit,
    repeated_fits,
    simulation_units,
)
from latentfit.jobs.fitted import FittedPart, FittedUnit
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.spec import ModelSpec
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.recovery.section import RecoverySection
from latentfit.kinds.recovery.settings import RecoverySpec
from latentfit.simulation.cohort import draw_within
from latentfit.simulation.people import until_possible


class Recovery(JobKind):
    name = "recovery"
    title = "Recovery"
    purpose = (
        "Can this design tell the models apart, and find their parameters? Simulates people from "
        "each model and fits them again."
    )
    settings = RecoverySpec
    section = RecoverySection
    capabilities = Capabilities(
        command="recover",
        for_guests=("recovery_simulations", "recovery_points"),
        fixes_exclusions=True,
        takes_schedule=True,
        thoroughness=("n_simulations", "effort"),
    )
    spec: RecoverySpec

    @classmethod
    def complete_settings(cls, spec: RecoverySpec, trials: Trials | None) -> RecoverySpec:
        if trials and trials.is_schedule:
            if spec.generators not in (None, "ranges"):
                message = f"{spec.generators!r} draws from fits, and this table has no ratings."
                raise SpecError(message, field="generators")
            spec = spec.model_copy(update={"generators": "ranges"})
        spec = cast(RecoverySpec, super().complete_settings(spec, trials))
        response = job_response(spec)
        lacks_drift = response.takes[0] == "graded" and not response.drifts
        settled = spec.left_open(trials is not None, lacks_drift)
        check_ranges(spec, spec.ranges)
        return spec.model_copy(update=settled)

    def first_round(self) -> list[Planned]:
        return [] if self.spec.generators == "ranges" else super().first_round()

    @cached_property
    def schedules(self) -> list[Unit]:
        """The outcomes, and the pattern of missing ratings, on which people are simulated."""
        return simulation_units(self.spec, self.trials, self.spec.design, self.spec.n_simulations)

    def later_work(self) -> Workload:
        simulations = self.spec.n_simulations * len(self.spec.models)
        return repeated_fits(self.spec, self.schedules, simulations / len(self.schedules))

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        if len(rounds) > 1:
            return
        spec, observed = self.spec, rounds[0]
        included = [record for record in observed if record.participant not in spec.exclude]
        order = random_stream(spec.seed, "schedules").permutation(len(self.schedules))
        for entry in spec.models:
            fitted = [record for record in included if record.model == entry.title]
            autocorrelations = self._autocorrelations(entry, fitted)
            for number in range(spec.n_simulations):
                rng = random_stream(spec.seed, "recovery", entry.title, number)
                unit = self.schedules[order[number % len(order)]]
                person = until_possible(partial(self._person, entry, unit, fitted, rng))
                correlation = autocorrelations.get(unit.key)
                if correlation is None:
                    correlation = float(rng.choice(list(autocorrelations.values())))
                yield from plan_unit(
                    spec,
                    person.simulate(correlation, rng),
                    generator=entry.title,
                    simulation=number,
                    truth={part.unit.cue: part.parameters for part in person.parts},
                    single_state=_never_leaves_first_state(person),
                )

    def conclude(self, rounds: Rounds) -> Tables:
        simulations = defaultdict(list)
        for record in rounds[-1]:
            simulations[record.tag["generator"], record.tag["simulation"]].append(record)
        fixed = {entry.title: entry.held for entry in self.spec.models}

        bics: list[tuple[Any, ...]] = []
        points: list[tuple[Any, ...]] = []
        for (generator, number), records in simulations.items():
            tag = records[0].tag
            for key, by_model in comparable_scores(records).items():
                bics += [
                    (
                        *key,
                        generator,
                        number,
                        tag["single_state"],
                        fitted,
                        own.bic,
                        own.bic_variance**0.5,
                    )
                    for fitted, own in by_model.items()
                ]
                points += [
                    (*key, generator, number, name, true, record.estimate.parameters[name])
                    for record in records
                    if record.model == generator and record.estimate
                    for name, true in tag["truth"][record.cue].items()
                    if name not in fixed[generator]
                ]
        return {
            "recovery_simulations": pd.DataFrame(
                bics,
                columns=[
                    *SERIES,
                    "generator",
                    "simulation",
                    "single_state",
                    "fitted",
                    "bic",
                    "bic_se",
                ],
            ),
            "recovery_points": pd.DataFrame(
                points, columns=[*SERIES, "model", "simulation", "parameter", "true", "recovered"]
            ),
        }

    def _autocorrelations(
        self, entry: ModelSpec, fitted: Sequence[Record]
    ) -> dict[tuple[str, str, str], float]:
        if self.spec.noise == "independent" or self.spec.autocorrelation is not None:
            return {unit.key: self.spec.autocorrelation or 0.0 for unit in self.schedules}
        estimates = estimates_by_key(fitted)
        people = (FittedUnit.find(self.spec, entry, unit, estimates) for unit in self.units)
        return {person.unit.key: person.matching_autocorrelation() for person in people if person}

    def _person(
        self, entry: ModelSpec, unit: Unit, fitted: Sequence[Record], rng: np.random.Generator
    ) -> FittedUnit:
        parts = []
        for part, positions in unit.parts(entry):
            request = fit_request(self.spec, entry, part.series)
            if self.spec.generators == "ranges":
                ranges = {**entry.bounds, **self.spec.ranges.get(entry.title, {})}
                drawn = draw_within(request.free, ranges, rng)
            else:
                drawn = self._draw_like(request, _pool(entry, fitted, part.cue), rng)
            truth = request.point(request.free_values(drawn))
            parts.append(FittedPart.of(self.spec, entry, part, positions, truth))
        return FittedUnit(unit, parts)

    def _draw_like(self, request: FitRequest, pool: list[Point], rng: np.random.Generator) -> Point:
        if self.spec.generators == "resample":
            return pool[rng.integers(len(pool))]
        return {
            p.name: _truncated_normal(p, [point[p.name] for point in pool], rng)
            for p in request.free
        }


def _pool(entry: ModelSpec, fitted: Sequence[Record], cue: str) -> list[Point]:
    """The fitted vectors of this cue: people learn a stable cue and a reversing one differently."""
    found = [(record.cue, record.estimate.parameters) for record in fitted if record.estimate]
    if not found:
        raise LatentfitError(f"No fit of {entry.title} is left to draw parameters from.")
    return [point for its_cue, point in found if its_cue == cue] or [point for _, point in found]


def _truncated_normal(parameter: Parameter, values: list[float], rng: np.random.Generator) -> float:
    if np.ptp(values) == 0:
        return values[0]
    mean, sd = np.mean(values), np.std(values, ddof=1)
    low, high = (np.array(parameter.bounds) - mean) / sd
    drawn = scipy.stats.truncnorm.ppf(rng.random(), low, high, loc=mean, scale=sd)
    return float(np.clip(drawn, *parameter.bounds))


def _never_leaves_first_state(person: FittedUnit) -> bool | None:
    if not person.parts[0].request.model.creates_states:
        return None
    return all(np.all(part.prediction.state == 1) for part in person.parts)
