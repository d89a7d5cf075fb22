"""The contracts of models, responses and job kinds. Call them from a plug-in's own tests."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from statistics import NormalDist
from typing import Any, get_args

import numpy as np
import pandas as pd

from latentfit import library
from latentfit.data.errors import ImpossibleError
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import COMMON_SIGNALS, Prediction
from latentfit.data.series import NO_SCALE, SLIDER_LEVELS, Series
from latentfit.data.stimuli import Need, Part
from latentfit.inference.packing import serialised
from latentfit.inference.procedure import fit_whole, method_for
from latentfit.inference.records import Point
from latentfit.inference.request import FitRequest, carry_on
from latentfit.inference.target import Target
from latentfit.jobs.job_result import DOUBT_COLUMNS, FIT_COLUMNS, TRAJECTORY_COLUMNS, JobResult
from latentfit.jobs.kind import JobKind
from latentfit.jobs.outdated import Outdated
from latentfit.kernels.forecast import from_lanes
from latentfit.kinds.registry import all_steps, get_kind, parse_spec
from latentfit.models.base import Model
from latentfit.models.registry import all_models, get_model
from latentfit.report.catalogue import offered
from latentfit.responses.base import Response
from latentfit.responses.registry import all_responses, get_response
from latentfit.result import FIT_TABLES, Result
from latentfit.simulation.cohort import draw_within
from latentfit.simulation.people import simulate, until_possible

__all__ = ["check_kind", "check_model", "check_response"]

ROWS = 48
PROBE = 5
FIT_SLACK = 3.0
"""In log likelihood: how far short of the best point a search may end."""
FALSE_ALARMS = 0.001
"""How often the noise of a sampled likelihood may fail a fit that is as good as the truth."""
LEVELS = {"graded": SLIDER_LEVELS, "binary": 2, "amplitude": NO_SCALE}
SIMULATIONS = 200


class _BreachError(AssertionError):
    """A rule, without whose it is."""


@contextmanager
def _contract_of(noun: str) -> Iterator[None]:
    try:
        yield
    except _BreachError as rule:
        raise AssertionError(f"The {noun} breaks its contract: {rule}.") from None


def require(holds: object, rule: str) -> None:
    if not holds:
        raise _BreachError(rule)


def check_model(name: str) -> None:
    """Raise an AssertionError that says how the installed model breaks the contract.

    It is checked under every response that can score it.
    """
    model, rng = get_model(name), np.random.default_rng(0)
    with _contract_of("model"):
        require(getattr(model, "description", ""), "it needs a description")
        _check_parameters(model.parameters, reserved={"sigma"})
        columns = {*COMMON_SIGNALS, *TRAJECTORY_COLUMNS, "standardised", "expected"}
        taken = columns & {*model.signals}
        require(not taken, f"no signal may be named {', '.join(sorted(taken))}")
        for number, response in enumerate(dict.fromkeys([*model.responses, *all_responses()])):
            if model.offers(get_response(response)):
                target, truth = _simulated(model, get_response(response), rng)
                if number == 0:
                    _check_predictions(model, truth, target.series)
                    _check_parts(model, response, truth, target.series, rng)
                _check_scores(target, rng)
                if number == 0:
                    _check_fit(target, truth)
                # The whole search owes nothing to the response, so a pairing fits what it adds.
                held = {p.name: truth[p.name] for p in model.parameters[1:]}
                _check_fit(target, truth, fixed=held, effort=0.1, restarts=int(number == 0))


def check_response(name: str) -> None:
    """Raise an AssertionError that says how the installed response breaks the contract."""
    response, rng = get_response(name), np.random.default_rng(0)
    with _contract_of("response"):
        for text in ("description", "method"):
            require(getattr(response, text, ""), f"it needs a {text}")
        _check_parameters(response.parameters, reserved=set())
        require(response.takes and {*response.takes} <= {*LEVELS}, f"it must take of {[*LEVELS]}")
        names = {p.name for p in response.parameters}
        require({*response.held_if_flat} <= names, "held_if_flat must name its parameters")
        model = next(model for model in all_models().values() if model.offers(response))
        target, truth = _simulated(model, response, rng)
        _check_distribution(target, truth, rng)
        _check_scores(target, rng)
        _check_fit(target, truth)


def _check_parameters(parameters: tuple[Parameter, ...], reserved: set[str]) -> None:
    names = [parameter.name for parameter in parameters]
    taken = {*FIT_COLUMNS, *DOUBT_COLUMNS, *reserved}
    require(len(set(names)) == len(names), "each parameter needs its own name")
    require(not taken & set(names), f"no parameter may be named {', '.join(sorted(taken))}")
    for p in parameters:
        low, high = p.bounds
        require(p.allowed[0] <= low < high <= p.allowed[1], f"{p.name} needs rising bounds")
        with np.errstate(all="ignore"):
            ends = p.scale.forward(np.array(p.bounds, dtype=float))
        require(np.isfinite(ends).all(), f"the bounds of {p.name} must suit its scale")


def _simulated(model: Model, response: Response, rng: np.random.Generator) -> tuple[Target, Point]:
    """A person, with a probe and a missed rating, as real series have."""
    n_cues = 2 if model.all_cues else 1
    cues = rng.integers(n_cues, size=ROWS)
    outcomes = (rng.random(ROWS) < np.repeat([0.8, 0.2], ROWS // 2)).astype(float)
    marks = np.resize([0.0, 1.0], ROWS)
    outcomes[PROBE], marks[PROBE + 2] = np.nan, np.nan
    schedule = response.prepare(Series(outcomes, marks, cues, n_cues, LEVELS[response.takes[0]]))

    def person() -> tuple[Point, Series]:
        truth = draw_within(model.parameters + response.parameters, {}, rng)
        truth |= model.held_under(response)
        return truth, model.simulate(truth, schedule, response, rng.standard_normal(ROWS))

    truth, series = until_possible(person)
    ratings = series.ratings[schedule.rated]
    require(np.array_equal(series.rated, schedule.rated), "just the rated rows must be simulated")
    if series.levels != NO_SCALE:
        require(np.all((ratings >= 0) & (ratings <= 1)), "simulated ratings must lie in 0..1")
    return Target(series, model.name, response.name), truth


def _check_predictions(model: Model, point: Point, series: Series) -> None:
    def predicted(changed: Series) -> np.ndarray:
        prediction = model.predict(point, changed)
        require({*prediction.signals} == {*model.signals}, "predict must give the declared signals")
        arrays = [prediction.expectancy, *(prediction.signals[name] for name in model.signals)]
        shapes = {np.shape(values) for values in arrays}
        require(shapes == {(len(changed),)}, "predict must give one expectancy per row, and signal")
        return np.column_stack(arrays)

    usual = predicted(series)
    expectancy = usual[:, 0]
    in_range = (expectancy >= 0) & (expectancy <= 1)
    require(in_range.all(), "expectancies must lie in 0..1, probes' too")
    require(np.isfinite(usual).all(), "signals must be finite, probes' too")
    require(np.array_equal(usual, predicted(series)), "predict must repeat exactly")
    require(
        np.array_equal(usual, predicted(series.with_ratings(1 - series.ratings))),
        "predictions must not depend on the ratings",
    )
    half = ROWS // 2
    flipped = np.concatenate([series.outcomes[:half], 1 - series.outcomes[half:]])
    with suppress(ImpossibleError):
        require(
            np.array_equal(
                usual[: half + 1], predicted(replace(series, outcomes=flipped))[: half + 1]
            ),
            "a prediction must come before its row's outcome",
        )
    kept = np.flatnonzero(np.arange(ROWS) != PROBE)
    require(
        np.array_equal(usual[kept], predicted(series.take(kept))), "a probe must change nothing"
    )
    if model.signals and type(model).forecast is not Model.forecast:
        forecast = model.forecast(np.array([[point[p.name] for p in model.parameters]]), series)
        require({*forecast.signals} == {*model.signals}, "forecast must give the declared signals")
        batched = np.vstack([from_lanes(forecast.signals[name], 1) for name in model.signals])
        require(
            np.allclose(batched.T, usual[:, 1:], rtol=0, atol=1e-8), "batches must equal predict"
        )


def _check_parts(
    model: Model, response: str, point: Point, series: Series, rng: np.random.Generator
) -> None:
    """Each part that it declares must matter, and each rule must hold on a series with them."""
    require({*model.uses} <= {*get_args(Part)}, f"it may use only {', '.join(get_args(Part))}")
    require(model.all_cues or {*model.uses} <= {"magnitudes"}, "stimuli need all_cues")
    parts: dict[str, dict[str, Any]] = {
        "elements": {"elements": ((0,), (0, 1))},
        "contexts": {"contexts": np.arange(ROWS) // 4 % 2},
        "positions": {"positions": series.cues / 2 + np.arange(ROWS) % 2 / 2},
        "magnitudes": {"outcomes": series.outcomes * 0.6},
    }

    def differ(one: Prediction, other: Prediction) -> bool:
        return not np.array_equal(one.expectancy, other.expectancy)

    usual = model.predict(point, series)
    learns = differ(usual, model.predict(point, replace(series, outcomes=series.outcomes * 0)))
    for part in model.uses if learns else ():
        richer = replace(series, **parts[part])
        with suppress(ImpossibleError):
            found = model.predict(point, richer)
            require(differ(usual, found), f"the {part} that it uses must change its predictions")
            if part == "magnitudes":
                rounded = replace(series, outcomes=series.outcomes * 0)
                require(differ(found, model.predict(point, rounded)), "magnitudes must teach")
            _check_predictions(model, point, richer)
        _check_scores(Target(richer, model.name, response), rng)
    for p in (p for p in model.parameters if p.needs):
        require(p.needs in get_args(Need), f"{p.name} may need one of {', '.join(get_args(Need))}")
        require(p.allows(p.idle), f"the idle value of {p.name} must lie within its limits")
        alone = series.one_cue(np.arange(ROWS))
        with suppress(ImpossibleError):
            ends = [model.predict(point | {p.name: end}, alone) for end in p.bounds]
            require(not differ(*ends), f"{p.name} must be idle without {p.needs}")
    labels, blocks = {"block": ["a", "b"]}, {"block": np.arange(ROWS) * 2 // ROWS}
    for p in (p for p in model.parameters if p.by_condition):
        blocked = replace(series, conditions=blocks)
        target = Target(blocked, model.name, response, by={p.name: "block"}, conditions=labels)
        same = {k: v for k, v in point.items() if k != p.name}
        same |= dict.fromkeys(target.model.names_of(p.name), point[p.name])
        try:
            alike = not differ(usual, target.predict(same))
        except KeyError:
            alike = False
        require(alike, f"{p.name} must be read through per_row, to differ by condition")
        _check_scores(target, rng)


def _check_distribution(target: Target, truth: Point, rng: np.random.Generator) -> None:
    """Simulation, likelihood and cdf must tell of one distribution."""
    response, series, prediction = target.response, target.series, target.predict(truth)
    scored = np.isfinite(target.log_likelihood(truth))
    require(np.array_equal(scored, series.rated), "just the rated rows must have a likelihood")
    require(np.isfinite(response.chance_nll(series)), "chance_nll must be finite")
    people = [
        series.with_ratings(response.draw(prediction, series, truth, noise))
        for noise in rng.standard_normal((SIMULATIONS, ROWS))
    ]
    places = np.array([response.cdf(prediction, each, truth)[series.rated] for each in people])
    require(np.all((places >= 0) & (places <= 1)), "cdf must lie in 0..1")
    require(abs(places.mean() - 0.5) < 0.02, "the cdf of simulated ratings must centre on 0.5")
    at_truth = np.array([response.nll(prediction, each, truth) for each in people])
    for p in response.parameters:
        for bound in p.bounds:
            moved = truth | {p.name: truth[p.name] + (bound - truth[p.name]) / 10}
            worse = np.array([response.nll(prediction, each, moved) for each in people]) - at_truth
            require(
                worse.mean() >= -4 * worse.std() / np.sqrt(SIMULATIONS),
                f"simulated ratings must be likeliest at the true {p.name}",
            )


def _check_scores(target: Target, rng: np.random.Generator) -> None:
    declared = target.parameters
    bounds = {p.name: p.bounds for p in declared}
    points = [draw_within(declared, bounds, rng) for _ in range(5)]
    points += [{p.name: float(p.bounds[end]) for p in declared} for end in (0, 1)]
    plain = np.array([target.nll(point) for point in points])
    for point, nll in zip(points, plain, strict=True):
        if not np.isfinite(nll):
            with suppress(ImpossibleError):
                target.predict(point)
                require(False, "the likelihood must be finite within the bounds, or impossible")
    if not target.is_sampled:
        batch = target.nll_batch(np.array([[*point.values()] for point in points]))
        require(np.allclose(batch.nll, plain, rtol=1e-12, atol=1e-8), "batches must equal predict")


def _check_fit(target: Target, truth: Point, restarts: int = 0, **settings: Any) -> None:
    """One try. The best point is at least as likely as the truth, so a miss is no bad luck."""
    names = target.model_name, target.response_name
    request = FitRequest(target.series, *names, restarts=restarts, **settings)
    estimate, runs = fit_whole(request)
    for run in runs:
        require(run.end, f"BADS must run ({run.stopped})")
    at_truth = target.response.nll(method_for(request).predict(truth), target.series, truth)
    noise = NormalDist().inv_cdf(1 - FALSE_ALARMS) * 2**0.5 * (estimate.nll_se or 0)
    require(
        estimate.nll <= at_truth + max(FIT_SLACK, noise),
        "a fit of {} under {} must do as well as the true parameters".format(*names),
    )


def check_kind(name: str, trials: Any = None, **settings: Any) -> Result:
    """Run a small job, and raise an AssertionError that says how its kind breaks the contract.

    Without `trials`, it runs on three simulated people. The result is there for further checks.
    """
    kind = get_kind(name)
    if trials is None:
        trials = simulate("reversal", "rescorla-wagner", participants=3).query("cue == 'reversal'")
    usual: dict[str, Any] = {
        "models": ["constant", "rescorla-wagner"],
        "restarts": 0,
        "effort": 0.05,
    }
    result = library.run(name, trials, **usual | settings)
    with _contract_of("job kind"):
        require(kind.title and kind.purpose, "it needs a title and a purpose")
        stored = parse_spec(json.loads(json.dumps(result.spec.model_dump(mode="json"))))
        again = kind.complete_settings(stored, result.trials)
        require(again == result.spec, "complete settings must stay as they are")
        _check_rounds(kind, result)
        _check_tables(kind, result)
        _check_section(result)
    return result


def _check_rounds(kind: type[JobKind], result: JobResult) -> None:
    """As the queue runs them: each planned by a new instance, and each step anywhere."""
    rounds = result.load_rounds()
    for number, records in enumerate([*rounds, []]):
        job = kind(result.spec, result.trials)
        planned = list(job.next_round(rounds[:number]) if number else job.first_round())
        due = [each.step for each in planned if not each.step.obstacle]
        run = [record for record in records if record.status != "skipped"]
        require(all(r.status == "final" for r in run), f"no step may fail: {[r.note for r in run]}")
        same = [step.identity for step in due] == [record.identity for record in run]
        require(same, "a round must follow from the earlier ones alone")
        require(all(all_steps().get(s.name) is type(s) for s in due), "`steps` must list its steps")
        require(_is_json([each.tag for each in planned]), "tags must be JSON")
        if due:
            again, before = due[0].run(carry_on), run[0].load_output()
            require(serialised(again) == serialised(before), "a step must repeat exactly")


def _check_tables(kind: type[JobKind], result: JobResult) -> None:
    again = kind(result.spec, result.trials).conclude(result.load_rounds())
    require(bool(again) == result.spec.stores_tables, "it must conclude with a table")
    require(not {*again} & {*FIT_TABLES, *result.compared}, "its tables need names of their own")
    for name, table in result.stored.items():
        require(table.equals(again[name]), f"{name} must follow from the rounds alone")
        numbers = table.select_dtypes("number").to_numpy(float, na_value=np.nan)
        require(not np.isinf(numbers).any(), f"{name} is stored as JSON, which has no infinity")
        require(isinstance(table.index, pd.RangeIndex), f"{name} is stored without its index")


def _check_section(result: Result) -> None:
    part = result.reported_parts[0]
    section = part.section
    require(list(section.findings()) and list(section.methods()), "it needs findings and methods")
    require(list(part.shown()), "it must show a table")
    for layout, table in part.shown():
        require(layout.title and layout.written(table, 1).rows[0], f"{layout.name} needs columns")
    people = list(dict.fromkeys(record.participant for record in result.records))
    for drawing in (*offered(part), *(each for p in people[:1] for each in offered(part, p))):
        require(drawing.caption and drawing.draw().axes, f"{drawing.name} must draw something")
    for person in people[:1]:
        section = result.select(exclude={person: "a check"}).reported_parts[0].section
        kept = (t for t in section.tables.values() if "participant" in t and "reason" not in t)
        dropped = not any((table["participant"] == person).any() for table in kept)
        said = isinstance(section, Outdated) or person in " ".join(section.caveats())
        require(dropped or said, "an exclusion must reach its tables, or be a caveat")


def _is_json(content: Any) -> bool:
    try:
        json.dumps(content, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
