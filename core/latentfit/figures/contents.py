"""What a result offers to draw. Nothing here loads matplotlib or the table of trials."""

import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.selection import require_known
from latentfit.data.units import ALL_CUES
from latentfit.jobs.fits import FitRecord
from latentfit.jobs.spec import ModelSpec
from latentfit.models.base import Model
from latentfit.models.inference import InfersStructure
from latentfit.models.registry import all_models
from latentfit.responses.registry import get_response
from latentfit.result import Result

SIGNIFICANT = 0.05


def model_entries(result: Result) -> dict[str, ModelSpec]:
    """By title: the job's models, and any that only a follow-up has."""
    entries: dict[str, ModelSpec] = {}
    for job in (result, *result.follow_ups):
        for entry in job.spec.models:
            entries.setdefault(entry.title, entry)
    return entries


def installed_model(result: Result, title: str) -> Model | None:
    """None if its package has been removed since the fit."""
    return all_models().get(model_entries(result)[title].name)


def declared_parameters(result: Result, title: str) -> dict[str, Parameter]:
    model = installed_model(result, title)
    own = model.parameters if model else ()
    return {p.name: p for p in own + get_response(str(result.spec.response)).parameters}


def selected_records(result: Result, participant: str | None = None) -> list[FitRecord]:
    """The selection's fits. Someone who is asked for by name is shown even if excluded."""
    selection = result.selection
    return [
        record
        for record in result.records
        if (
            record.participant not in selection.exclude
            if participant is None
            else record.participant == participant
        )
        and (selection.cues is None or record.cue in selection.cues)
        and (selection.sessions is None or record.session in selection.sessions)
    ]


def estimated_records(result: Result, participant: str | None = None) -> list[FitRecord]:
    if participant is not None:
        if not result.records:
            raise SpecError("This job fitted nobody's own ratings.")
        people = (record.participant for record in result.records)
        require_known([participant], people, "participant", "participant")
    records = selected_records(result, participant)
    return [record for record in records if record.estimate]


def predictable_records(result: Result, participant: str) -> list[FitRecord]:
    """The fits whose predictions the installed models still reproduce."""
    records = estimated_records(result, participant)
    if not records:
        raise SpecError(f"No fit of {participant!r} has a result.")
    models = {entry.title: all_models().get(entry.name) for entry in result.spec.models}
    versions = {title: str(model.version) for title, model in models.items() if model}
    current = [
        record
        for record in records
        if record.estimate and record.estimate.versions["model"] == versions.get(record.model)
    ]
    if not current or len(versions) < len(models):
        raise SpecError("A model has been changed or removed since this fit. Fit it again.")
    return current


def structured_records(result: Result, participant: str) -> list[FitRecord]:
    records = [
        record
        for record in predictable_records(result, participant)
        if isinstance(installed_model(result, record.model), InfersStructure)
    ]
    if not records:
        raise SpecError(f"None of the models fitted to {participant!r} infers latent causes.")
    return records


def restarted_records(result: Result, participant: str) -> list[FitRecord]:
    records = [record for record in estimated_records(result, participant) if record.restarts_done]
    if not records:
        raise SpecError(f"No fit of {participant!r} has a finished restart. Quick mode runs none.")
    return records


def free_estimates(result: Result) -> pd.DataFrame:
    """One row per selected fit and free parameter."""
    entries = model_entries(result)
    rows = [
        (record.session, record.cue, record.model, name, value)
        for record in estimated_records(result)
        if record.estimate
        for name, value in record.estimate.parameters.items()
        if name not in entries[record.model].fixed
    ]
    if not rows:
        raise SpecError("No fit has an estimate of a free parameter.")
    return pd.DataFrame(rows, columns=["session", "cue", "model", "parameter", "value"])


def compared_series(result: Result) -> pd.DataFrame:
    table = result.analyses["comparison_series"]
    return _comparable(table[table["bic_difference"].notna()], "a BIC")


def held_out_series(result: Result) -> pd.DataFrame:
    table = analysis(result, "cross_validation", "cross-validation")
    return _comparable(table[table["nll_difference"].notna()], "a held-out likelihood")


def recovered_models(result: Result) -> pd.DataFrame:
    table = analysis(result, "model_recovery", "recovery")
    if table["fitted"].nunique() < 2:
        raise SpecError("Model recovery needs at least two models.")
    return table


def recovered_parameters(result: Result) -> pd.DataFrame:
    return analysis(result, "recovery_points", "recovery of a free parameter")


def analysis(result: Result, table: str, name: str) -> pd.DataFrame:
    if table not in result.analyses or result.analyses[table].empty:
        raise SpecError(f"These results hold no finished {name}.")
    return result.analyses[table]


def series_names(session: object, cue: object) -> tuple[str, str]:
    """A session and a cue in words. Each is empty in a study that has none."""
    cues = "all cues" if cue == ALL_CUES else f"cue {cue}" if cue else ""
    return f"session {session}" if session else "", cues


def _comparable(table: pd.DataFrame, score: str) -> pd.DataFrame:
    if table["model"].nunique() < 2:
        raise SpecError(f"A comparison needs two or more models, each with {score} for a series.")
    return table
