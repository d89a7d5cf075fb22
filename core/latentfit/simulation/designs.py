"""What simulated people are run on: a built-in task, or the schedules of a table."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from latentfit.data.errors import LimitError, SpecError
from latentfit.data.series import NO_SCALE, SLIDER_LEVELS, Answers
from latentfit.data.trials import BREAK, Trials
from latentfit.inference.request import random_stream
from latentfit.reading import read_trials
from latentfit.simulation import tasks
from latentfit.simulation.tasks import STIMULUS_TASKS

Task = Literal["reversal", "conditioning", "renewal", "generalisation", "blocking"]
TASKS = {
    "reversal": tasks.REVERSAL,
    **dict.fromkeys(("conditioning", "renewal", "generalisation"), tasks.CS_PLUS),
    "blocking": "A",
}
"""The built-in tasks, each with the cue on which a per-cue model has most to learn."""
MOST_ROWS = 50_000_000

TRIALS = (
    "Per person, over all cues, without breaks. By default about 280 in the reversal task, and "
    "72 to 88 in the others."
)
CONTINGENCY = (
    "How often the shock comes, in %: in the reversal task's high state (75), or after a "
    "reinforced cue (50 in conditioning, and otherwise 75)."
)


class TaskDesign(BaseModel):
    """A built-in task. What is None stays as in its paper."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    task: Task
    trials: int | None = Field(None, ge=tasks.FEWEST_TRIALS, le=tasks.MOST_TRIALS)
    contingency: int | None = None
    experiment: int = 3

    def __str__(self) -> str:
        stated = [f"{self.trials:,} trials"] if self.trials else []
        stated += [f"a contingency of {self.contingency}%"] if self.contingency else []
        return f"the {self.task} task" + (f" with {' and '.join(stated)}" if stated else "")

    def check(self) -> None:
        tasks.check_contingency(self.task, self.contingency)

    def schedule(self, rng: np.random.Generator) -> pd.DataFrame:
        stated = {} if self.contingency is None else {"contingency": self.contingency}
        if self.task == "reversal":
            return tasks.reversal_schedule(
                rng, **stated, experiment=self.experiment, trials=self.trials
            )
        if self.task in STIMULUS_TASKS:
            return STIMULUS_TASKS[self.task].schedule(rng, **stated, trials=self.trials)
        return tasks.conditioning_schedule(rng, **stated, trials=self.trials)

    def schedules(self, participants: int, seed: int) -> Trials:
        """One per person. The ratings only mark where one is asked for."""
        _limit_rows(participants * (self.trials or 0))
        schedules = []
        for number in range(1, participants + 1):
            schedule = self.schedule(random_stream(seed, "schedule", number))
            rating = np.where(schedule.pop("rated"), 0.5, np.nan)
            schedules.append(schedule.assign(participant=person_id(number), rating=rating))
        reading = STIMULUS_TASKS[self.task].reading if self.task in STIMULUS_TASKS else {}
        return read_trials(pd.concat(schedules, ignore_index=True), **reading)


def person_id(number: int) -> str:
    return f"p{number:03}"


def refuse_shaping(**stated: Any) -> None:
    """For a table's own schedules, which stay as they are."""
    for name, value in stated.items():
        if value is not None:
            message = "this shapes a built-in task. Name one, or leave it out to use the table's."
            raise SpecError(message, field=name)


def dealt_out(schedules: Trials, participants: int) -> Trials:
    """So many new people, who take the table's people's schedules in turn."""
    table = schedules.table
    own = list(table.groupby("participant", observed=True, sort=False).indices.values())
    _limit_rows(participants * len(table) // len(own))
    taken = [own[number % len(own)] for number in range(participants)]
    ids = [person_id(number + 1) for number in range(participants)]
    codes = np.repeat(np.arange(participants), [len(rows) for rows in taken])
    dealt = table.iloc[np.concatenate(taken)].reset_index(drop=True)
    dealt = dealt.assign(participant=pd.Categorical.from_codes(codes, pd.Index(ids)))
    return replace(schedules, table=dealt)


def asking_for(answers: Answers, schedules: Trials) -> Trials:
    """The schedules, marked so that a response to such answers accepts and prepares them.

    An answer is asked for wherever there is a rating or, with none at all, on every trial.
    """
    table = schedules.table
    asked = table["cue"] != BREAK if schedules.is_schedule else table["rating"].notna()
    scale = schedules.levels if schedules.levels > 2 else SLIDER_LEVELS
    # Amplitudes must vary, or they could not be standardised.
    forms: dict[Answers, tuple[Any, int]] = {
        "graded": (0.5, scale),
        "binary": (1.0, 2),
        "amplitude": (table.index, NO_SCALE),
    }
    mark, levels = forms[answers]
    marked = table.assign(rating=np.where(asked, mark, np.nan))
    return replace(schedules, table=marked, levels=levels)


def _limit_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        message = f"that makes {rows:,} rows, and the limit is {MOST_ROWS:,}."
        raise LimitError(message, field="participants")
