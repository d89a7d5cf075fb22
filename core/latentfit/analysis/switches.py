"""Each cue's trials within its states, and what the ratings do around each reversal.

Trial 1 is the first of the new state.
"""

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.analysis.steepness import STEEPEST, Sigmoids, fit_sigmoids
from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.selection import listed
from latentfit.data.trials import BREAK
from latentfit.simulation.tasks import HIGH, LOW

SWITCH_TRIALS = np.arange(-4, 11)
SLOPE_TRIALS = np.arange(1, 11)
CURVE_TRIALS = np.arange(-4, 16)
AROUND_SWITCH_POINT = np.arange(-4, 6)
LEAST_PERCENT_RATED = 80
TIE = 1e-9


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


class Reversals:
    """The reversals in a table from `cue_trials`, and windows of ratings around them."""

    def __init__(self, trials: pd.DataFrame) -> None:
        self._rows = np.flatnonzero((trials["state_trial"] == 1) & (trials["cue_trial"] > 1))
        self._ratings = trials["rating"].to_numpy(np.float64)
        state_length = trials.groupby("run")["run"].transform("size").to_numpy()
        self._earliest = 1 - state_length[self._rows - 1, None]
        self._latest = state_length[self._rows, None]
        self.first_trials = trials.iloc[self._rows].reset_index(drop=True)

    def ratings(self, trials: Ints) -> Floats:
        """As [reversal, trial]. NaN outside the two states that meet at the reversal."""
        ratings = self._ratings.take(self._rows[:, None] + trials - 1, mode="clip")
        return np.where(self._inside(trials), ratings, np.nan)

    def window(self, trials: Ints) -> tuple[Floats, Bools]:
        """The ratings of the windows that are whole and rated enough, and which those are."""
        ratings = self.ratings(trials)
        rated = 100 * np.isfinite(ratings).sum(axis=1) >= LEAST_PERCENT_RATED * trials.shape[-1]
        usable = rated & self._inside(trials).all(axis=1)
        return ratings[usable], usable

    def _inside(self, trials: Ints) -> Bools:
        return (trials >= self._earliest) & (trials <= self._latest)


def switch_table(reversals: Reversals) -> pd.DataFrame:
    first = reversals.first_trials
    switch_point, flat = _switch_points(reversals)
    sigmoids = _sigmoids(reversals, switch_point)
    return first[SERIES].assign(
        first_trial=_whole_if_possible(first["trial"].fillna(first["cue_trial"])),
        new_state=first["state"],
        switch_point=switch_point,
        steepness=sigmoids.steepness,
        log_steepness=_log(sigmoids.steepness),
        free_steepness=sigmoids.free_steepness,
        log_free_steepness=_log(sigmoids.free_steepness),
        switch_size=sigmoids.size,
        slope=_slopes(reversals),
        cue_trial=first["cue_trial"],
        flat=flat,
    )


def switch_notes(switches: pd.DataFrame, *, with_steepness: bool = True) -> list[str]:
    if switches.empty:
        return ["No cue changes its state, so there are no switches or reversal-locked curves."]
    short = f"the window is cut short, or under {LEAST_PERCENT_RATED}% of it is rated"
    step = f"the ratings jump like a step, so it is held at its limit of {STEEPEST:g}"
    caveats = {
        f"have no switch point: {short}": switches["switch_point"].isna(),
        f"have no steepness: {short}": switches["steepness"].isna(),
        f"have no slope: {short}": switches["slope"].isna(),
        "are marked `flat`: the ratings never move, so the switch point is merely the first of a "
        "tie and is left out of the participant's mean": switches["flat"],
        "have a steepness of 0, which has no log": switches["steepness"] == 0,
        f"have a capped steepness: {step}": switches["steepness"] == STEEPEST,
        f"have a capped free_steepness: {step}": switches["free_steepness"] == STEEPEST,
    }
    if not with_steepness:
        caveats = {caveat: rows for caveat, rows in caveats.items() if "steepness" not in caveat}
    general = [
        "Steepness grows with the size of a switch as well as with its speed. free_steepness "
        "fits the asymptotes too, which sets the size apart as switch_size, but it is noisier."
    ]
    return [
        *(general if with_steepness else ()),
        *(
            f"{affected.sum()} of {len(switches)} reversals {caveat}."
            for caveat, affected in caveats.items()
            if affected.any()
        ),
    ]


def reversal_curves(reversals: Reversals) -> pd.DataFrame:
    """Each person's reversals are averaged first, so that the SEM is between people."""
    first = reversals.first_trials.rename(columns={"state": "new_state"})
    curve = ["session", "cue", "new_state"]
    ratings = pd.DataFrame(
        reversals.ratings(CURVE_TRIALS),
        index=pd.MultiIndex.from_frame(first[["participant", *curve]]),
        columns=pd.Index(CURVE_TRIALS, name="trial"),
    )
    per_person = ratings.groupby(["participant", *curve]).mean().stack()
    summary = per_person.groupby([*curve, "trial"]).agg(["mean", "sem", "count"])
    return summary.rename(columns={"count": "n"}).reset_index()


def _switch_points(reversals: Reversals) -> tuple[Floats, Bools]:
    ratings, usable = reversals.window(SWITCH_TRIALS)
    deviation = ratings - np.nanmean(ratings, axis=1, keepdims=True)
    into_high = (reversals.first_trials["state"] == HIGH).to_numpy()[usable]
    total = np.nancumsum(np.where(into_high[:, None], deviation, -deviation), axis=1)
    total[np.isnan(ratings)] = np.inf
    first_lowest = (total <= total.min(axis=1, keepdims=True) + TIE).argmax(axis=1)
    flat = usable.copy()
    flat[usable] = np.nanmax(np.abs(deviation), axis=1) < TIE
    return _spread(SWITCH_TRIALS[first_lowest], usable), flat


def _sigmoids(reversals: Reversals, switch_point: Floats) -> Sigmoids:
    # No state reaches the stand-in for a missing switch point, so its window is unusable.
    centre = np.nan_to_num(switch_point, nan=np.iinfo(np.int32).max).astype(np.int64)
    ratings, usable = reversals.window(centre[:, None] + AROUND_SWITCH_POINT)
    return Sigmoids(*(_spread(values, usable) for values in fit_sigmoids(ratings)))


def _slopes(reversals: Reversals) -> Floats:
    ratings, usable = reversals.window(SLOPE_TRIALS)
    trials = np.where(np.isnan(ratings), np.nan, SLOPE_TRIALS)
    trials -= np.nanmean(trials, axis=1, keepdims=True)
    return _spread(np.nansum(trials * ratings, axis=1) / np.nansum(trials**2, axis=1), usable)


def _spread(values: Floats | Ints, usable: Bools) -> Floats:
    spread = np.full(len(usable), np.nan)
    spread[usable] = values
    return spread


def _log(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))


def _whole_if_possible(numbers: pd.Series) -> pd.Series:
    return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
