"""A kept relation's work: gather its variables, and test them in one step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.variables import FACTORS, Variable
from latentfit.data.errors import LatentfitError, SpecError
from latentfit.data.selection import Selection, require_known
from latentfit.data.units import ALL_CUES
from latentfit.inference.design_matrix import as_text
from latentfit.inference.records import Output, Record, Rounds
from latentfit.inference.request import Checkpoint
from latentfit.inference.step import Step
from latentfit.jobs.contents import fit_variables
from latentfit.jobs.fits import Planned, Workload
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.relation.question import (
    RelationQuestion,
    RelationSpec,
    Taken,
    ask,
    chosen,
    on_offer,
)
from latentfit.kinds.relation.section import RelationSection

FITTING = {"seed", "search", "effort", "restarts", "models", "response", "response_options"}


class RelationStep(Step):
    name = "relation"

    def run(self, checkpoint: Checkpoint) -> Output:
        asked = self.request
        found = RelationQuestion(**asked["question"]).answer(asked["permutations"], asked["seed"])
        tables = {name: table.to_dict("list") for name, table in found.tables.items()}
        return {"tables": tables, "notes": found.notes}


class KeptRelation(JobKind):
    """It fits nothing if it follows a job, or if neither variable comes from a fit."""

    name = "relation"
    title = "Relation"
    purpose = (
        "Does a BIC difference, a parameter or a measure go with a score such as trait anxiety, or "
        "differ between groups?"
    )
    settings = RelationSpec
    section = RelationSection
    steps = (RelationStep,)
    capabilities = Capabilities(
        uses_covariates=True,
        reads_variables=True,
        fixes_exclusions=True,
        must_match=frozenset(),
        reports_fits=False,
    )
    spec: RelationSpec

    @classmethod
    def settings_after(cls, fit: Callable[[], JobResult], spec: RelationSpec) -> dict[str, Any]:
        source = fit()
        if source.trials is None:
            raise SpecError(
                "this job has no table of trials, and so no covariates.", field="covariate"
            )
        if spec.cues != source.spec.cues and any(r.cue == ALL_CUES for r in source.records):
            message = "a fit of all cues has one likelihood for them all. Choose when fitting."
            raise SpecError(message, field="cues")
        offered = on_offer(source.trials, spec, fit_variables(source), spec, Selection())
        wanted = {variable.name for variable in chosen(spec, offered).values()}
        further = {variable.name for variable in source.further_variables()}
        alike = source.spec.kind == "fit" and all(
            getattr(spec, name) == getattr(source.spec, name) for name in FITTING
        )
        taken: dict[str, Taken] = {}
        for each in offered:
            if each.source == "fit" and each.name in wanted - taken.keys():
                taken[each.name] = _taken(each, spec, refittable=alike and each.name not in further)
        return {"taken_over": list(taken.values())}

    def first_round(self) -> list[Planned]:
        return super().first_round() if self._must_fit else []

    def later_work(self) -> Workload:
        assert self.units, "Cutting the table refuses unknown people, cues and sessions."
        self._check_reference()
        # Measures take too long for a check, and what is yet to be fitted has no values.
        if all(v.source != "measure" and len(v.load()) for v in self._chosen.values()):
            self._question(()).check()
        return Workload(fits=1, cpu_seconds=RelationStep().seconds)

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        if len(rounds) == 1:
            question = self._question(rounds[0])
            question.check()
            request = self.spec.model_dump(include={"permutations", "seed"})
            yield Planned(step=RelationStep(request={"question": asdict(question), **request}))

    def conclude(self, rounds: Rounds) -> Tables:
        (record,) = rounds[-1]
        if not (found := record.load_output()):
            raise LatentfitError(f"The relation could not be tested: {record.note}")
        tables = {
            f"relation_{name}": pd.DataFrame(columns).replace([np.inf, -np.inf], np.nan)
            for name, columns in found["tables"].items()
        }
        return tables | {"relation_notes": pd.DataFrame({"note": found["notes"]}, dtype="str")}

    @cached_property
    def _chosen(self) -> dict[str, Variable]:
        return chosen(self.spec, self._offered(()))

    @property
    def _must_fit(self) -> bool:
        sources = {variable.source for variable in self._chosen.values()}
        return self.spec.taken_over is None and "fit" in sources

    @property
    def _selection(self) -> Selection:
        return Selection(**self.spec.model_dump(include=set(Selection.model_fields)))

    def _offered(self, records: Sequence[Record]) -> list[Variable]:
        spec = self.spec
        assert self.trials is not None
        if spec.taken_over is None:
            of_fits = fit_variables(JobResult(spec, records, {}, lambda: self.trials, lambda _: []))
        else:
            of_fits = (taken.variable() for taken in spec.taken_over)
        return on_offer(self.trials, spec, of_fits, spec, self._selection)

    def _question(self, records: Sequence[Record]) -> RelationQuestion:
        joined = bool(self.spec.join_sessions)
        return ask(self.spec, self._offered(records), self._selection, joined)

    def _check_reference(self) -> None:
        """As far as the table alone can tell."""
        assert self.trials is not None
        spec, covariate = self.spec, self._chosen["covariate"]
        require_known(
            spec.reference, [spec.covariate, *FACTORS], "reference", "covariate or factor"
        )
        known = {name: self.trials.table[name] for name in FACTORS if not spec.join_sessions}
        known.pop(spec.covariate, None)
        if covariate.source == "score":
            known[spec.covariate] = as_text(covariate.load()["value"].dropna())
        for name in known.keys() & spec.reference.keys():
            require_known(
                [spec.reference[name]], known[name].unique(), "reference", f"{name} level"
            )


def _taken(variable: Variable, spec: JobSpec, refittable: bool) -> Taken:
    table = variable.load().reindex(columns=["participant", "session", "cue", "value", "flags"])
    if spec.participants:
        table = table[table["participant"].isin(spec.participants)]
    values = table["value"].astype(object).where(np.isfinite(table["value"]), None)
    rows = table.fillna({"flags": ""}).assign(value=values).itertuples(index=False, name=None)
    described = {name: getattr(variable, name) for name in ("name", "title", "short", "notes")}
    return Taken(**described, rows=list(rows), refittable=refittable)
