"""One row of measures for each participant, session, cue and state."""

import pandas as pd

from latentfit.analysis.cue_trials import SERIES
from latentfit.simulation.tasks import HIGH

FIRST_STABLE_TRIAL = 10
CELL = [*SERIES, "state"]
SWITCH_MEASURES = [
    "slope",
    "switch_point",
    "steepness",
    "log_steepness",
    "free_steepness",
    "log_free_steepness",
    "switch_size",
]
MEASURES = [
    "stable_rating", "error", "learning_rate", "meaningful_learning_rate", "oddball_learning_rate",
    *SWITCH_MEASURES,
]  # fmt: skip


def state_measures(
    trials: pd.DataFrame, switches: pd.DataFrame, meaningful_trials: int
) -> pd.DataFrame:
    """Average a table from `cue_trials`, and the switches into each state."""
    rating, outcome = trials["rating"], trials["outcome"]
    outcomes = trials.groupby(["series", "state"])["outcome"]
    running_rate = outcomes.cumsum() / (outcomes.cumcount() + 1)
    settled = ~trials["reverses"] | (trials["state_trial"] >= FIRST_STABLE_TRIAL)
    early = trials["state_trial"] <= meaningful_trials
    typical = (outcome >= 0.5) == (trials["state"] == HIGH)
    rate = _learning_rates(trials)
    per_trial = trials[CELL].assign(
        stable_rating=rating.where(settled),
        error=rating - running_rate,
        learning_rate=rate,
        meaningful_learning_rate=rate.where(early & typical),
        oddball_learning_rate=rate.where(~early & ~typical),
    )
    per_switch = switches.assign(
        state=switches["new_state"], switch_point=switches["switch_point"].mask(switches["flat"])
    )
    means = per_trial.groupby(CELL).mean().join(per_switch.groupby(CELL)[SWITCH_MEASURES].mean())
    return means[MEASURES].reset_index()


def _learning_rates(trials: pd.DataFrame) -> pd.Series:
    rating = trials["rating"]
    rate = (rating.groupby(trials["series"]).shift(-1) - rating) / (trials["outcome"] - rating)
    # Adding 0 turns the -0.0 of an unchanged rating into 0.
    return rate.where(rate.between(0, 1)) + 0.0
