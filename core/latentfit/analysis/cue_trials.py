"""Each cue's own trials, numbered within the states that the cue passes through."""

import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.data.selection import listed
from latentfit.data.trials import BREAK
from latentfit.simulation.tasks import HIGH, LOW


def cue_trials(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The outcome rows, series by series and indexed from 0, with notes on what was done.

    Adds `series` and `run` (a number for each series and for each stretch of one state),
    `cue_trial` and `state_trial` (counted within those, from 1), and `reverses`.
    """
    rows = table.loc[table["cue"] != BREAK, [*SERIES, "state", "trial", "outcome", "rating"]]
    rows["series"] = rows.groupby(SERIES, sort=False).ngroup()
    rows = rows.sort_values("series", kind="stable")
    rows, probe_notes = _with_probes_as_ratings(rows)
    rows, state_notes = _with_known_states(rows)

    rows = rows.reset_index(drop=True)
    rows["run"] = (_changes(rows["series"]) | _changes(rows["state"])).cumsum()
    rows["cue_trial"] = rows.groupby("series").cumcount() + 1
    rows["state_trial"] = rows.groupby("run").cumcount() + 1
    rows["reverses"] = rows.groupby("series")["run"].transform("nunique") > 1
    return rows, probe_notes + state_notes


def _changes(column: pd.Series) -> pd.Series:
    return column != column.shift()


def _with_probes_as_ratings(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    is_trial = rows["outcome"].notna()
    probes = int(rows["rating"][~is_trial].count())
    if not probes:
        return rows[is_trial], []
    trial_with_its_probes = (is_trial.shift(fill_value=True) | _changes(rows["series"])).cumsum()
    trials = rows.assign(rating=rows["rating"].groupby(trial_with_its_probes).ffill())[is_trial]
    used = int(trials["rating"].count() - rows["rating"][is_trial].count())
    return trials, [
        f"In the reversal measures a probe stands in for its cue's next trial, if that trial and "
        f"any later probe before it are unrated. {used} of {probes} probes were used."
    ]


def _with_known_states(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    unknown = ~rows["state"].isin([HIGH, LOW])
    affected = unknown.groupby(rows["series"]).transform("any")
    if not affected.any():
        return rows, []
    left_out = rows[affected]
    return rows[~affected], [
        f"{left_out['series'].nunique()} series are left out of the reversal measures, because "
        f"`state` is not high or low on every trial: cue {listed(left_out['cue'].unique())} of "
        f"participant {listed(left_out['participant'].unique())}."
    ]
