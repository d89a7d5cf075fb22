"""Simulating a design's pools, and reading their estimates back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentfit.data.errors import LatentfitError
from latentfit.data.units import Unit
from latentfit.inference.records import Point, Record
from latentfit.inference.request import random_stream
from latentfit.inference.step import FitStep
from latentfit.jobs.fits import Planned, fit_request
from latentfit.jobs.fitted import FittedPart, FittedUnit
from latentfit.jobs.spec import ModelSpec
from latentfit.kinds.plan.designs import Design
from latentfit.kinds.plan.questions import free_parameters
from latentfit.kinds.plan.settings import SMALLEST_POOL, PlanSpec
from latentfit.kinds.plan.steps import MeansStep
from latentfit.simulation.cohort import draw_within
from latentfit.simulation.people import until_possible

POOL = ["design", "model"]


def simulated(
    spec: PlanSpec, design: Design, generator: ModelSpec, fitted: Sequence[ModelSpec], number: int
) -> Iterator[Planned]:
    """One person's estimates. The person of that number is the same in every design."""
    rng = random_stream(spec.seed, "plan", generator.title, number)
    truth, parts = until_possible(partial(_person, spec, generator, design.units(number), rng))
    tag = {"design": design.name, "generator": generator.title, "person": number, "truth": truth}
    for each in parts:
        rated = each.simulate(0.0, rng)
        for entry in fitted:
            for step in estimating(spec, entry, rated):
                yield Planned(model=entry.title, tag=tag, step=step)


def estimating(spec: PlanSpec, entry: ModelSpec, unit: Unit) -> Iterator[FitStep | MeansStep]:
    for part, _ in unit.parts(entry):
        if part.series.n_ratings:
            fit = fit_request(spec, entry, part.series)
            request = {
                name: getattr(fit, name) for name in ("seed", "effort", "search", "restarts")
            }
            yield MeansStep([fit], request) if spec.estimator == "posterior" else FitStep([fit])


def _person(
    spec: PlanSpec, entry: ModelSpec, units: Sequence[Unit], rng: np.random.Generator
) -> tuple[Point, list[FittedUnit]]:
    """With the same parameters for all their cues."""
    stated = spec.ranges.get(entry.title, {})
    drawn = draw_within(tuple(free_parameters(spec, entry).values()), entry.bounds | stated, rng)
    if pilot := spec.taken_over and spec.taken_over.people[entry.title]:
        row = rng.integers(len(next(iter(pilot.values()))))
        drawn |= {name: pilot[name][row] for name in drawn if name in pilot and name not in stated}
    target = fit_request(spec, entry, units[0].series)
    truth = target.point(target.free_values(drawn))
    return drawn, [
        FittedUnit(unit, [FittedPart.of(spec, entry, *part, truth) for part in unit.parts(entry)])
        for unit in units
    ]


class Outcome(NamedTuple):
    estimates: Point
    log_evidence: float
    settled: bool


def _outcome(record: Record) -> Outcome:
    if record.estimate:
        return Outcome(record.estimate.parameters, -record.estimate.bic / 2, True)
    output = record.load_output()
    return Outcome(output["means"], output["log_evidence"], output["settled"])


class Pools(NamedTuple):
    parameters: pd.DataFrame
    evidence: pd.DataFrame
    counts: pd.DataFrame

    def of_parameter(self, design: str, model: str, name: str) -> pd.DataFrame:
        own = _of_pool(self.parameters, design, model)
        return own[own["parameter"] == name]

    def of_model(self, design: str, model: str) -> pd.DataFrame:
        """The log evidence, with a column for each fitted model."""
        own = _of_pool(self.evidence, design, model)
        return own.pivot(index="person", columns="fitted", values="log_evidence")


def _of_pool(table: pd.DataFrame, design: str, model: str) -> pd.DataFrame:
    return table[(table["design"] == design) & (table["model"] == model)]


def gathered(records: Sequence[Record]) -> Pools:
    """A person's estimates are averaged over their series, and their evidence is summed.

    Someone with a failed fit is left out.
    """
    people: dict[tuple[str, str, int], list[Record]] = defaultdict(list)
    for record in records:
        people[record.tag["design"], record.tag["generator"], record.tag["person"]].append(record)
    parameters, evidence, counts = [], [], []
    for key, own in people.items():
        if failed := [record for record in own if record.status != "final"]:
            counts.append((*key[:2], 0, 1, 0, 0, failed[0].note))
            continue
        by_model = defaultdict(list)
        for record in own:
            by_model[record.model].append(_outcome(record))
        parameters += [
            (*key, name, true, float(np.mean([each.estimates[name] for each in by_model[key[1]]])))
            for name, true in own[0].tag["truth"].items()
        ]
        evidence += [(*key, m, sum(x.log_evidence for x in xs)) for m, xs in by_model.items()]
        unsettled = not all(each.settled for outcomes in by_model.values() for each in outcomes)
        counts.append((*key[:2], 1, 0, int(unsettled), len(by_model[key[1]]), None))

    figures = ["people", "lost", "unsettled"]
    by_pool = pd.DataFrame(counts, columns=[*POOL, *figures, "series", "note"]).groupby(
        POOL, sort=False
    )
    for (design, model), rows in by_pool:
        if rows["people"].sum() < SMALLEST_POOL / 2:
            why = rows["note"].dropna().iloc[0]
            raise LatentfitError(f"Most fits to people of {model} failed on {design}: {why}")
    return Pools(
        pd.DataFrame(parameters, columns=[*POOL, "person", "parameter", "true", "estimate"]),
        pd.DataFrame(evidence, columns=[*POOL, "person", "fitted", "log_evidence"]),
        by_pool[figures].sum().join(by_pool["series"].max()).reset_index(),
    )
