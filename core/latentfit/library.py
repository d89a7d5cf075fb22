"""The library's entry points. They run in this process, with no database or broker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import Measures
from latentfit.analysis.measures import measures as behaviour
from latentfit.analysis.variables import RelationSettings, relate_fitted, relate_named
from latentfit.data.errors import SpecError, describe_failure, parsed
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.data.units import INSERTED, split
from latentfit.inference.outcome import Restart
from latentfit.inference.procedure import fit_whole
from latentfit.jobs.cost import Workload, workload
from latentfit.jobs.fits import NO_RATINGS, FitRecord, PlannedFit
from latentfit.jobs.kinds import job_for
from latentfit.jobs.spec import JobSpec, Kind
from latentfit.models.base import Model, SampledModel, checked_values
from latentfit.models.registry import get_model, response_for
from latentfit.reading import read_for_prediction, read_trials
from latentfit.responses.registry import all_responses
from latentfit.result import Result

Table = Trials | pd.DataFrame | str | PathLike[str]
Models = Sequence[str | Mapping[str, Any]] | str


def fit(trials: Table, models: Models | None = None, **settings: Any) -> Result:
    """Fit each model to each participant and cue.

    The settings are those of a job, such as `restarts=45`, `seed=0`, `cues` and `effort`.
    `workers` (1) sets the number of processes and `progress` (False) shows a bar; neither
    changes a result.
    """
    return _run("fit", trials, models, settings)


def recover(source: Result | Table | None, models: Models | None = None, **settings: Any) -> Result:
    """Model and parameter recovery, from a table, a built-in `task` (with None) or a fit.

    Given a fit's result, this and the two functions below inherit its settings, reuse its fits
    and return it with their own tables added.
    """
    return _run("recovery", source, models, settings)


def calibrate(source: Result | Table, models: Models | None = None, **settings: Any) -> Result:
    """A p-value for each BIC difference, against a null learner with that person's noise."""
    return _run("calibration", source, models, settings)


def cross_validate(source: Result | Table, models: Models | None = None, **settings: Any) -> Result:
    """Each model's likelihood on ratings that its fit has not seen."""
    return _run("cross-validation", source, models, settings)


def dry_run(trials: Table | None, models: Models | None = None, **settings: Any) -> Workload:
    """How many `fits` a job would run, and about how many `cpu_seconds`. Takes `kind` too."""
    spec = parsed(JobSpec, _with_models(models, settings))
    job = job_for(spec, None if trials is None else read_trials(trials))
    return workload(job, job.observed())


def measures(trials: Table, **settings: Any) -> Measures:
    """The behavioural measures, as `tables` and `notes`.

    Takes `cues`, `sessions`, `exclude`, `meaningful_trials`, and for a conditioning study
    `cs_plus`, `cs_minus`, `acquisition`, `extinction` and `retrieval`.
    """
    selection = parsed(Selection, _pop_selection(settings))
    return behaviour(read_trials(trials), parsed(MeasureSettings, settings), selection)


def relate(source: Result | Table, result: str, covariate: str, **settings: Any) -> Relation:
    """A result of a fit, or a behavioural measure, against a covariate, as `tables` and `notes`.

    Takes `factors`, `grouping`, `permutations`, `seed`, and the settings of `measures`.
    """
    chosen = _pop_selection(settings)
    asked = parsed(RelationSettings, {"result": result, "covariate": covariate, **settings})
    if isinstance(source, Result):
        return relate_fitted(source.select(**chosen), asked)
    return relate_named(read_trials(source), None, asked, parsed(Selection, chosen))


def predict(
    model: str,
    parameters: "Mapping[str, Any] | pd.Series[Any]",
    trials: Table,
    *,
    response: str | None = None,
    particles: int = 200,
    seed: int = 0,
    join_sessions: Sequence[str] | None = None,
    session_breaks: int = 34,
) -> pd.DataFrame:
    """One row per row of the table, in its order, with `prediction` and `log_likelihood`.

    `parameters` may be a whole row of `fits`. Unless it is named, the response is the one
    whose parameters they hold, or else the model's own. Without the response's parameters, the
    likelihood is left missing.
    """
    learner = get_model(model)
    given = {str(name): value for name, value in parameters.items() if not pd.isna(value)}
    values = learner.accept(given)
    named = given.get("response")
    scatter = response_for(learner, response or named or _implied_response(learner, given))
    scorable = all(parameter.name in given for parameter in scatter.parameters)
    if scorable:
        values |= checked_values(scatter.parameters, given)
    if particles < 1:
        raise SpecError("must be at least 1.", field="particles")

    read = read_for_prediction(trials)
    table = read.table
    columns = {name: np.full(len(table), np.nan) for name in ("prediction", "log_likelihood")}
    for unit in split(read, [learner], join_sessions=join_sessions, session_breaks=session_breaks):
        if isinstance(learner, SampledModel):
            prediction = learner.sample(values, unit.series, particles, seed)
        else:
            prediction = learner.predict(values, unit.series)
        found = prediction.columns()
        if scorable:
            found["log_likelihood"] = scatter.log_likelihood(prediction, unit.series, values)
        real = unit.rows != INSERTED
        for name, column in found.items():
            columns.setdefault(name, np.full(len(table), np.nan))[unit.rows[real]] = column[real]

    labels = table[["participant", "session", "cue"]].astype(str)
    answer = labels.join(table[["trial", "outcome", "rating"]]).assign(**columns)
    if "state" in answer:
        answer["state"] = answer["state"].astype("Int64")
    answer = answer.set_axis(table["row"].to_numpy()).sort_index()
    if isinstance(trials, pd.DataFrame):
        return answer.reindex(range(len(trials))).set_axis(trials.index)
    return answer.reset_index(drop=True)


