"""Finds a named result or covariate, wherever it lives, and joins it to others."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

import pandas as pd
from pydantic import Field

from latentfit.analysis.comparison import SERIES
from latentfit.analysis.covariates import LABELS, Relation, relate
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import measures
from latentfit.data.errors import SpecError, TableError
from latentfit.data.selection import Selection, listed
from latentfit.data.trials import Trials
from latentfit.report.analysed import Analysed

Variable = Callable[[], pd.DataFrame]
"""Gives a table of labels (`participant` at least) and one more column, `value`."""


class RelationSettings(MeasureSettings):
    result: str = Field(
        description="Such as bic_difference, calibrated_score, n-state.eta or steepness."
    )
    covariate: str = Field(description="A covariate, a group label or another result.")
    factors: list[Literal["session", "cue", "state"]] | None = Field(
        None, description="Of the mixed model. By default those that vary."
    )
    grouping: str | None = Field(None, description="A covariate with a second random intercept.")
    permutations: int = Field(9999, ge=1, le=100_000)
    seed: int = Field(0, ge=0)


def relate_fitted(fitted: Analysed, settings: RelationSettings) -> Relation:
    if fitted.trials is None:
        raise SpecError("this job has no table of trials, and so no covariates.", field="covariate")
    # Measures come from the trials, and must not reach past what the job was asked to fit.
    spec, table = fitted.spec, fitted.trials.table
    scope = Selection(cues=spec.cues, sessions=spec.sessions or spec.join_sessions)
    part = scope.apply_to_part(table)
    if spec.participants:
        part = part[part["participant"].isin(spec.participants)]
    trials = replace(fitted.trials, table=part.reset_index(drop=True))
    return relate_named(trials, fitted, settings, fitted.selection)


def relate_named(
    trials: Trials, fitted: Analysed | None, settings: RelationSettings, selection: Selection
) -> Relation:
    names = [settings.result, settings.covariate, *filter(None, [settings.grouping])]
    if fitted is None:
        selection.apply(trials.table)  # Refuses names that the table lacks.
    found = dict(covariate_variables(trials)) | dict(fit_variables(fitted) if fitted else ())
    if not set(names) <= set(found):
        found = dict(measure_variables(trials, settings, selection)) | found
    for name, field in zip(names, ("result", "covariate", "grouping"), strict=False):
        if name not in found:
            choices = ", ".join(map(repr, found))
            raise SpecError(f"there is no {name!r}. Choose from {choices}.", field=field)

    table = _selected(found[settings.result](), selection).rename(
        columns={"value": settings.result}
    )
    for name in dict.fromkeys(names[1:]):
        if name != settings.result:
            table = _joined(table, _selected(found[name](), selection), name)
    relation = relate(
        table,
        settings.result,
        settings.covariate,
        factors=settings.factors,
        grouping=settings.grouping,
        permutations=settings.permutations,
        seed=settings.seed,
    )
    notes = selection.notes()
    if fitted and (fitted.fits["status"] == "provisional").any():
        notes.append("Some fits are still provisional.")
    return Relation(relation.tables, notes + relation.notes)


def covariate_variables(trials: Trials) -> Iterator[tuple[str, Variable]]:
    return _columns(trials.covariates)


def measure_variables(
    trials: Trials, settings: MeasureSettings, selection: Selection
) -> Iterator[tuple[str, Variable]]:
    present = set(trials.table["participant"].unique())
    excluded = {name: why for name, why in selection.exclude.items() if name in present}
    with contextlib.suppress(TableError):  # A table to which no measure applies offers none.
        tables = measures(
            trials, settings, selection.model_copy(update={"exclude": excluded})
        ).tables
        for name in ("measures", "conditioning"):
            if name in tables:
                yield from _columns(tables[name])


def fit_variables(result: Analysed) -> Iterator[tuple[str, Variable]]:
    """A difference is the first model's figure minus the second's: positive is for the second."""
    tables, fits = result.analyses, result.fits
    titles = [entry.title for entry in result.spec.models]
    if len(titles) > 1:
        yield "bic_difference", partial(_difference, tables["comparison_series"], "bic", titles)
        if "cross_validation" in tables:
            held_out = tables["cross_validation"]
            yield "held_out_difference", partial(_difference, held_out, "held_out_nll", titles)
    if "calibration" in tables:
        yield from _columns(tables["calibration"][[*SERIES, "calibrated_score", "autocorrelation"]])
    parameters = result.parameter_names
    for title, own in fits.groupby("model", sort=False):
        figures = [name for name in ("nll", "bic", "aic", *parameters) if own[name].notna().any()]
        yield from _columns(own[[*SERIES, *figures]], prefix=f"{title}.")


def _columns(table: pd.DataFrame, prefix: str = "") -> Iterator[tuple[str, Variable]]:
    labels = [name for name in LABELS if name in table]

    def variable(name: str) -> pd.DataFrame:
        return table[labels].astype(str).assign(value=table[name])

    return (
        (prefix + name, partial(variable, name)) for name in table.columns if name not in labels
    )


def _difference(table: pd.DataFrame, column: str, titles: list[str]) -> pd.DataFrame:
    wide = table.pivot(index=SERIES, columns="model", values=column).reindex(columns=titles)
    return (wide[titles[0]] - wide[titles[1]]).rename("value").reset_index()


def _selected(table: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    lacking: Mapping[str, None] = {f"{c}s": None for c in ("cue", "session") if c not in table}
    return selection.model_copy(update=lacking).apply_to_part(table)


def _joined(table: pd.DataFrame, other: pd.DataFrame, name: str) -> pd.DataFrame:
    """Join on the labels that both have. A person's constant value needs only the person."""
    other = other.dropna(subset="value").rename(columns={"value": name})
    if not (other.groupby("participant")[name].nunique() > 1).any():
        by_person = other[["participant", name]].drop_duplicates()
        return table.merge(by_person, how="left", on="participant")
    keys = [label for label in LABELS if label in table and label in other]
    if other.duplicated(keys).any():
        if not pd.api.types.is_numeric_dtype(other[name]):
            raise SpecError(f"{name!r} has several labels per {listed(keys)}.", field="covariate")
        other = other.groupby(keys, as_index=False)[[name]].mean()
    return table.merge(other[[*keys, name]], how="left", on=keys)
