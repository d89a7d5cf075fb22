"""A relation's settings, and the way from the names in them to its answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from latentfit.analysis.covariates import Relation, relate, usable_rows
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.variables import LABELS, Variable, find, measured, scores
from latentfit.data.errors import SpecError
from latentfit.data.parameters import LOG, LOGIT
from latentfit.data.selection import Selection, listed
from latentfit.data.trials import Trials
from latentfit.data.units import ALL_CUES
from latentfit.jobs.contents import fit_variables
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.spec import JobSpec, Text
from latentfit.wording import results_in_words

Transform = Literal["log", "logit"]

TRANSFORMS = {"log": (LOG, np.inf, "above 0"), "logit": (LOGIT, 1, "between 0 and 1")}


class RelationOptions(MeasureSettings):
    transform: Transform | None = Field(None, description="Of the result, before any averaging.")
    covariate_transform: Transform | None = None
    factors: list[Literal["session", "cue", "state"]] | None = Field(
        None, description="Of the mixed model. By default those that vary."
    )
    grouping: Text | None = Field(None, description="A covariate with a second random intercept.")
    permutations: int = Field(9999, ge=1, le=100_000)
    seed: int = Field(0, ge=0)


class RelationSettings(RelationOptions):
    result: Text = Field(
        description="Such as bic_difference, bic_difference:A:B (A minus B), calibrated_score, "
        "n-state.eta or steepness."
    )
    covariate: Text = Field(description="A covariate, a group label or another result.")
    reference: dict[Text, Text] = Field(
        {}, description="The base level of the covariate, `session`, `cue` or `state`, by name."
    )

    @property
    def names(self) -> dict[str, str]:
        """The variables, by the setting that names each."""
        grouping = {"grouping": self.grouping} if self.grouping else {}
        return {"result": self.result, "covariate": self.covariate, **grouping}


class Taken(BaseModel):
    """A variable of the job that is followed up, as it stood when the relation was asked for."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    title: str = ""
    short: str = ""
    notes: tuple[str, ...] = ()
    rows: list[tuple[str, str, str, FiniteFloat | None, str]] = Field(
        [], description="Participant, session, cue, value and flags."
    )
    refittable: bool = Field(False, description="Whether these settings' own fits would give it.")

    def variable(self) -> Variable:
        def load() -> pd.DataFrame:
            columns = ["participant", "session", "cue", "value", "flags"]
            return pd.DataFrame(self.rows, columns=columns).astype({"value": float})

        return Variable(self.name, "fit", load, self.title, self.short, self.notes)


class RelationSpec(JobSpec, RelationSettings):
    name: Text | None = Field(None, description="Its name in the results, such as a hypothesis.")
    taken_over: list[Taken] | None = Field(
        None, description="Filled in from the job that is followed up, so that nothing is fitted."
    )

    @property
    def named_scores(self) -> set[str]:
        return {n for name in self.names.values() for n in (name, name.removeprefix("score."))}

    def to_repeat(self) -> Self:
        if all(each.refittable for each in self.taken_over or ()):
            return self.model_copy(update={"taken_over": None})
        return self


@dataclass(frozen=True)
class RelationQuestion:
    """All that the tests need, as JSON."""

    table: dict[str, list[Any]]
    arguments: dict[str, Any]
    titles: dict[str, str]
    notes: list[str]

    def check(self) -> None:
        usable_rows(pd.DataFrame(self.table), **self.arguments)

    def answer(self, permutations: int, seed: int) -> Relation:
        table = pd.DataFrame(self.table)
        found = relate(table, **self.arguments, permutations=permutations, seed=seed)
        named = {name: table.assign(**self.titles) for name, table in found.tables.items()}
        return Relation(named, list(map(results_in_words, self.notes + found.notes)))


def on_offer(
    trials: Trials,
    spec: JobSpec | None,
    of_fits: Iterable[Variable],
    settings: RelationOptions,
    selection: Selection,
) -> list[Variable]:
    """Measures and scores come from the trials, but must not reach past the job's own series."""
    if spec is not None:
        cues, sessions = spec.cues, spec.sessions or spec.join_sessions
        table = Selection(cues=cues, sessions=sessions).apply_to_part(trials.table)
        people = Selection(sessions=sessions).apply_to_part(trials.covariates)
        table, people = (
            part[part["participant"].isin(spec.participants or part["participant"])].reset_index(
                drop=True
            )
            for part in (table, people)
        )
        trials = replace(trials, table=table, covariates=people)
        if spec.join_sessions:
            selection = selection.model_copy(update={"sessions": None})
    return [*scores(trials), *measured(trials, settings, selection), *of_fits]


def chosen(settings: RelationSettings, offered: Sequence[Variable]) -> dict[str, Variable]:
    found = {role: find(name, offered, role)[0] for role, name in settings.names.items()}
    if found["result"] is found["covariate"]:
        raise SpecError("must differ from the result.", field="covariate")
    return found


