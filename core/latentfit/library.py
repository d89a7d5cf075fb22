"""The library's entry points. They run in this process, with no database or broker."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import Measures
from latentfit.analysis.measures import measures as behaviour
from latentfit.data.errors import SpecError, parsed
from latentfit.data.read_options import ReadOptions
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.data.units import INSERTED, answers_in, naming_the_trial, split
from latentfit.jobs.fits import Workload
from latentfit.jobs.kind import JobKind
from latentfit.jobs.runner import Runner, restarts_of
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.study_file import Data, StudyFile, is_study_file
from latentfit.kinds.batch import MAIN, Settings, checked_batch, run_batch
from latentfit.kinds.plan.pilot import from_folder, pilot_folder
from latentfit.kinds.registry import follow_up, get_kind, job_for, parse_spec
from latentfit.kinds.relation.question import RelationSettings, relate_fitted, relate_measured
from latentfit.models.base import Model, SampledModel, checked_values
from latentfit.models.registry import get_model, response_for
from latentfit.models.suitability import as_named, require_serving, uninformed
from latentfit.reading import read_for_prediction, read_trials
from latentfit.responses.gaussian import ENDS
from latentfit.responses.registry import all_responses, get_response, responses_taking
from latentfit.result import Result

Table = Trials | pd.DataFrame | str | PathLike[str]
Models = Sequence[str | Mapping[str, Any]] | str


def run(
    kind: str, source: Result | Table | None, /, models: Models | None = None, **settings: Any
) -> Result:
    """A job of any kind, a plug-in's too. The functions below are its short forms.

    Given a fit's result, it inherits its settings, reuses its fits and returns it with the new
    job's tables added. A kind that follows its own kind, like a plan, gives the new job alone.
    """
    runner = Runner(settings.pop("workers", 1), settings.pop("progress", False))
    settings = _with_models(models, settings)
    if isinstance(source, Result):
        return _follow_up(source, kind, settings, runner)
    spec = parse_spec({**settings, "kind": kind})
    if folder := pilot_folder(spec, source):
        spec, source = from_folder(spec, folder), None
    trials = _read_for(spec, source)

    def run_one(stated: Settings, followed: Result | None, _: object) -> Result:
        if followed is None:
            return _run(job_for(parse_spec(stated), trials), runner)
        return _run(_job_after(followed, stated["kind"], stated, runner), runner)

    batch = checked_batch(spec, [], lambda each: job_for(each, trials).spec)
    return dict(run_batch(batch, run_one))[MAIN]


def _follow_up(earlier: Result, kind: str, settings: Settings, runner: Runner) -> Result:
    if kind == "fit":
        raise SpecError("fit takes a table. To fit a result's table again, pass its `trials`.")
    job = _job_after(earlier, kind, settings, runner)
    own = _run(job, runner)
    if job.spec.stands_apart or (kind == earlier.spec.kind and kind in job.capabilities.follows):
        return own
    chosen = earlier.select(exclude=job.spec.exclude)
    return replace(chosen, follow_ups=[*earlier.follow_ups, own])


def _job_after(earlier: Result, kind: str, settings: Settings, runner: Runner) -> JobKind:
    runner.remember(earlier)
    selected = earlier.spec.model_copy(update=earlier.selection.model_dump(exclude_none=True))
    return job_for(follow_up(selected, kind, settings, lambda: earlier), earlier.trials)


def _run(job: JobKind, runner: Runner) -> Result:
    for note in job.spec.unused_notes():
        logging.getLogger("latentfit").warning(note)
    job.later_work()  # Refuses a job that cannot go on before any fit is run.
    rounds = runner.run(job)
    return Result(
        spec=job.spec,
        records=rounds[0],
        stored=job.conclude(rounds),
        load_trials=lambda: job.trials,
        load_restarts=restarts_of,
        selection=Selection(exclude=job.spec.exclude),
        load_rounds=lambda: rounds,
    )


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(Result):
    data: Data = field(default_factory=Data)
    """Where its files lie, so that the study file that it saves can be run as it is."""

    def save(self, folder: str | PathLike[str]) -> None:
        super().save(folder)
        assert self.trials is not None
        StudyFile.of(self.spec, self.trials.reading.stated, self.data).save(Path(folder))


def study(
    source: Result | Table, tests: Sequence[str] | str | None = None, **settings: Any
) -> StudyResult:
    """From a table and hypotheses such as "rate_noshock ~ arm:session" to verdicts and a report.

    `source` may also be a study.toml, or an earlier study, whose finished steps are reused.
    Keywords win over either's settings. They are a study's, those of `read_trials`, `workers`
    and `progress`. The main tables are `hypotheses` and `robustness`, and `save` writes them all.
    """
    runner = Runner(settings.pop("workers", 1), settings.pop("progress", False))
    if tests is not None:
        settings["tests"] = [tests] if isinstance(tests, str) else list(tests)
    settings = _with_models(settings.pop("models", None), settings)
    files = {name: settings.pop(name) for name in Data.model_fields if name in settings}
    reading = {name: settings.pop(name) for name in ReadOptions.model_fields if name in settings}
    if is_study_file(source):
        stated = StudyFile.read(Path(str(source)))
        files = stated.data.model_dump(exclude_none=True) | files
        reading, settings = stated.reading | reading, stated.settings | settings
        if "file" not in files:
            raise SpecError(f"{source} names no file of trials. Give one as `file`.", field="file")
    elif isinstance(source, Result):
        runner.remember(source)
        if isinstance(source, StudyResult):
            settings = source.spec.model_dump() | settings
        files["file"] = source.trials
    else:
        files["file"] = source
    table = files.pop("file")
    trials = read_trials(table, **files, **_scale_for(settings.get("response"), table) | reading)
    result = _run(job_for(parse_spec({**settings, "kind": "study"}), trials), runner)
    data = Data.of(table, **files) if not isinstance(source, StudyResult) else source.data
    return StudyResult(**{f.name: getattr(result, f.name) for f in fields(result)}, data=data)


def fit(trials: Table, models: Models | None = None, **settings: Any) -> Result:
    """Fit each model to each participant and cue.

    The settings are those of a job, such as `restarts=45`, `seed=0`, `cues` and `effort`.
    `workers` (1) sets the number of processes and `progress` (False) shows a bar; neither
    changes a result.
    """
    return run("fit", trials, models, **settings)


def sample(source: Result | Table, models: Models | None = None, **settings: Any) -> Result:
    """Posteriors and evidence for each participant and cue, from a table or a fit.

    The response is `anchored` unless another is named. The main tables are `posterior`,
    `evidence`, `bayes_factors` and `predictive_checks`.
    """
    return run("posterior", source, models, **settings)


def population(source: Result | Table, models: Models | None = None, **settings: Any) -> Result:
    """Effects on every parameter, such as `formula="arm * session"`, from a table or a fit.

    The response is `anchored` unless another is named. The main tables are `effects`,
    `typical_values`, `differences`, `reliability` and `posterior`.
    """
    return run("population", source, models, **settings)


def membership(source: Result | Table, formula: str = "1", **settings: Any) -> Result:
    """Who follows which model, against covariates, as the table `membership`.

    It takes the evidence of a result of `sample`, and otherwise -BIC/2.
    """
    return run("membership", source, formula=formula, **settings)


def plan(
    source: Result | Table | None = None, models: Models | None = None, **settings: Any
) -> Result:
    """How many people a question needs, as the tables `power` and `sample_sizes`.

    Such as `plan(study, tests=["rate_shock ~ arm"], participants=[40, 80], effect=0.05)`, from a
    study, a population fit or the folder of its results. Or `plan(task="reversal",
    correlation={"rate_shock": 0.3})`, where a table gives the schedules, and a result also the
    people. Given an earlier plan, it keeps that plan's settings and reuses its pools.
    """
    return run("plan", source, models, **settings)


def recover(source: Result | Table | None, models: Models | None = None, **settings: Any) -> Result:
    """Model and parameter recovery, from a fit, a table, a schedule or a `task` (with None)."""
    return run("recovery", source, models, **settings)


def calibrate(source: Result | Table, models: Models | None = None, **settings: Any) -> Result:
    """A p-value for each BIC difference, against a null learner with that person's noise."""
    return run("calibration", source, models, **settings)


