"""Simulated people, on a built-in task or on a table's schedules."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Floats
from latentfit.data.errors import ImpossibleError, SpecError, parsed
from latentfit.data.selection import listed
from latentfit.data.series import LEVELS_COLUMN, NO_SCALE, SLIDER_LEVELS
from latentfit.data.trials import Trials
from latentfit.data.units import Unit, naming_the_trial, split
from latentfit.inference.request import random_stream
from latentfit.models.registry import get_model, response_for
from latentfit.models.suitability import conditions_of, require_serving, uninformed
from latentfit.reading import read_trials
from latentfit.reading.stimuli import written_parts
from latentfit.simulation.cohort import Effects, SimulatedCohort, per_person
from latentfit.simulation.designs import TASKS, TaskDesign, asking_for, dealt_out, refuse_shaping

MAX_PARTICIPANTS = 100_000
MOST_DRAWS = 200

Drawn = TypeVar("Drawn")

MAX_CORRELATION = 0.99


def simulate(
    task: str | PathLike[str] | pd.DataFrame | Trials,
    model: str,
    parameters: Mapping[str, Any] | pd.DataFrame | None = None,
    *,
    participants: int | None = None,
    seed: int = 0,
    response: str | None = None,
    autocorrelation: float = 0.0,
    trials: int | None = None,
    contingency: int | None = None,
    experiment: int = 3,
    correlation: Mapping[str, Any] | None = None,
    difference: Mapping[str, Any] | None = None,
    by: Mapping[str, str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A trial table of simulated people, with their true parameters as `true_*` covariates.

    `task` is a built-in one, shaped by `trials`, `contingency` and `experiment`, or a table of
    schedules, which needs no ratings. A parameter is one value for all, or a list with one for
    each person; a table with a row per person serves too. One that is not given takes the
    model's preset or, without one, is drawn per person from its typical range. A `sigma` of 0
    gives noise-free ratings.

    `correlation={"rate_shock": 0.3}` adds a `score`, and `difference={"rate_shock": 0.5}` a
    `group`, B being so many SDs above A. `by={"rate_shock": "phase"}` gives a parameter for each
    label, such as `rate_shock[extinction]`. Further arguments are the response's options. A person
    whose parameters are impossible is drawn again.
    """
    learner = get_model(model)
    scatter = response_for(learner, response, options)
    if not -1 < autocorrelation < 1:
        raise SpecError("must lie between -1 and 1.", field="autocorrelation")
    stated = per_person({} if parameters is None else parameters)
    listed_people = next((len(each) for each in stated.values() if isinstance(each, list)), None)
    ids = stated.pop("participant", None)
    effects = parsed(Effects, {"correlation": correlation or {}, "difference": difference or {}})

    design = _design(task, trials, contingency, experiment)
    schedules, names = _schedules(design, participants, listed_people, ids, seed)
    require_serving(learner, schedules.reading)
    learner = learner.by_condition(by or {}, conditions_of(learner, by or {}, schedules))
    idle = uninformed(learner, schedules)
    cohort = SimulatedCohort(learner, scatter, idle | stated, effects)
    cohort.check(len(names))
    schedules = asking_for(scatter.takes[0], schedules)
    ratings = np.full(len(schedules.table), np.nan)

    def rate(units: list[Unit], number: int, rng: np.random.Generator) -> dict[str, Any]:
        truth, covariates = cohort.draw(number, rng)
        for unit in units:
            learner.require(series := unit.series)
            with naming_the_trial(unit, schedules):
                if truth.get("sigma") == 0 and "graded" in scatter.takes:
                    expected = scatter.expected(learner.predict(truth, series), series, truth)
                    ratings[unit.rows] = np.where(series.rated, np.clip(expected, 0, 1), np.nan)
                else:
                    stream = random_stream(seed, "noise", unit.key)
                    noise = autoregressive_noise(series.rated, autocorrelation, stream)
                    ratings[unit.rows] = learner.simulate(truth, series, scatter, noise).ratings
        return covariates | {
            f"true_{name}": value for name, value in truth.items() if name not in idle
        }

    numbers = {person: number for number, person in enumerate(names)}
    about = {
        person: until_possible(
            partial(rate, list(units), numbers[person], random_stream(seed, "truth", person))
        )
        for person, units in groupby(split(schedules, [learner]), lambda unit: unit.participant)
    }
    people = _layout(schedules, ratings).join(
        pd.DataFrame.from_dict(about, orient="index"), on="participant"
    )
    return people.assign(participant=people["participant"].map(names))


