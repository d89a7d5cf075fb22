"""Paragraphs for a methods section, from the settings with which the jobs ran."""

from collections import defaultdict
from collections.abc import Iterator

from latentfit.data.units import ALL_CUES
from latentfit.figures.contents import declared_parameters, installed_model
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.models.base import SampledModel
from latentfit.report.jobs import finished_analyses
from latentfit.report.repeat import software_used
from latentfit.report.wording import counted, joined
from latentfit.responses.registry import get_response
from latentfit.result import Result

GENERATORS = {
    "normal": "a normal distribution with the mean and SD of the fitted values, truncated to the "
    "bounds",
    "resample": "the fitted parameter vectors",
    "ranges": "uniform distributions, on each parameter's own scale, over its typical range",
}


def methods(result: Result) -> list[str]:
    paragraphs = [_fitting(result), _comparison(result)]
    describers = {
        "calibration": _calibration,
        "cross-validation": _cross_validation,
        "recovery": _recovery,
    }
    for kind, job in finished_analyses(result).items():
        paragraphs.append(describers[kind](job.spec))
        if job is not result:
            paragraphs[-1] = iter([*paragraphs[-1], *_departures(job, result)])
    return [text for sentences in paragraphs if (text := " ".join(sentences))]


def _fitting(result: Result) -> Iterator[str]:
    spec = result.spec
    titles = joined(entry.title for entry in spec.models)
    subject = f"The models {titles} were" if len(spec.models) > 1 else f"The model {titles} was"
    software = " ".join(["latentfit", *software_used(result).get("latentfit", [])[:1]])
    yield f"{subject} fitted by maximum likelihood with {software}, {_scope(result)}."
    if spec.join_sessions:
        yield (
            f"Sessions {joined(spec.join_sessions)} were joined into one sequence, with "
            f"{counted(spec.session_breaks, 'break trial')} between sessions."
        )
    for entry in spec.models:
        yield from _model(result, entry)
    yield get_response(str(spec.response)).method
    yield _optimisation(spec)
    if short := sum(record.status not in ("final", "skipped") for record in result.records):
        yield f"This was not completed for {short:,} of {counted(len(result.records), 'fit')}."


def _scope(result: Result) -> str:
    rated = [record for record in result.records if record.status != "skipped"]
    if not rated:
        return "to simulated ratings" if result.spec.kind == "recovery" else "but found no rating"
    scope = f"to the ratings of {counted(len({r.participant for r in rated}), 'participant')}"
    sessions = dict.fromkeys(record.session for record in rated if record.session)
    cues = dict.fromkeys(r.cue for r in rated if r.cue not in ("", ALL_CUES))
    for noun, names in (("session", sessions), ("cue", cues)):
        if len(names) == 1:
            scope += f", for {noun} {joined(names)}"
        elif names:
            scope += f", separately for {noun}s {joined(names)}"
    return scope


def _model(result: Result, entry: ModelSpec) -> Iterator[str]:
    model = installed_model(result, entry.title)
    name = (
        entry.title if entry.title == entry.name else f"{entry.title} (a variant of {entry.name})"
    )
    bounds = {key: p.bounds for key, p in declared_parameters(result, entry.title).items()}
    free = [
        f"{key} ({low:.10g} to {high:.10g})"
        for key, (low, high) in (bounds | entry.bounds).items()
        if key not in entry.fixed
    ]
    fixed = [f"{key} fixed at {value:.10g}" for key, value in entry.fixed.items()]
    held = f", with {', '.join(fixed)}" if fixed else ""
    if model is None or _has_changed(result, entry, str(model.version)):
        yield f"The model {name}{held} has since been changed or removed, so is not described."
        return
    listed = f": {', '.join(free)}" if free else ""
    yield f"The model {name} had {counted(len(free), 'free parameter')}{listed}{held}."
    if model.all_cues:
        scored = f", and was scored on {joined(result.spec.cues)}" if result.spec.cues else ""
        yield f"It learned from all cues in their true order{scored}."
    if isinstance(model, SampledModel):
        yield (
            f"Its likelihood was estimated by Monte Carlo, with {model.particles:,} particles "
            "during optimisation, and was reported from fresh runs."
        )


def _has_changed(result: Result, entry: ModelSpec, version: str) -> bool:
    own = (record.estimate for record in result.records if record.model == entry.title)
    return any(estimate.versions["model"] != version for estimate in own if estimate)