def cross_validate(source: Result | Table, models: Models | None = None, **settings: Any) -> Result:
    """Each model's likelihood on ratings that its fit has not seen."""
    return run("cross-validation", source, models, **settings)


def dry_run(
    trials: Table | int | list[int] | None = None, models: Models | None = None, **settings: Any
) -> Workload:
    """How many `fits` a job would run, and about how many `cpu_seconds`. Takes `kind` too.

    For a job on a built-in task, `trials` is their number.
    """
    if isinstance(trials, int | list):
        trials, settings = None, {**settings, "trials": trials}
    spec = parse_spec(_with_models(models, settings))
    return job_for(spec, _read_for(spec, trials)).workload()


def measures(trials: Table, **settings: Any) -> Measures:
    """The behavioural measures, as `tables` and `notes`.

    Takes `cues`, `sessions`, `exclude`, `meaningful_trials`, and for a conditioning study
    `cs_plus`, `cs_minus`, `acquisition`, `extinction` and `retrieval`.
    """
    selection = parsed(Selection, _pop_selection(settings))
    return behaviour(read_trials(trials), parsed(MeasureSettings, settings), selection)


def relate(source: Result | Table, result: str, covariate: str, **settings: Any) -> Relation:
    """A result of a fit, or a behavioural measure, against a covariate, as `tables` and `notes`.

    Takes `transform`, `covariate_transform`, `reference`, `factors`, `grouping`, `permutations`,
    `seed`, and the settings of `measures`. To keep it with a result and in its report, give the
    same to `run("relation", source, result=..., covariate=...)`.
    """
    chosen = _pop_selection(settings)
    asked = parsed(RelationSettings, {"result": result, "covariate": covariate, **settings})
    if isinstance(source, Result):
        return relate_fitted(source.select(**chosen), asked)
    return relate_measured(read_trials(source), asked, parsed(Selection, chosen))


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
    by: Mapping[str, str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """One row per row of the table, in its order, with `prediction` and `log_likelihood`.

    `parameters` may be a whole row of `fits`. Unless it is named, the response is the one
    whose parameters they hold, or else the model's own. Without the response's parameters, the
    likelihood is left missing. `rating_low` and `rating_high` imply `rescale=True`. Further
    arguments are the response's options.
    """
    learner = get_model(model)
    given = {str(name): value for name, value in parameters.items() if not pd.isna(value)}
    named = response or given.get("response") or _implied_response(learner, given)
    reading = {name: options.pop(name) for name in ReadOptions.model_fields if name in options}
    read = read_for_prediction(trials, **_scale_for(named, trials) | reading)
    require_serving(learner, read.reading)
    learner = as_named(learner, given, read, by or {})
    given |= uninformed(learner, read, join_sessions, joined=bool(join_sessions))
    if not named and answers_in(read) == "amplitude":
        named = responses_taking("amplitude")[0].name
    known = get_response(named or learner.responses[0]).options_type.model_fields
    if given.keys() & {parameter.name for parameter in ENDS}:
        given = {"rescale": True, **given}
    scatter = response_for(learner, named, {k: given[k] for k in known if k in given} | options)
    given = {**learner.held_under(scatter), **given}
    values = learner.accept(given)
    scorable = all(parameter.name in given for parameter in scatter.parameters)
    if scorable:
        values |= checked_values(scatter.parameters, given)
    if particles < 1:
        raise SpecError("must be at least 1.", field="particles")

    table = read.table
    columns = {name: np.full(len(table), np.nan) for name in ("prediction", "log_likelihood")}
    joining: dict[str, Any] = {"join_sessions": join_sessions, "session_breaks": session_breaks}
    # With no rating at all, there is none to suit the response or to prepare.
    preparing = scatter if table["rating"].notna().any() else None
    for unit in split(read, [learner], **joining, response=preparing):
        learner.require(series := unit.series.limited_to(learner.uses, learner.conditions))
        with naming_the_trial(unit, read):
            if isinstance(learner, SampledModel):
                prediction = learner.sample(values, series, particles, seed)
            else:
                prediction = learner.predict(values, series)
        found = prediction.columns() | prediction.all_signals(series.outcomes)
        if scorable:
            found["log_likelihood"] = scatter.log_likelihood(prediction, series, values)
            expected = scatter.expected(prediction, series, values)
            own = {"standardised": series.ratings, "expected": expected}
            found |= {name: own[name] for name in scatter.columns}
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


def _read_for(spec: JobSpec, table: Table | None) -> Trials | None:
    if table is None:
        return None
    schedule = get_kind(spec.kind).capabilities.takes_schedule
    return read_trials(table, schedule=schedule, **_scale_for(spec.response, table))


def _scale_for(response: str | None, table: Table) -> dict[str, Any]:
    """Naming a response to amplitudes says how a table that is not yet read is to be read."""
    unread = response and not isinstance(table, Trials)
    amplitudes = unread and get_response(str(response)).takes == ("amplitude",)
    return {"rating_scale": "amplitude"} if amplitudes else {}


def _implied_response(model: Model, given: Mapping[str, Any]) -> str | None:
    """Of those whose parameters are all given, the one with the most."""
    own = {parameter.name for parameter in model.parameters}
    held = {
        name: len(response.parameters)
        for name, response in all_responses().items()
        if response.parameters
        and {p.name for p in response.parameters} <= {*given, *model.held_under(response)} - own
    }
    return max(held, key=held.__getitem__, default=None)


def _pop_selection(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings.pop(name) for name in Selection.model_fields if name in settings}


def _with_models(models: Models | None, settings: dict[str, Any]) -> dict[str, Any]:
    if models is None:
        return settings
    return {**settings, "models": [models] if isinstance(models, str | Mapping) else models}
