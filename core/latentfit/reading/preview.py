"""The trials as they were understood, in forms that a person can check."""

import pandas as pd

from latentfit.data.read_options import STIMULUS_ROLES
from latentfit.data.selection import require_known
from latentfit.data.series import LEVELS_COLUMN, NO_SCALE, SLIDER_LEVELS
from latentfit.data.trials import BREAK, Trials
from latentfit.reading.covariates import KEYS
from latentfit.reading.stimuli import written_parts

_COLUMNS = ["participant", "session", "phase", "cue", "trial", "state", "outcome", "rating"]


def one_session(
    trials: Trials, participant: str | None = None, session: str | None = None
) -> pd.DataFrame:
    """By default the first person's first, in the order in which models meet its trials."""
    table = trials.table
    for role, label in zip(KEYS, (participant, session), strict=True):
        if label is not None:
            require_known([label], table[role].unique(), role, role)
            table = table[table[role] == label]
    own = (table[KEYS] == table[KEYS].iloc[0]).all(axis="columns")
    rows = _readable(table.loc[own, [*_COLUMNS, *filter(table.__contains__, STIMULUS_ROLES)]])
    if (stimuli := trials.reading.stimuli).elements:
        each = {cue: ", ".join(stimuli.elements_of(cue)) or "none" for cue in {*rows["cue"]}}
        rows.insert(_COLUMNS.index("cue") + 1, "elements", rows["cue"].map(each | {BREAK: ""}))
    return rows


def heights(trials: Trials, rows: pd.DataFrame) -> pd.Series:
    """The rows' ratings on 0..1, for a plot."""
    ratings = rows["rating"]
    if trials.levels != NO_SCALE:
        return ratings
    spread: pd.Series = (ratings - ratings.min()) / ((ratings.max() - ratings.min()) or 1)
    return spread


def counts_per_phase(trials: Trials) -> pd.DataFrame:
    """For each session, phase and cue, over all participants."""
    outcome = trials.table["outcome"]
    table = trials.table.assign(probe=outcome.isna(), shock=outcome > 0)
    counts = table.groupby(["session", "phase", "cue"], observed=True, sort=False).agg(
        participants=("participant", "nunique"),
        trials=("outcome", "count"),
        shocks=("shock", "sum"),
        probes=("probe", "sum"),
        ratings=("rating", "count"),
        mean_rating=("rating", "mean"),
    )
    return _readable(counts.astype({"shocks": int}).reset_index())


def plain_table(trials: Trials) -> pd.DataFrame:
    """A table that gives the same trials, and so the same fits, when it is read with no option."""
    table = trials.table[_COLUMNS].assign(**written_parts(trials))
    sessions = table.groupby(KEYS, observed=True, sort=False)
    # Numbers that start again, or that count screens, would have to be interpreted once more.
    ordered = trials.reading.order == "session" and not (sessions["trial"].diff() < 0).any()
    of_screens = "index" in trials.reading.columns.get("trial", "").casefold()
    if trials.cue_order_known and (of_screens or not ordered):
        table = table.assign(trial=sessions.cumcount() + 1)
    if trials.levels != SLIDER_LEVELS:
        table = table.assign(**{LEVELS_COLUMN: trials.levels})
    keys = dict.fromkeys(KEYS, "str")
    table = table.astype(keys).merge(trials.covariates, "left", KEYS, suffixes=("", " (score)"))
    table = _readable(table)
    unused = [role for role in ("session", "phase", "cue", "state") if table[role].eq("").all()]
    return table.drop(columns=unused)


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """With labels as text, and whole numbers without a decimal point."""
    labels = [name for name in table if isinstance(table[name].dtype, pd.CategoricalDtype)]
    numbers = [name for name in ("trial", "outcome") if name in table]
    whole = [n for n in numbers if ((given := table[n].dropna()) == given.round()).all()]
    whole = [name for name in whole if not (table[name].abs() > 2**53).any()]
    kinds = dict.fromkeys(labels, "str") | dict.fromkeys(whole, "Int64")
    return table.astype(kinds).reset_index(drop=True)
