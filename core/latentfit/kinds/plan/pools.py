"""The designs that a plan compares, and the pools of people who are simulated on each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentfit.data.errors import LatentfitError, LimitError, parsed
from latentfit.data.trials import BREAK, Trials
from latentfit.data.units import ALL_CUES, Unit
from latentfit.inference.records import Point, Record
from latentfit.inference.request import random_stream
from latentfit.inference.step import FitStep
from latentfit.jobs.fits import Planned, fit_request, simulation_units
from latentfit.jobs.fitted import FittedPart, FittedUnit
from latentfit.jobs.spec import ModelSpec
from latentfit.kinds.plan.settings import SMALLEST_POOL, PlanSpec, free_parameters
from latentfit.kinds.plan.steps import MeansStep
from latentfit.simulation.cohort import draw_within
from latentfit.simulation.designs import TaskDesign, refuse_shaping
from latentfit.simulation.people import until_possible
from latentfit.wording import counted, joined

MOST_DESIGNS = 12
SAMPLED_SCHEDULES = 10
"""Enough to describe a design, and to size its work up."""

POOL = ["design", "model"]


@dataclass(frozen=True, eq=False)
class Design:
    name: str
    description: str
    trials: int
    """Per person and on average, over all cues, without breaks and probes."""
    schedules: list[list[Unit]]

    def units(self, person: int) -> list[Unit]:
        return self.schedules[person % len(self.schedules)]

    @property
    def ratings(self) -> int:
        return round(np.mean([sum(u.series.n_ratings for u in own) for own in self.schedules]))


def open_design(spec: PlanSpec, has_data: bool) -> dict[str, Any]:
    """Checks the design's settings, and gives those that were left open."""
    task = spec.task or (None if has_data else "reversal")
    if task is None:
        refuse_shaping(trials=spec.trials or None, contingency=spec.contingency or None)
    else:
        limit_designs(len(_variants(spec.model_copy(update={"task": task}))), "trials")
    return {"task": task}


def designs(spec: PlanSpec, trials: Trials | None, people: int) -> list[Design]:
    """A built-in task gets schedules for so many people."""
    if spec.task:
        return [_of_task(spec, trials, variant, people) for variant in _variants(spec)]
    assert trials is not None
    limit_designs(len(found := list(_of_table(spec, trials))), "sessions")
    return found


def _variants(spec: PlanSpec) -> list[TaskDesign]:
    counts: list[int | None] = [*spec.trials] or [None]
    rates: list[int | None] = [*spec.contingency] or [None]
    variants = [
        parsed(TaskDesign, {"task": spec.task, "trials": count, "contingency": rate})
        for rate, count in product(rates, counts)
    ]
    for variant in variants:
        variant.check()
    return variants


def limit_designs(count: int, field: str) -> None:
    if count > MOST_DESIGNS:
        raise LimitError(
            f"that makes {count} designs, and a plan takes {MOST_DESIGNS}.", field=field
        )


def _of_task(spec: PlanSpec, trials: Trials | None, variant: TaskDesign, people: int) -> Design:
    units = simulation_units(spec, trials, variant, people)
    name = [variant.task, *[f"{variant.contingency}%"] * bool(variant.contingency)]
    length = f", {variant.trials} trials" if variant.trials else ""
    streams = (random_stream(spec.seed, "schedule", n + 1) for n in range(SAMPLED_SCHEDULES))
    count = variant.trials or round(np.mean([_taught(variant.schedule(r)).sum() for r in streams]))
    description = f"{variant}{_fitted_cues(units)}"
    return Design(" ".join(name) + length, description, count, [[unit] for unit in units])


def _of_table(spec: PlanSpec, trials: Trials) -> Iterator[Design]:
    by_session: dict[str, dict[str, list[Unit]]] = defaultdict(lambda: defaultdict(list))
    for unit in simulation_units(spec, trials, None, spec.pool):
        by_session[unit.session][unit.participant].append(unit)
    table = trials.table[_taught(trials.table)]
    for session, people in by_session.items():
        own = table["participant"].isin(people) & table["session"].isin(
            spec.join_sessions or [session]
        )
        count = round(own.sum() / len(people))
        of_session = f" of session {session}" if session else ""
        cues = _fitted_cues([unit for units in people.values() for unit in units])
        length = counted(count, "trial") + " on average" * (len(people) > 1)
        description = f"the study's own schedules{of_session}, with {length}{cues}"
        name = f"session {session}" if session else "own schedules"
        yield Design(name, description, count, list(people.values()))


def _taught(table: pd.DataFrame) -> "pd.Series[bool]":
    return table["outcome"].notna() & (table["cue"] != BREAK)


def _fitted_cues(units: list[Unit]) -> str:
    named = dict.fromkeys(unit.cue for unit in units if unit.cue not in ("", ALL_CUES))
    return f" (fitting the {'cues' if len(named) > 1 else 'cue'} {joined(named)})" * bool(named)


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