def ask(
    settings: RelationSettings, offered: Sequence[Variable], selection: Selection, joined: bool
) -> RelationQuestion:
    """`joined` says that a fit spans sessions."""
    variables, stated = chosen(settings, offered), settings.names
    doubts = {role: find(name, offered, role)[1] for role, name in stated.items()}
    notes = [note for role, each in variables.items() for note in (*doubts[role], *each.notes)]
    transforms = {"result": settings.transform, "covariate": settings.covariate_transform}

    table, flags = pd.DataFrame(), []
    columns: dict[str, str] = {}
    titles: dict[str, str] = {}
    for role, variable in variables.items():
        own = _selected(variable.load(), selection, joined and variable.source != "fit")
        taken = stated[role] in (*LABELS, *columns.values())
        columns[role] = variable.full_name if taken else stated[role]
        titles[role] = variable.title or (variable.full_name if doubts[role] else columns[role])
        if transform := transforms.get(role):
            own = _transformed(own, transform, titles[role], role, notes)
            columns[role], titles[role] = (
                f"{transform} {each[role]}" for each in (columns, titles)
            )
        if role == "result":
            table = own[[label for label in LABELS if label in own]].reset_index(drop=True)
            matched = own.reset_index(drop=True)
        else:
            pooled = joined and "fit" in (variable.source, variables["result"].source)
            matched = _matched(table, own, {"session"} if pooled else set(), titles[role], notes)
        table[columns[role]] = matched["value"]
        if "flags" in matched:
            flags.append(matched["flags"].fillna(""))

    aliases = {stated["covariate"]: columns["covariate"]}
    return RelationQuestion(
        table={str(k): v.astype(object).where(v.notna(), None).tolist() for k, v in table.items()},
        arguments={
            "grouping": None,
            **columns,
            "factors": settings.factors,
            "reference": {aliases.get(k, k): level for k, level in settings.reference.items()},
            "flags": [" ".join(row) for row in zip(*flags, strict=True)] if flags else None,
        },
        titles={role: titles[role] for role in transforms},
        notes=notes,
    )


def _selected(table: pd.DataFrame, selection: Selection, every_session: bool) -> pd.DataFrame:
    whole: Mapping[str, bool] = {
        "cues": "cue" not in table or _spans_cues(table),
        "sessions": "session" not in table or every_session,
    }
    lifted = {name: None for name, holds in whole.items() if holds}
    return selection.model_copy(update=lifted).apply_to_part(table)


def _spans_cues(table: pd.DataFrame) -> bool:
    return "cue" in table and bool((table["cue"] == ALL_CUES).any())


def _transformed(
    table: pd.DataFrame, transform: str, title: str, role: str, notes: list[str]
) -> pd.DataFrame:
    """Leaving out every value of one sign would bias the result, so those are refused."""
    (scale, highest, domain), values = TRANSFORMS[transform], table["value"]
    field = "transform" if role == "result" else "covariate_transform"
    if not pd.api.types.is_numeric_dtype(values):
        raise SpecError(f"{title} is a label, which has no {transform}.", field=field)
    if len(outside := table["participant"][(values < 0) | (values > highest)]):
        message = (
            f"a {transform} needs values {domain}, unlike {title} of {listed(outside.unique())}."
        )
        raise SpecError(message, field=field)
    if (edge := values.isin([0, highest])).any():
        notes.append(
            f"{title} is exactly {'0 or 1' if highest == 1 else '0'} for "
            f"{listed(table['participant'][edge].unique())}. Such values have no {transform} and "
            "are left out, although they are the most extreme. The test on ranks needs no "
            "transform."
        )
    return table.assign(value=scale.forward(values.mask(edge).to_numpy(float)))


def _matched(
    table: pd.DataFrame, other: pd.DataFrame, spans: set[str], title: str, notes: list[str]
) -> pd.DataFrame:
    """The other's value for each row, by the labels that both have and that neither spans."""
    if _spans_cues(table) or _spans_cues(other):
        spans = {*spans, "cue"}
    keys = [label for label in LABELS if label in table and label in other and label not in spans]
    cells = other[other["value"].notna() & (other["value"] != "")].groupby(keys)
    values = cells["value"].first()
    if (varies := cells["value"].nunique() > 1).any():
        if not pd.api.types.is_numeric_dtype(values):
            raise SpecError(f"{title!r} has several labels per {listed(keys)}.", field="covariate")
        values = values.mask(varies, cells["value"].mean())
        notes.append(f"{title} has several values per {' and '.join(keys)}, so their mean is used.")
    found = values.to_frame()
    if "flags" in other:
        found["flags"] = cells["flags"].agg(" ".join)
    return table[keys].merge(found.reset_index(), how="left", on=keys)


def relate_fitted(fitted: JobResult, settings: RelationSettings) -> Relation:
    if fitted.trials is None:
        raise SpecError("this job has no table of trials, and so no covariates.", field="covariate")
    spec, selection = fitted.spec, fitted.selection
    offered = on_offer(fitted.trials, spec, fit_variables(fitted), settings, selection)
    question = ask(settings, offered, selection, joined=bool(spec.join_sessions))
    found, notes = question.answer(settings.permutations, settings.seed), selection.notes()
    if any(record.status == "provisional" for record in fitted.records):
        notes.append("Some fits are still provisional.")
    return Relation(found.tables, notes + found.notes)


def relate_measured(trials: Trials, settings: RelationSettings, selection: Selection) -> Relation:
    selection.apply(trials.table)  # Refuses names that the table lacks.
    offered = on_offer(trials, None, (), settings, selection)
    found = ask(settings, offered, selection, False).answer(settings.permutations, settings.seed)
    return Relation(found.tables, selection.notes() + found.notes)