def _implied_response(model: Model, given: Mapping[str, Any]) -> str | None:
    """Of those whose parameters are all given, the one with the most."""
    own = {parameter.name for parameter in model.parameters}
    held = {
        name: len(response.parameters)
        for name, response in all_responses().items()
        if response.parameters and {p.name for p in response.parameters} <= given.keys() - own
    }
    return max(held, key=held.__getitem__, default=None)


def _pop_selection(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings.pop(name) for name in Selection.model_fields if name in settings}


def _with_models(models: Models | None, settings: dict[str, Any]) -> dict[str, Any]:
    if models is None:
        return settings
    return {**settings, "models": [models] if isinstance(models, str | Mapping) else models}


def _run(
    kind: Kind, source: Result | Table | None, models: Models | None, settings: dict[str, Any]
) -> Result:
    runner = _Runner(settings.pop("workers", 1), settings.pop("progress", False))
    settings = _with_models(models, settings)
    if isinstance(source, Result):
        if kind == "fit":
            raise SpecError("fit takes a table. To fit a result's table again, pass its `trials`.")
        selected = source.spec.model_copy(update=source.selection.model_dump(exclude_none=True))
        spec = selected.follow_up(kind, settings)
        job = job_for(spec, source.trials)
        runner.remember(source)
    else:
        spec = parsed(JobSpec, {**settings, "kind": kind})
        job = job_for(spec, None if source is None else read_trials(source))
    job.derived_outlook()  # Refuses a job with nothing to simulate on before any fit is run.

    observed = runner.run(job.observed())
    restarts = {record.id: runs for record, runs in observed}
    records = [record for record, _ in observed]
    derived = [record for record, _ in runner.run(job.derived(records))]
    own = Result(
        spec=job.spec,
        records=records,
        stored=job.conclude(records, derived),
        load_trials=lambda: job.trials,
        load_restarts=lambda record: restarts[record.id],
        selection=Selection(exclude=job.spec.exclude),
    )
    if isinstance(source, Result):
        return replace(source.select(exclude=spec.exclude), follow_ups=[*source.follow_ups, own])
    return own


class _Runner:
    def __init__(self, workers: int, progress: bool) -> None:
        if not isinstance(workers, int) or workers < 1:
            raise SpecError("must be at least 1.", field="workers")
        self.workers, self.progress = workers, progress
        self.known: dict[str, tuple[FitRecord, list[Restart]]] = {}

    def remember(self, earlier: Result) -> None:
        records = {record.key: record for record in earlier.records if record.status == "final"}
        for planned in job_for(earlier.spec, earlier.trials).observed():
            if record := records.get(planned.key):
                self.known[planned.request.identity] = record, earlier.load_restarts(record)

    def run(self, planned: Iterable[PlannedFit]) -> list[tuple[FitRecord, list[Restart]]]:
        fits = list(planned)
        calls = (
            delayed(_fit_one)(number, fit, self.known.get(fit.request.identity))
            for number, fit in enumerate(fits)
        )
        done = Parallel(self.workers, return_as="generator")(calls)
        if self.progress and fits:
            done = tqdm(done, total=len(fits), unit="fit")
        return list(done)


def _fit_one(
    number: int, planned: PlannedFit, known: tuple[FitRecord, list[Restart]] | None
) -> tuple[FitRecord, list[Restart]]:
    labels = {"id": number, **planned.labels()}
    if not planned.request.series.n_ratings:
        return FitRecord(**labels, status="skipped", note=NO_RATINGS), []
    try:
        estimate, runs = (known[0].estimate, known[1]) if known else fit_whole(planned.request)
    except Exception as error:
        return FitRecord(**labels, status="failed", note=describe_failure(error)), []
    record = FitRecord(**labels, status="final", estimate=estimate, restarts_done=len(runs))
    return record, [] if planned.tag else runs
