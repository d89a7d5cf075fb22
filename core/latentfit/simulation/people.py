"""Simulated people on a built-in task."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from latentfit.data.errors import ImpossibleError, SpecError
from latentfit.data.parameters import Cube, Parameter
from latentfit.data.selection import require_known
from latentfit.data.series import LEVELS_COLUMN, NO_SCALE, Answers
from latentfit.data.trials import Trials
from latentfit.data.units import Unit, naming_the_trial, split
from latentfit.inference.request import random_stream
from latentfit.models.base import Model, checked_values
from latentfit.models.registry import get_model, response_for
from latentfit.reading import read_trials
from latentfit.responses.base import Response
from latentfit.simulation.noise import autoregressive_noise
from latentfit.simulation.tasks import conditioning_schedule, reversal_schedule

TASKS = {"reversal": "reversal", "conditioning": "CS+"}
"""The built-in tasks, each with the cue on which a per-cue model has most to learn."""
MAX_PARTICIPANTS = 100_000
MOST_DRAWS = 200

Drawn = TypeVar("Drawn")


def simulate(
    task: str,
    model: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    participants: int = 1,
    seed: int = 0,
    response: str | None = None,
    autocorrelation: float = 0.0,
    contingency: int = 75,
    experiment: int = 3,
    **options: Any,
) -> pd.DataFrame:
    """A trial table of simulated people, with their true parameters as `true_*` covariates.

    A parameter that is not given takes the model's preset or, without one, is drawn per person
    from its typical range. `sigma` is 0.1 unless given, and 0 gives noise-free ratings.
    `contingency` (60, 75 or 90) and `experiment` (1 to 3) shape the reversal task. Further
    arguments are the response's options. A person whose parameters are impossible is drawn again.
    """
    if not isinstance(task, str):
        message = f"name a built-in task: {' or '.join(TASKS)}. For a table, use `recover`."
        raise SpecError(message, field="task")
    learner = get_model(model)
    scatter = response_for(learner, response, options)
    if not 1 <= participants <= MAX_PARTICIPANTS:
        raise SpecError(f"must lie between 1 and {MAX_PARTICIPANTS:,}.", field="participants")
    if not -1 < autocorrelation < 1:
        raise SpecError("must lie between -1 and 1.", field="autocorrelation")

    trials = task_trials(task, participants, seed, contingency, experiment)
    table = trials.table
    ratings = np.full(len(table), np.nan)

    def rate(units: list[Unit], rng: np.random.Generator) -> dict[str, Any]:
        truth = _person(learner, scatter, parameters or {}, rng)
        for unit in units:
            series = unit.series
            with naming_the_trial(unit, trials):
                if truth.get("sigma") == 0 and "graded" in scatter.takes:
                    expectancy = learner.predict(truth, series).expectancy
                    ratings[unit.rows] = np.where(series.rated, expectancy, np.nan)
                else:
                    stream = random_stream(seed, "noise", unit.key)
                    noise = autoregressive_noise(series.rated, autocorrelation, stream)
                    ratings[unit.rows] = learner.simulate(truth, series, scatter, noise).ratings
        return truth

    truths = {
        person: until_possible(partial(rate, list(units), random_stream(seed, "truth", person)))
        for person, units in groupby(split(trials, [learner]), lambda unit: unit.participant)
    }

    layout = ["participant", "phase", "cue", "trial", "state", "outcome"]
    used = [column for column in layout if (table[column] != "").any()]
    people = table[used].astype({"participant": str, "cue": str, "trial": int, "outcome": "Int64"})
    true_values = pd.DataFrame.from_dict(truths, orient="index").add_prefix("true_")
    marked = {LEVELS_COLUMN: NO_SCALE} if scatter.takes[0] == "amplitude" else {}
    return people.assign(rating=ratings, **marked).join(true_values, on="participant")


def until_possible(draw: Callable[[], Drawn]) -> Drawn:
    """Draw again while the model holds the drawn parameters impossible."""
    for _ in range(MOST_DRAWS - 1):
        with suppress(ImpossibleError):
            return draw()
    return draw()


def asking_for(answers: Answers, schedules: Trials) -> Trials:
    """A task's schedules, marked so that a response to such answers accepts and prepares them."""
    if answers == "graded":
        return schedules
    table, binary = schedules.table, answers == "binary"
    # Amplitudes must vary, or they could not be standardised.
    marks = np.where(table["rating"].isna(), np.nan, 1.0 if binary else table.index)
    return replace(schedules, table=table.assign(rating=marks), levels=2 if binary else NO_SCALE)


def task_trials(
    task: str, participants: int, seed: int, contingency: int = 75, experiment: int = 3
) -> Trials:
    """A schedule per person. The ratings only mark where one is asked for."""
    require_known([task], TASKS, "task", "task")
    schedules = []
    for number in range(1, participants + 1):
        rng = random_stream(seed, "schedule", number)
        if task == "reversal":
            schedule = reversal_schedule(rng, contingency, experiment)
        else:
            schedule = conditioning_schedule(rng)
        rating = np.where(schedule.pop("rated"), 0.5, np.nan)
        schedules.append(schedule.assign(participant=f"p{number:03}", rating=rating))
    return read_trials(pd.concat(schedules, ignore_index=True))


def draw_within(
    parameters: tuple[Parameter, ...],
    ranges: Mapping[str, tuple[float, float]],
    rng: np.random.Generator,
) -> dict[str, float]:
    """Uniform on each parameter's scale, in its stated range or else its typical one."""
    spans = tuple(
        Parameter(p.name, ranges.get(p.name) or p.typical or p.bounds, scale=p.scale)
        for p in parameters
    )
    values = Cube(spans).to_values(rng.random(len(spans)))
    return {p.name: value for p, value in zip(spans, values.tolist(), strict=True)}


def _person(
    model: Model, response: Response, given: Mapping[str, Any], rng: np.random.Generator
) -> dict[str, Any]:
    given = {**model.held_under(response), **given}
    defaults = model.preset or draw_within(model.parameters, {}, rng)
    truth = model.accept({**defaults, **given})
    known = [*truth, *(p.name for p in model.parameters + response.parameters)]
    require_known(given, known, "parameters", "parameter")
    # Unlike a likelihood, a simulation can do without noise.
    scatter = tuple(
        replace(p, limits=(0, p.allowed[1])) if p.name == "sigma" else p
        for p in response.parameters
    )
    usual = response.preset or draw_within(response.parameters, {}, rng)
    return truth | checked_values(scatter, {**usual, **given})