def _optimisation(spec: JobSpec) -> str:
    by_restarts = defaultdict(list)
    for entry in spec.models:
        by_restarts[spec.restarts_of(entry)].append(entry.title)
    runs = " and ".join(
        counted(count, "run") + (f" (for {joined(titles)})" if len(by_restarts) > 1 else "")
        for count, titles in by_restarts.items()
    )
    bads = "Bayesian adaptive direct search (BADS; Acerbi & Ma, 2017; Singh & Acerbi, 2024)"
    search = f"a global search at an effort of {spec.effort:g}"
    if not spec.search:
        procedure = f"{runs} of {bads} from random starts, of which the best was kept"
    elif set(by_restarts) == {0}:
        procedure = f"{search} alone, with no restarts"
    else:
        procedure = (
            f"{search} and then {runs} of {bads}, started first from the search's best points and "
            "then at random. The best result was kept"
        )
    return f"Each fit used {procedure} (seed {spec.seed})."


def _comparison(result: Result) -> Iterator[str]:
    if len(result.spec.models) > 1 and not result.comparison.empty:
        yield (
            "Models were compared by BIC, added over each participant's series, and by "
            "random-effects model selection with \N{MINUS SIGN}BIC/2 as log evidence (Stephan et "
            "al., 2009; Rigoux et al., 2014)."
        )
        if {record.cue == ALL_CUES for record in result.records} == {True, False}:
            yield (
                "To face a model of all cues, a per-cue model's likelihoods and parameter counts "
                "were added over the cues."
            )
    selection = result.selection
    for noun, names in (("cue", selection.cues), ("session", selection.sessions)):
        if names is not None:
            yield f"The analyses covered {counted(len(names), noun)}: {joined(names)}."
    if selection.exclude:
        yield f"The analyses excluded {counted(len(selection.exclude), 'participant')}."


def _calibration(spec: JobSpec) -> Iterator[str]:
    null, rival = spec.null_model, spec.rival_model
    yield (
        f"To calibrate the BIC difference between {null} and {rival}, each series was simulated "
        f"{counted(spec.n_simulations, 'time')} from its {null} fit, on the same outcomes, with "
        "first-order autoregressive noise at the lag-1 autocorrelation of that fit's residuals. "
        "Both models were fitted to the real and the simulated series by the same procedure. A "
        "p-value is (1 + k) / (1 + N), where k of N simulated differences reached the real one."
    )


def _cross_validation(spec: JobSpec) -> Iterator[str]:
    yield (
        f"For cross-validation, each series' ratings were dealt into {spec.folds} folds in "
        f"contiguous blocks of up to {spec.block_ratings:,}. Each fold's ratings were hidden in "
        "turn, with every outcome kept, and scored by the models fitted to the rest."
    )


def _recovery(spec: JobSpec) -> Iterator[str]:
    schedules = (
        f"the built-in {spec.task} task"
        if spec.task
        else "the participants' own outcomes, with their missing ratings"
    )
    stated = [
        f"{name} of {title} from {low:.10g} to {high:.10g}"
        for title, ranges in spec.ranges.items()
        for name, (low, high) in ranges.items()
    ]
    source = GENERATORS[str(spec.generators)]
    if spec.generators == "ranges" and any(entry.bounds for entry in spec.models):
        source += " or stated bounds"
    if spec.noise == "independent":
        noise = "independent"
    elif spec.autocorrelation is None:
        noise = "autoregressive, at each participant's own lag-1 autocorrelation"
    else:
        noise = f"autoregressive, with a lag-1 autocorrelation of {spec.autocorrelation:g}"
    yield (
        f"For recovery, {spec.n_simulations:,} series were simulated from each model, on "
        f"{schedules}. Parameters were drawn from {source}"
        + (f", except for {', '.join(stated)}." if stated else ".")
    )
    yield f"The noise was {noise}. Every model was fitted to each series, and the lowest BIC won."


def _departures(job: Result, fit: Result) -> Iterator[str]:
    """How a follow-up's own fits were made, since it may override any setting."""
    spec, main = job.spec, {entry.title: entry for entry in fit.spec.models}
    if spec.kind != "calibration" and [entry.title for entry in spec.models] != list(main):
        yield f"This covered {joined(entry.title for entry in spec.models)}."
    for entry in spec.models:
        own = main.get(entry.title)
        if own is None or (own.name, own.fixed, own.bounds) != (
            entry.name,
            entry.fixed,
            entry.bounds,
        ):
            yield from _model(job, entry)
    if spec.response != fit.spec.response:
        yield get_response(str(spec.response)).method
    if job.records and _scope(job) != _scope(fit):
        yield f"Here the models were fitted {_scope(job)}."
    if _optimisation(spec) == _optimisation(fit.spec):
        yield "These fits were optimised as above."
    else:
        yield _optimisation(spec)
