"""A relation that is answered at once, and not kept."""

from latentfit.analysis.covariates import Relation
from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.variables import fit_variables
from latentfit.kinds.relation.question import ask, on_offer
from latentfit.kinds.relation.settings import RelationSettings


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
