"""A plan's work: estimate a pool of simulated people per design, and then resample it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from latentfit.data.errors import LatentfitError, SpecError
from latentfit.data.trials import Trials
from latentfit.inference.records import Rounds
from latentfit.jobs.checks import check_ranges
from latentfit.jobs.fits import Planned, Workload
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.section import Section
from latentfit.jobs.spec import ModelSpec
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.plan.follow_up import FollowUp
from latentfit.kinds.plan.follow_up_section import FollowUpSection
from latentfit.kinds.plan.pilot import SOURCES, pilot_of
from latentfit.kinds.plan.pools import (
    SAMPLED_SCHEDULES,
    Design,
    Pools,
    designs,
    estimating,
    gathered,
    open_design,
    simulated,
)
from latentfit.kinds.plan.section import PlanSection
from latentfit.kinds.plan.settings import (
    MOST_MODELS,
    QUESTIONS,
    Asked,
    PlanSpec,
    free_parameters,
    questions,
    usual_questions,
)
from latentfit.kinds.plan.steps import MeansStep, PowerStep, PrecisionStep
from latentfit.kinds.plan.tables import concluded


class Plan(JobKind):
    """It never fits real people. Another question about the same pools reuses all their fits."""

    name = "plan"
    title = "Study plan"
    purpose = (
        "How many people and trials does a question need? Simulates people, estimates them as the "
        "study will, and gives the power with that error of measurement."
    )
    settings = PlanSpec
    steps = (MeansStep, PowerStep, PrecisionStep)
    capabilities = Capabilities(
        command="plan",
        follows=(*SOURCES, "study", name),
        starts_from_data=True,
        starts_from_nothing=True,
        takes_schedule=True,
        chooses_anew=frozenset({"response"}),
        # Never its pools' people, who may be the pilot's own.
        for_guests=(
            "power",
            "sample_sizes",
            "plan_pools",
            "taken_over.participants",
            "taken_over.cues",
            "taken_over.doubts",
        ),
        fixes_exclusions=True,
        must_match=frozenset(),
        reports_fits=False,
    )
    spec: PlanSpec

    @staticmethod
    def section(job: JobResult, *rest: Any) -> Section:
        """The one for a pilot's hypotheses, or the one for the other questions."""
        return (FollowUpSection if job.spec.stands_apart else PlanSection)(job, *rest)

    @classmethod
    def settings_after(cls, fit: Callable[[], JobResult], spec: PlanSpec) -> dict[str, Any]:
        earlier = fit()
        if isinstance(before := earlier.spec, PlanSpec):
            kept = {*PlanSpec.own_fields(), "response", "restarts"} - _stated(spec)
            kept -= {*QUESTIONS, "effect", "contrast"} if spec.asks_something else set()
            kept -= {"taken_over"} if spec.people_from == "ranges" else set()
            return {name: getattr(before, name) for name in kept}
        return pilot_of(earlier, spec)

    @classmethod
    def complete_settings(cls, spec: PlanSpec, trials: Trials | None) -> PlanSpec:
        if spec.tests:
            FollowUp.check(spec)
            return spec.model_copy(update={"tests": [each.text for each in spec.hypotheses]})
        for name in ("effect", "contrast", "visits"):
            if getattr(spec, name) not in (None, []):
                raise SpecError("this goes with a hypothesis of a pilot.", field=name)
        if len(spec.models) > MOST_MODELS:
            raise SpecError(f"a plan takes at most {MOST_MODELS}.", field="models")
        spec = cast(PlanSpec, super().complete_settings(spec, trials))
        check_ranges(spec, spec.ranges)
        source = spec.people_from or ("fit" if spec.taken_over else "ranges")
        settled = {"people_from": source, **open_design(spec, trials is not None)}
        settled |= {} if spec.asks_something else usual_questions(spec)
        spec = spec.model_copy(update=settled)
        _check_pilot(spec)
        for asked in questions(spec):
            _require_spread(spec, asked)
        return spec

    @cached_property
    def designs(self) -> list[Design]:
        """With a few schedules of a built-in task, since they take time to draw."""
        return designs(self.spec, self.trials, SAMPLED_SCHEDULES)

    @cached_property
    def questions(self) -> list[Asked]:
        return questions(self.spec)

    def first_round(self) -> list[Planned]:
        return []

    def later_work(self) -> Workload:
        spec, load = self.spec, Workload(fits=0, cpu_seconds=0)
        if spec.tests:
            return Workload.of(FollowUp(spec).steps())
        for design in self.designs:
            fitted = [entry for _, entries in self._pools() for entry in entries]
            steps = (s for e in fitted for u in design.units(0) for s in estimating(spec, e, u))
            load += Workload.of(Planned(step=step) for step in steps).times(spec.pool)
        sizes = [*spec.sizes, None]
        cohorts = (self._power_step(asked, n, {}) for asked in self.questions for n in sizes)
        return load + Workload.of(Planned(step=step) for step in cohorts).times(len(self.designs))

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        if self.spec.tests:
            yield from FollowUp(self.spec).steps() if len(rounds) == 1 else ()
        elif len(rounds) == 1:
            for design in designs(self.spec, self.trials, self.spec.pool):
                for generator, fitted in self._pools():
                    for number in range(self.spec.pool):
                        yield from simulated(self.spec, design, generator, fitted, number)
        elif len(rounds) <= 3:
            pools = gathered(rounds[1])
            for name in pools.counts["design"].unique():
                for asked in self.questions:
                    pool = self._resampled(pools, name, asked)
                    for size in self.spec.sizes if len(rounds) == 2 else [None]:
                        tag = {"design": name, "question": asked.name, "size": size}
                        yield Planned(tag=tag, step=self._power_step(asked, size, pool))

    def conclude(self, rounds: Rounds) -> Tables:
        if self.spec.tests:
            return FollowUp(self.spec).tables(rounds[1])
        records = [*rounds[2], *rounds[3]]
        for record in records:
            if record.status != "final":
                raise LatentfitError(
                    f"The cohorts of {record.tag['question']} failed: {record.note}"
                )
        return concluded(self.spec, self.designs, self.questions, gathered(rounds[1]), records)

    def _pools(self) -> Iterator[tuple[ModelSpec, list[ModelSpec]]]:
        """Each model that people are drawn from, with the models that are fitted to them."""
        compares = any(asked.test == "model" for asked in self.questions)
        for entry in self.spec.models:
            if compares or any(asked.model == entry.title for asked in self.questions):
                yield entry, self.spec.models if compares else [entry]

    def _resampled(self, pools: Pools, design: str, asked: Asked) -> dict[str, Any]:
        if asked.test != "model":
            own = pools.of_parameter(design, asked.model, asked.parameter)
            return {"true": own["true"].to_numpy(), "estimates": own["estimate"].to_numpy()}
        titles = [entry.title for entry in self.spec.models]
        evidence = [pools.of_model(design, title)[titles].to_numpy() for title in titles]
        return {
            "evidence": [np.ascontiguousarray(each) for each in evidence],
            "shares": asked.shares,
            "leader": titles.index(asked.model),
        }

    def _power_step(self, asked: Asked, size: int | None, pool: dict[str, Any]) -> PowerStep:
        request = {"test": asked.test, "effect": asked.effect, "size": size, **pool}
        return PowerStep(request=request | self.spec.model_dump(include={"cohorts", "seed"}))


