"""The designs that a plan compares: variants of a built-in task, or a table's sessions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from latentfit.data.errors import LimitError, parsed
from latentfit.data.trials import BREAK, Trials
from latentfit.data.units import ALL_CUES, Unit
from latentfit.inference.request import random_stream
from latentfit.jobs.schedules import simulation_units
from latentfit.kinds.plan.settings import PlanSpec
from latentfit.simulation.designs import TaskDesign, refuse_shaping
from latentfit.wording import counted, joined

MOST_DESIGNS = 12
SAMPLED_SCHEDULES = 10
"""Enough to describe a design, and to size its work up."""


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
