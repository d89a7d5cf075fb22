"""What follows from a model's declarations when it meets a table."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from latentfit.data.errors import LimitError, SpecError
from latentfit.data.selection import listed
from latentfit.data.stimuli import MOST_LABELS
from latentfit.data.trials import BREAK, Reading, Trials
from latentfit.models.base import Model
from latentfit.models.registry import all_models
from latentfit.wording import joined


def serves(model: Model, reading: Reading) -> bool:
    return "magnitudes" in model.uses or not reading.stimuli.magnitudes


def require_serving(model: Model, reading: Reading) -> None:
    if not serves(model, reading):
        others = joined(name for name, other in all_models().items() if serves(other, reading))
        raise SpecError(
            f"{model.name} learns from yes-or-no outcomes, and these are magnitudes. The models "
            f"that take them are {others}.",
            field="models",
        )


def unused_parts(model: Model, reading: Reading) -> list[str]:
    return [part for part in reading.stimuli.parts if part not in model.uses]


def trial_rows(trials: Trials, sessions: Sequence[str] | None = None) -> pd.DataFrame:
    """Everyone's, so that what is held does not depend on who is fitted."""
    table = trials.table
    kept = table["cue"] != BREAK
    return table[kept & table["session"].isin(sessions) if sessions else kept]


def uninformed(
    model: Model, trials: Trials, sessions: Sequence[str] | None = None, *, joined: bool = False
) -> dict[str, float]:
    """The parameters that no series of this design can inform, and where they are held."""
    needy = [parameter for parameter in model.parameters if parameter.needs]
    if not needy or (rows := trial_rows(trials, sessions)).empty:
        return {}
    series = ["participant"] if joined else ["participant", "session"]
    met = trials.reading.stimuli.needs_met(rows, series)
    return {parameter.name: parameter.idle for parameter in needy if parameter.needs not in met}


def conditions_of(
    model: Model,
    by: Mapping[str, str],
    trials: Trials,
    sessions: Sequence[str] | None = None,
    cues: Sequence[str] | None = None,
) -> dict[str, list[str]]:
    """For each column in `by`, the labels of the rows that teach."""
    if not by:
        return {}
    _require_allowed(model, by)
    rows = trial_rows(trials, sessions).dropna(subset="outcome")
    rows = rows[rows["cue"].isin(cues)] if cues else rows
    return {column: _labels(trials, rows, column) for column in by.values()}


def as_named(model: Model, given: Collection[str], trials: Trials, by: Mapping[str, str]) -> Model:
    """The model whose parameters are given, such as `rate_shock[stable]`.

    Unless `by` names it, a parameter's column is the only one whose labels are all given.
    """
    rows, by = trial_rows(trials).dropna(subset="outcome"), dict(by)
    stated: dict[str, list[str]] = {}
    for name in (parameter.name for parameter in model.parameters if parameter.by_condition):
        labels = [each[len(name) + 1 : -1] for each in given if each.startswith(f"{name}[")]
        if not (labels or name in by) or (name in given and name not in by):
            continue
        fitting = {
            own: column
            for column, own in trials.label_columns.items()
            if by.get(name, column) == column and {*rows[own]} <= {*labels}
        }
        if len(fitting) != 1:
            message = f"name the one column for each of whose labels there is a {name}[label]."
            raise SpecError(message, field="by")
        (by[name],) = fitting.values()
        stated[by[name]] = sorted(labels)
    _require_allowed(model, by)
    return model.by_condition(by, stated)


def _require_allowed(model: Model, by: Mapping[str, str]) -> None:
    allowed = [parameter.name for parameter in model.parameters if parameter.by_condition]
    if refused := [name for name in by if name not in allowed]:
        instead = f"Only {joined(allowed)} may." if allowed else "None of its parameters may."
        message = f"in {model.name}, {refused[0]!r} cannot differ by condition. {instead}"
        raise SpecError(message, field="by")


def _labels(trials: Trials, rows: pd.DataFrame, column: str) -> list[str]:
    if column not in (known := trials.label_columns):
        raise SpecError(
            f"{column!r} is no column of up to {MOST_LABELS} labels that changes within a session. "
            f"The table has {listed(known) or 'none'}.",
            field="by",
        )
    labels = [str(label) for label in rows[known[column]].unique()]
    if "" in labels:
        raise SpecError(f"some trials with an outcome have no label in {column!r}.", field="by")
    if len(labels) < 2:
        raise SpecError(f"the trials with an outcome do not differ in {column!r}.", field="by")
    if len(labels) > MOST_LABELS:
        message = f"{column!r} has {len(labels):,} labels, and the limit is {MOST_LABELS}."
        raise LimitError(message, field="by")
    # Sorted, so that a fit's identity does not depend on who comes first in the file.
    return sorted(labels)
