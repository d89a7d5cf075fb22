"""Values per person that go by a name: results of fits, behavioural measures and scores."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import pandas as pd

from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.data.units import answers_in

FACTORS = ("session", "cue", "state")
LABELS = ["participant", *FACTORS]
MOST_OFFERED = 80

Source = Literal["fit", "measure", "score"]
SOURCES = {"fit": "a result of the fits", "measure": "a behavioural measure", "score": "a score"}


@dataclass(frozen=True)
class Variable:
    name: str
    source: Source
    load: Callable[[], pd.DataFrame]
    """Gives labels (`participant` at least), `value` and, if it rests on fits, their `flags`."""
    title: str = ""
    """Its name in results, where `name` does not say all."""
    short: str = ""
    """Another name that it answers to."""
    notes: tuple[str, ...] = ()
    """What a reader must know about it, such as the direction of a difference."""

    @property
    def full_name(self) -> str:
        """It tells variables of one name apart."""
        return f"{self.source}.{self.name}"


def find(name: str, variables: Sequence[Variable], field: str) -> tuple[Variable, list[str]]:
    """A name with several meanings is a score, unless it is asked for as the result."""
    meanings: dict[Source, Variable] = {}
    for variable in variables:
        if name in (variable.name, variable.short):
            meanings.setdefault(variable.source, variable)
    if not meanings:
        for variable in variables:
            if name in (variable.full_name, f"{variable.source}.{variable.short}"):
                return variable, []
        raise SpecError(_unknown(name, variables), field=field)
    chosen, *others = sorted(
        meanings.values(), key=lambda each: (each.source == "score") == (field == "result")
    )
    return chosen, [
        f"As the {field}, {name!r} is taken to be {SOURCES[chosen.source]}. It is also "
        f"{SOURCES[other.source]}: for that, write {other.full_name!r}."
        for other in others
    ]


def _unknown(name: str, variables: Sequence[Variable]) -> str:
    names = list(dict.fromkeys(n for each in variables for n in (each.short, each.name) if n))
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    more = f" and {len(names) - MOST_OFFERED:,} more" if len(names) > MOST_OFFERED else ""
    choices = ", ".join(map(repr, names[:MOST_OFFERED])) + more
    return f"there is no {name!r}.{hint} " + (f"Choose from {choices}." if names else "")


def scores(trials: Trials) -> Iterator[Variable]:
    table, keys = trials.covariates, ["participant", "session"]

    def load(name: str) -> pd.DataFrame:
        return table[keys].astype(str).assign(value=table[name])

    return (Variable(name, "score", partial(load, name)) for name in table.columns.drop(keys))


def measured(trials: Trials, settings: MeasureSettings, selection: Selection) -> list[Variable]:
    """Nothing is measured until one of them is loaded."""
    from latentfit.analysis import conditioning, stimulus_measures
    from latentfit.analysis.measures import MEASURES, NEED_A_PROBABILITY, measures

    @cache
    def tables() -> dict[str, pd.DataFrame]:
        present = set(trials.table["participant"].unique())
        excluded = {name: why for name, why in selection.exclude.items() if name in present}
        return measures(trials, settings, selection.model_copy(update={"exclude": excluded})).tables

    def load(home: str, name: str) -> pd.DataFrame:
        table = tables().get(home, pd.DataFrame(columns=["participant", "session", name]))
        labels = [label for label in LABELS if label in table]
        return table[labels].astype(str).assign(value=table[name])

    homes: dict[str, Sequence[str]] = {}
    if (trials.table["state"] != "").any():
        homes["measures"] = MEASURES
    if (design := conditioning.find_cues_and_phases(trials.table, settings)) and design.phases:
        homes["conditioning"] = conditioning.MEASURES
    for home, column in stimulus_measures.NEEDED.items():
        if column in trials.table:
            homes[home] = stimulus_measures.MEASURES[home]
    lacking = [*NEED_A_PROBABILITY, "group"] if answers_in(trials) == "amplitude" else []
    return [
        Variable(name, "measure", partial(load, home, name))
        for home, names in homes.items()
        for name in names
        if name not in lacking
    ]
