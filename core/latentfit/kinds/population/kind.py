"""A population job's work: separate fits and starts, rounds of the chains, and then checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from latentfit.data.arrays import Floats
from latentfit.data.errors import LatentfitError
from latentfit.data.selection import require_known
from latentfit.data.trials import Trials
from latentfit.data.units import Unit
from latentfit.inference.population.convergence import is_within_reach, shortfall
from latentfit.inference.population.sites import Sites
from latentfit.inference.records import Record, Rounds, estimates_by_key
from latentfit.inference.request import digest, random_stream
from latentfit.inference.step import Step
from latentfit.jobs.evidence.predictive import REPEATS, changing_states
from latentfit.jobs.evidence.sampling import short_searches
from latentfit.jobs.fits import Planned, Workload
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import GROUPS, Draws, of_stage, warm_up
from latentfit.kinds.population.hypotheses import Reportable, require_answerable
from latentfit.kinds.population.new_people import STEP_SERIES, PeopleStep, comparison, people_steps
from latentfit.kinds.population.rates import SCHEDULES, RateStep, rate_steps
from latentfit.kinds.population.section import PopulationSection
from latentfit.kinds.population.settings import PopulationSpec
from latentfit.kinds.population.steps import (
    ChainStep,
    CheckStep,
    StartStep,
    start_effort,
    sweep_seconds,
)
from latentfit.kinds.population.summaries import summarised
from latentfit.responses.registry import get_response

STEP_SECONDS, LONGEST_STEP_SECONDS = 10, 40
# Every step stores the chains' state, which is large where sweeps are slow.
STEP_SWEEPS = (128, 512)
FIRST_SWEEPS, USUAL_SWEEPS = 192, 300
GROWTH = (1.2, 2.0)
"""By how many times a run that has not converged is lengthened, at least and at most."""
OVERTIME = 2
"""A full run goes past its most sweeps while it looks set to converge within so many times that."""


class Population(JobKind):
    name = "population"
    title = "Population fit"
    purpose = (
        "Do my groups differ, and is it reliable? Estimates the people and the effects of groups, "
        "sessions and scores together, with intervals."
    )
    settings = PopulationSpec
    section = PopulationSection
    steps = (StartStep, ChainStep, CheckStep, PeopleStep, RateStep)
    capabilities = Capabilities(
        command="population",
        starts_from_data=True,
        chooses_anew=frozenset({"response"}),
        fixes_exclusions=True,
        uses_covariates=True,
        reports_fits=False,
    )
    spec: PopulationSpec

    @classmethod
    def complete_settings(cls, spec: PopulationSpec, trials: Trials | None) -> PopulationSpec:
        spec = cast(PopulationSpec, super().complete_settings(spec, trials))
        shared = get_response(str(spec.response), spec.response_options).parameters
        spec.check_wording()
        free = (
            parameter.name
            for entry in spec.models
            for parameter in entry.model.parameters + shared
            if parameter.name not in entry.held
        )
        require_known(spec.formulas, free, "formulas", "free parameter")
        return spec

    @cached_property
    def cohorts(self) -> list[Cohort]:
        assert self.trials is not None
        return [Cohort.of(self.spec, entry, self.trials, self.units) for entry in self.spec.models]

    def first_round(self) -> list[Planned]:
        """The separate fits only start the chains, and stand beside their estimates."""
        return short_searches(self.spec, self.units)

    def later_work(self) -> Workload:
        require_answerable(self.spec, self.cohorts)
        count, seconds = 0, 0.0
        for cohort in self.cohorts:
            sweeps = min(USUAL_SWEEPS, self.spec.most_sweeps)
            count += 2 * len(cohort.targets) + GROUPS * -(-sweeps // _stride(cohort))
            seconds += GROUPS * sweeps * sweep_seconds(cohort.targets)
            seconds += sum(s([t]).seconds for t in cohort.targets for s in (StartStep, CheckStep))
            seconds += PeopleStep(cohort.targets).seconds
            seconds += sum(RateStep([t]).seconds for t in cohort.targets[:SCHEDULES])
            count += len(cohort.targets[::STEP_SERIES] + cohort.targets[:SCHEDULES])
        return Workload(fits=count, cpu_seconds=seconds)

    def next_round(self, rounds: Rounds) -> list[Planned]:
        if len(rounds) == 1:
            return [step for cohort in self.cohorts for step in self._starts(cohort, rounds)]
        _require_no_failure(rounds[-1])
        if rounds[-1][0].tag["stage"] == CheckStep.name:
            return []
        running = {record.model for record in rounds[-1]}
        more = [p for s in self.cohorts if s.model in running for p in self._chains(s, rounds)]
        return more or [step for cohort in self.cohorts for step in self._checks(cohort, rounds)]

    def _starts(self, cohort: Cohort, rounds: Rounds) -> Iterator[Planned]:
        estimates = estimates_by_key(rounds[0])
        effort = start_effort(cohort.targets[0]) * min(1, self.spec.effort)
        for unit, target in zip(cohort.units, cohort.targets, strict=True):
            best = estimates.get((*unit.key, cohort.model))
            start = target.free_values(best.parameters) if best else None
            request = {"seed": self.spec.seed, "effort": effort, "start": start}
            yield _of_series(cohort, unit, StartStep([target], request))

    def _chains(self, cohort: Cohort, rounds: Rounds) -> Iterator[Planned]:
        last = of_stage(rounds, cohort.model, ChainStep.name)[-GROUPS:]
        done = last[0].tag["end"] if last else 0
        wanted, most = FIRST_SWEEPS, self.spec.most_sweeps
        if done >= FIRST_SWEEPS:
            awaited = np.array(self._awaited(cohort, Draws(rounds, cohort.model)))
            if not (times := shortfall(awaited)):
                return
            wanted = round(done * np.clip(times, *GROWTH))
            is_over = done >= most and self.spec.effort >= 1
            if is_over and is_within_reach(awaited, OVERTIME * most / done):
                most *= OVERTIME
        if done >= most:
            return
        starts = [record.load_output() for record in of_stage(rounds, cohort.model, StartStep.name)]
        hierarchy, end = cohort.hierarchy, min(wanted, done + _stride(cohort), most)
        shared = {
            "hierarchy": asdict(hierarchy),
            "sites": Sites.joined([Sites(*start["sites"]) for start in starts]),
            "emulators": [start["emulator"] for start in starts if start["emulator"]],
            "starts": None if last else np.array([start["places"] for start in starts]),
            "sweeps": end - done,
        }
        for group in range(GROUPS):
            state = last[group].load_output()["state"] if last else None
            request = shared | {"state": state, "key": digest([self.spec.seed, group])}
            tag = {"stage": ChainStep.name, "group": group, "end": end, "warm_up": warm_up(end)}
            yield Planned(model=cohort.model, tag=tag, step=ChainStep(cohort.targets, request))

    def _awaited(self, cohort: Cohort, draws: Draws) -> list[Floats]:
        """All that must converge before the chains stop, each as `[chain, draw]`."""
        if self.abridged:
            # The answers converge long before the SDs on a rival model's ridges do. An intercept
            # lies on those ridges too, and hardly moves a difference.
            places = {place for focus in cohort.foci(self.spec.hypotheses) for place in focus}
            first = int(all(each.columns for each in self.spec.hypotheses))
            own = (draws.coefficients[p, cohort.hierarchy.used[p]] for p in sorted(places))
            return [row for rows in own for row in rows[min(first, len(rows) - 1) :]]
        pairs = draws.correlations[:, *np.tril_indices(cohort.hierarchy.correlated, -1)]
        return [*cohort.named(draws).values(), *np.concatenate(pairs)]

    def _checks(self, cohort: Cohort, rounds: Rounds) -> Iterator[Planned]:
        """Every series gets the same draws, so that a repeat is one of the whole study."""
        assert self.trials is not None
        draws = Draws(rounds, cohort.model)
        z = draws.z
        picked = random_stream(self.spec.seed, "repeats").permutation(z.shape[2])[:REPEATS]
        starts = of_stage(rounds, cohort.model, StartStep.name)
        for unit, target, own, start in zip(cohort.units, cohort.targets, z, starts, strict=True):
            request = {
                "z": np.ascontiguousarray(own[:, picked].T),
                "states": changing_states(self.trials, unit),
                "emulator": start.load_output()["emulator"] if target.is_sampled else None,
            }
            yield _of_series(cohort, unit, CheckStep([target], request))
        yield from people_steps(cohort, draws, rounds, Reportable.of(self.spec, cohort).foci)
        yield from rate_steps(cohort, draws, self.spec.seed)

    def conclude(self, rounds: Rounds) -> Tables:
        parts = defaultdict(list)
        for cohort in self.cohorts:
            for name, table in summarised(self.spec, cohort, rounds).items():
                parts[name].append(table)
        whole = {
            name: pd.concat([t for t in tables if len(t)] or tables, ignore_index=True)
            for name, tables in parts.items()
        }
        return whole | {"population_comparison": comparison(whole)}


def _require_no_failure(records: Sequence[Record]) -> None:
    """A population can do without a separate fit, but without no later step."""
    for record in records:
        if record.status != "final":
            who = f" on {record.participant!r}" if record.participant else ""
            raise LatentfitError(f"Sampling {record.model} failed{who}: {record.note}")


def _stride(cohort: Cohort) -> int:
    seconds = sweep_seconds(cohort.targets)
    wanted = np.clip(STEP_SECONDS / seconds, *STEP_SWEEPS)
    return max(1, int(min(wanted, LONGEST_STEP_SECONDS / seconds)))


def _of_series(cohort: Cohort, unit: Unit, step: Step) -> Planned:
    return Planned(
        participant=unit.participant,
        session=unit.session,
        cue=unit.cue,
        model=cohort.model,
        tag={"stage": step.name},
        step=step,
    )
