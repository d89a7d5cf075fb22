"""The behavioural measures: what the ratings show without any model."""

from dataclasses import dataclass, replace

import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.analysis.conditioning import conditioning_table, find_cues_and_phases
from latentfit.analysis.learning_curves import curve_tables
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.stimulus_measures import stimulus_tables
from latentfit.analysis.switches import (
    Reversals,
    cue_trials,
    reversal_curves,
    switch_notes,
    switch_table,
)
from latentfit.data.errors import TableError
from latentfit.data.selection import Selection, listed
from latentfit.data.trials import Trials
from latentfit.data.units import answers_in, prepared
from latentfit.responses.registry import responses_taking
from latentfit.simulation.tasks import HIGH

# These set a rating against an outcome or a shock rate, or fit a curve between 0 and 1.
NEED_A_PROBABILITY = [
    "error", "learning_rate", "meaningful_learning_rate", "oddball_learning_rate",
    "steepness", "log_steepness", "free_steepness", "log_free_steepness", "switch_size",
]  # fmt: skip
AMPLITUDE_NOTE = (
    "The amplitudes are standardised within each participant's session, without the shocked "
    "trials, so the measures are in SDs, and a difference between two sessions says little. Those "
    "that need a probability are left out: error, learning rates, steepness, switch size and group."
)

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


@dataclass(frozen=True, eq=False)
class Measures:
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    """Caveats, and what could not be computed and why."""

    @property
    def standardised(self) -> bool:
        """Whether they are of amplitudes, and so in SDs."""
        return AMPLITUDE_NOTE in self.notes


def curves(trials: Trials, selection: Selection) -> Measures:
    """The learning curves alone."""
    tables = curve_tables(selection.apply(_scored(trials).table))
    notes = [AMPLITUDE_NOTE] if answers_in(trials) == "amplitude" else []
    return Measures({name: _plain(table) for name, table in tables.items()}, notes)


def _scored(trials: Trials) -> Trials:
    if answers_in(trials) != "amplitude":
        return trials
    scores = prepared(trials, responses_taking("amplitude")[0]).ratings
    return replace(trials, table=trials.table.assign(rating=scores))


def measures(trials: Trials, settings: MeasureSettings, selection: Selection) -> Measures:
    """Every measure that the table allows. Ratings, and so the measures, are on 0..1.

    Amplitudes are standardised instead.
    """
    scaled, trials = answers_in(trials) != "amplitude", _scored(trials)
    selected = selection.apply(trials.table)
    if selected.empty:
        raise TableError("The selection leaves no trials to measure.")
    parts = [
        _reversal_measures(selected, settings, scaled),
        _conditioning_measures(trials.table, selected, settings, scaled),
        Measures(*stimulus_tables(selected, settings)),
    ]
    tables = {name: _plain(table) for part in parts for name, table in part.tables.items()}
    notes = [note for part in parts for note in part.notes]
    if "switches" in tables:
        notes += _gap_notes(trials, selected)
    if not tables and not notes:
        notes.append(
            "There are no measures per person. Those of a reversal task need a `state` column of "
            "high and low. Those of a conditioning study need the settings cs_plus and cs_minus; "
            f"the cues are {listed(selected['cue'].unique())}."
        )
    if not (tables := tables | {n: _plain(t) for n, t in curve_tables(selected).items()}):
        raise TableError("The selection leaves no ratings to measure.")
    if not scaled:
        tables = {n: t.drop(columns=NEED_A_PROBABILITY, errors="ignore") for n, t in tables.items()}
        notes.insert(0, AMPLITUDE_NOTE)
    return Measures(tables, _selection_notes(selection) + notes)


def _reversal_measures(table: pd.DataFrame, settings: MeasureSettings, scaled: bool) -> Measures:
    if (table["state"] == "").all():
        return Measures({}, [])
    trials, notes = cue_trials(table)
    if trials.empty:
        return Measures({}, notes)
    reversals = Reversals(trials)
    switches = switch_table(reversals)
    tables = {
        "switches": switches,
        "measures": state_measures(trials, switches, settings.meaningful_trials),
        "reversal_curves": reversal_curves(reversals),
    }
    return Measures(tables, notes + switch_notes(switches, with_steepness=scaled))


def _conditioning_measures(
    table: pd.DataFrame, selected: pd.DataFrame, settings: MeasureSettings, scaled: bool
) -> Measures:
    design = find_cues_and_phases(table, settings)
    if design is None:
        return Measures({}, [])
    if not design.phases:
        note = (
            "The conditioning measures need the settings acquisition, extinction or retrieval, to "
            f"say which phase is which. The phases are {listed(table['phase'].unique())}."
        )
        return Measures({}, [note])
    result, notes = conditioning_table(selected, design, settings, grouped=scaled)
    return Measures({} if result.empty else {"conditioning": result}, notes)


def _gap_notes(trials: Trials, selected: pd.DataFrame) -> list[str]:
    """Numbers that run through a session also count the cues that are not selected."""
    counted_within = ["participant", "session"] if trials.cue_order_known else SERIES
    keys = pd.MultiIndex.from_frame(trials.table[counted_within])
    table = trials.table[keys.isin(keys[selected.index])]
    numbers = table.groupby([*counted_within, "phase"])["trial"].agg(["min", "max", "nunique"])
    gapped = numbers[numbers["max"] - numbers["min"] >= numbers["nunique"]]
    if gapped.empty:
        return []
    return [
        f"The trial numbers of {listed(gapped.index.unique('participant'))} have gaps. Windows "
        "count the rows that are there, so keep a missed trial as a row with an empty rating."
    ]


def _selection_notes(selection: Selection) -> list[str]:
    kept = {"cues": selection.cues, "sessions": selection.sessions}
    return [
        *(f"Selected {noun}: {listed(names)}." for noun, names in kept.items() if names),
        *(f"Excluded {name!r}: {reason}" for name, reason in selection.exclude.items()),
    ]


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """Labels as text, since categories would keep the names of those who were left out."""
    return table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))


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