def _stated(spec: PlanSpec) -> set[str]:
    return {name for name in spec.model_fields_set if getattr(spec, name) is not None}


def _check_pilot(spec: PlanSpec) -> None:
    if (spec.people_from == "ranges") != (spec.taken_over is None):
        message = (
            "typical ranges take no people over."
            if spec.taken_over
            else f"this takes a finished {spec.people_from} job. Start the plan as its follow-up."
        )
        raise SpecError(message, field="people_from")
    for entry in spec.models if spec.taken_over else ():
        assert spec.taken_over
        values, free = spec.taken_over.people.get(entry.title), free_parameters(spec, entry)
        if values is None or len(lengths := set(map(len, values.values()))) > 1 or 0 in lengths:
            message = f"{entry.title} needs a value of each parameter for each person."
            raise SpecError(message, field="taken_over")
        for name in values.keys() & free.keys():
            if not all(map(free[name].allows, values[name])):
                raise SpecError(f"{name}: {free[name].describe_limits()}.", field="taken_over")


def _require_spread(spec: PlanSpec, asked: Asked) -> None:
    pilot = spec.taken_over.people[asked.model] if spec.taken_over else {}
    values = spec.ranges.get(asked.model, {}).get(asked.parameter) or pilot.get(asked.parameter)
    if values and min(values) == max(values):
        message = f"everyone would have the same {asked.parameter}, so nothing can go with it."
        raise SpecError(message, field=asked.test)
