"""The series on which a job simulates people."""

from dataclasses import replace

from latentfit.data.errors import TableError
from latentfit.data.trials import Trials
from latentfit.data.units import Unit, answers_in, split
from latentfit.jobs.fits import job_response, job_units
from latentfit.jobs.spec import JobSpec
from latentfit.simulation.designs import TASKS, TaskDesign, asking_for

MOST_SCHEDULES = 100


def simulation_units(
    spec: JobSpec, trials: Trials | None, design: TaskDesign | None, people: int
) -> list[Unit]:
    """The outcomes, and the pattern of missing ratings: of a built-in task, or else of the table.

    On a task, models that fit each cue apart get only the cue that has most to teach.
    """
    response = job_response(spec)
    if design:
        schedules = design.schedules(min(people, MOST_SCHEDULES), spec.seed)
        if trials and not trials.is_schedule:
            response.require(answers_in(trials))
        if trials:
            schedules = replace(schedules, levels=trials.levels)
        cues = [TASKS[design.task]] if is_per_cue(spec) else None
        marked = asking_for(response.takes[0], schedules)
        units = split(marked, spec.models, cues=cues, response=response)
    else:
        assert trials is not None
        marked = asking_for(response.takes[0], trials) if trials.is_schedule else trials
        units = [unit for unit in job_units(spec, marked) if unit.participant not in spec.exclude]
    if not (rated := [unit for unit in units if unit.series.n_ratings]):
        raise TableError("No series with ratings is left to simulate on.")
    return rated


def is_per_cue(spec: JobSpec) -> bool:
    return all(entry.scope == "cue" for entry in spec.models)