def until_possible(draw: Callable[[], Drawn]) -> Drawn:
    """Draw again while the model holds the drawn parameters impossible."""
    for _ in range(MOST_DRAWS - 1):
        with suppress(ImpossibleError):
            return draw()
    return draw()


def _design(
    task: Any, trials: int | None, contingency: int | None, experiment: int
) -> TaskDesign | Trials:
    if isinstance(task, str) and task in TASKS:
        shape = {"trials": trials, "contingency": contingency, "experiment": experiment}
        return parsed(TaskDesign, {"task": task, **shape})
    if isinstance(task, str) and not Path(task).expanduser().exists():
        message = f"there is no task or file {task!r}. The tasks are {listed(TASKS)}."
        raise SpecError(message, field="task")
    refuse_shaping(trials=trials, contingency=contingency)
    return read_trials(task, schedule=True)


def _schedules(
    design: TaskDesign | Trials,
    participants: int | None,
    listed_people: int | None,
    ids: Any,
    seed: int,
) -> tuple[Trials, dict[str, str]]:
    """The schedules, and each one's person with their final id, in the parameters' order."""
    if ids is not None:
        ids = list(map(str, ids)) if isinstance(ids, list) else []
        if not all(ids) or len(set(ids)) != (
            listed_people if participants is None else participants
        ):
            raise SpecError("`participant` needs another id for each person.", field="parameters")
    count = listed_people if participants is None else participants
    if count is not None and not 1 <= count <= MAX_PARTICIPANTS:
        raise SpecError(f"must lie between 1 and {MAX_PARTICIPANTS:,}.", field="participants")

    if isinstance(design, TaskDesign):
        schedules = design.schedules(count or 1, seed)
    else:
        own = set(design.table["participant"])
        if ids and own & set(ids):
            if strangers := sorted(own ^ set(ids)):
                message = f"only one of the two tables has {listed(strangers)}."
                raise SpecError(message, field="parameters")
            return design, dict(zip(ids, ids, strict=True))
        schedules = design if count in (None, len(own)) else dealt_out(design, count or 1)
    people = list(schedules.table["participant"].unique())
    return schedules, dict(zip(people, ids or people, strict=True))


def _layout(schedules: Trials, ratings: Any) -> pd.DataFrame:
    table = schedules.table
    labels = [
        name for name in ("participant", "session", "phase", "cue") if (table[name] != "").any()
    ]
    people = table[labels].astype({name: str for name in labels if name != "phase"})
    # Where the rows' order was stated to be the true one, the numbers would say otherwise.
    if table["trial"].notna().all() and not schedules.reading.stated.file_order:
        people["trial"] = (
            table["trial"] if (table["trial"] % 1).any() else table["trial"].astype(int)
        )
    if (table["state"] != "").any():
        people["state"] = table["state"]
    outcomes = table["outcome"].astype(schedules.outcome_type)
    people = people.assign(outcome=outcomes, rating=ratings).assign(**written_parts(schedules))
    coarse = schedules.levels == NO_SCALE or 2 < schedules.levels < SLIDER_LEVELS
    return people.assign(**{LEVELS_COLUMN: schedules.levels}) if coarse else people


def autoregressive_noise(rated: Bools, correlation: float, rng: np.random.Generator) -> Floats:
    """A stationary Gaussian AR(1) process of variance 1 over the rated rows; 0 elsewhere."""
    values = rng.standard_normal(int(rated.sum())).tolist()
    fresh = math.sqrt(1 - correlation**2)
    for t in range(1, len(values)):
        values[t] = correlation * values[t - 1] + fresh * values[t]
    noise = np.zeros(len(rated))
    noise[rated] = values
    return noise


def lag_one_correlation(scores: Floats) -> float:
    """0 where there are too few scores, or too little spread, to tell."""
    earlier, later = scores[:-1], scores[1:]
    if len(earlier) < 3 or min(np.ptp(earlier), np.ptp(later)) < 1e-9:
        return 0.0
    return float(np.clip(np.corrcoef(earlier, later)[0, 1], -MAX_CORRELATION, MAX_CORRELATION))
