"""The tables that a study stores. Everything that it says is made from them."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import Any, cast

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES, SeriesKey
from latentfit.analysis.hypotheses import LEARNING_RATES, Quantity
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import measures
from latentfit.data.errors import ImpossibleError
from latentfit.inference.request import random_stream
from latentfit.inference.sampling.likelihood import predicted, to_values
from latentfit.inference.target import Target
from latentfit.jobs.evidence.predictive import REPEATS, ImpliedRates, statistics
from latentfit.jobs.fits import fit_request
from latentfit.jobs.kind import JobKind
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.study import rankings, robustness
from latentfit.kinds.study.layouts import (
    BEHAVIOUR,
    EFFECTS,
    MODELS,
    PEOPLE_STEP,
    RECORD,
    RECOVERY,
    RESPONSE,
    ROBUSTNESS,
)
from latentfit.kinds.study.protocol import RECOVERED_MODELS, Protocol
from latentfit.wording import joined

Named = Iterator[tuple[str, pd.DataFrame]]
CHANCE = 0.05


def as_they_come(protocol: Protocol) -> Named:
    """Going through them starts each job in its turn, until one has not ended."""
    yield f"{RESPONSE}/responses", protocol.responses
    yield f"{MODELS}/dropped", protocol.dropped
    yield f"{MODELS}/models", protocol.models
    yield f"{PEOPLE_STEP}/marks", protocol.marks
    fit = protocol.population(protocol.main)
    main = robustness.estimates(protocol.main, fit.table("hypotheses")).drop(columns="alternative")
    yield f"{PEOPLE_STEP}/sample", _sample(protocol, main)
    yield f"{EFFECTS}/analysis", _analysis(protocol)
    yield f"{EFFECTS}/left_out", fit.table("population_left_out")
    recovery = protocol.recovery
    if protocol.spec.tests:
        yield "hypotheses", main.assign(verdict=robustness.PROVISIONAL)
        alternatives = robustness.Alternatives(protocol)
        table = alternatives.table(main)
        yield "hypotheses", robustness.judged(main, table)
        yield "robustness", table
        not_run = pd.DataFrame(alternatives.not_run.items(), columns=["alternative", "reason"])
        yield f"{ROBUSTNESS}/not_run", not_run
    recovery.table("recovery_points")


def at_the_end(protocol: Protocol) -> Named:
    spec, trials, fit = protocol.spec, protocol.trials, protocol.population(protocol.main)
    for name, table in measures(trials, MeasureSettings(), spec.scope(trials)).tables.items():
        yield f"{BEHAVIOUR}/{name}", table.replace([np.inf, -np.inf], np.nan).reset_index(drop=True)
    evidence = protocol.evidence.reset_index().melt("participant", value_name="log_evidence")
    yield f"{MODELS}/evidence_by_participant", evidence
    checks = rankings.pooled_checks(protocol.comparison.table("predictive_checks"))
    leading = [protocol.main.entry.title, *protocol.models["model"][:RECOVERED_MODELS]]
    yield f"{MODELS}/checks", checks.assign(leading=checks["model"].isin(leading))
    yield f"{EFFECTS}/cells", fit.table("hypothesis_cells")
    yield f"{EFFECTS}/test_retest", _described(fit.table("reliability"), protocol)
    yield f"{EFFECTS}/exploratory", _exploratory(fit.table("differences"), protocol)
    yield f"{EFFECTS}/priors", _described(fit.table("population_formulas"), protocol)
    yield f"{EFFECTS}/prior_check", _prior_check(fit.kind)
    yield from _recovery(protocol).items()
    jobs = [
        (
            name,
            job.kind.spec.model_dump_json(),
            " ".join(t for t, r in job.kept.items() if r.tag["rows"]),
        )
        for name, job in protocol.jobs.started.items()
    ]
    yield f"{RECORD}/jobs", pd.DataFrame(jobs, columns=["job", "settings", "tables"])


def _sample(protocol: Protocol, main: pd.DataFrame) -> pd.DataFrame:
    contrasts = int((main["contrast"] != "mean").sum())
    evidence = protocol.comparison.table("evidence")
    return pd.DataFrame([{
        "n_participants": len(protocol.people),
        "n_excluded": len(protocol.spec.exclude),
        "n_marked": protocol.marks["participant"].nunique(),
        "n_ratings": int(evidence.groupby("model")["n_ratings"].sum().max()),
        "answers": protocol.trials.reading.answers,
        "n_contrasts": contrasts,
        "by_chance": CHANCE * contrasts,
    }])  # fmt: skip


def _analysis(protocol: Protocol) -> pd.DataFrame:
    fit = protocol.population(protocol.main)
    coding = (
        f"{row['covariate']} was coded against {row['reference']}"
        if row["reference"]
        else f"{row['covariate']} was standardised"
        for row in fit.table("population_coding").to_dict("records")
    )
    return fit.table("sampling").assign(
        response=protocol.scoring.response,
        rescale=protocol.scoring.rescale,
        formula=protocol.spec.whole_formula,
        coding=joined(coding),
        converged=bool(fit.table("effects")["converged"].all()),
        software=version("latentfit"),
    )


def _described(table: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """With each parameter in words, and whether it is of interest."""
    entry, spec = protocol.main.entry, protocol.spec
    stated = {each.text: each for each in spec.quantities}
    quantities = [stated.get(text, Quantity((text,), (1,))) for text in table["parameter"]]
    of_response = {p.name for p in protocol.scoring.made.parameters}
    tested = {each.measured for each in spec.hypotheses}
    described: dict[str, Any] = {
        "parameter_words": [q.words(entry.name, protocol.scoring.response) for q in quantities],
        "of_learner": [of_response.isdisjoint(each.names) for each in quantities],
        "tested": [each in tested for each in quantities],
    }
    types: dict[str, Any] = dict(zip(described, ("str", bool, bool), strict=True))
    return table.assign(**described).astype(types).reset_index(drop=True)


def _exploratory(differences: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Of the learner's parameters and the stated contrasts. The step's folder has the rest."""
    asked = {(each.quantity, frozenset(each.columns)) for each in protocol.spec.hypotheses}
    shown = {p.name for p in protocol.main.entry.model.parameters}
    shown |= {each.text for each in protocol.spec.quantities}
    rows = []
    for row in differences.to_dict("records"):
        term = frozenset(filter(None, [row["factor"], row["by"]]))
        name = row["parameter"]
        if name in shown and (name, term) not in asked:
            effect = f"{row['factor']}: {row['level']} minus {row['against']}"
            effect += f", for {row['by_level']} minus {row['by_against']}" * bool(row["by"])
            effect += f", at {row['at']}" * bool(row["at"])
            rows.append((name, effect, row["mean"], row["lower"], row["upper"]))
    return pd.DataFrame(rows, columns=["parameter", "effect", "mean", "lower", "upper"])


def _targets(job: JobKind) -> dict[tuple[str, str, str], Target]:
    """Of its first model."""
    entry = job.spec.models[0]
    parts = (part for unit in job.units for part, _ in unit.parts(entry))
    return {p.key: fit_request(job.spec, entry, p.series) for p in parts if p.series.n_ratings}


def _prior_check(job: JobKind) -> pd.DataFrame:
    """Whether people drawn from the parameters' priors span the ones who were seen."""
    targets, rng = list(_targets(job).values()), random_stream(job.spec.seed, "prior check")
    rows = []
    for seed, number in enumerate(np.resize(rng.permutation(len(targets)), REPEATS)):
        target, series = targets[number], targets[number].series
        point = target.point(to_values(target, rng.standard_normal((1, len(target.free))))[0])
        with suppress(ImpossibleError):
            prediction = predicted(target, point, None, seed)
            drawn = target.response.draw(
                prediction, series, point, rng.standard_normal(len(series))
            )
            both = np.vstack([series.ratings, drawn])
            rows += [(name, *values) for name, values, *_ in statistics(series, both, None)]
    table = pd.DataFrame(rows, columns=["statistic", "observed", "drawn"]).dropna()
    by_name = table.groupby("statistic", sort=False)["drawn"]
    table["lower"], table["upper"] = (by_name.transform("quantile", q) for q in (0.025, 0.975))
    table["covered"] = table["observed"].between(table["lower"], table["upper"])
    return table.drop(columns="drawn").groupby("statistic", sort=False).mean().reset_index()


def _recovery(protocol: Protocol) -> Tables:
    """Of the main model, with the hypotheses' quantities beside its parameters."""
    job = protocol.recovery.kind
    result = protocol.recovery.result(job.spec, lambda: protocol.trials)
    found = type(job).section(result, result).tables
    points = found["recovery_points"][found["recovery_points"]["model"] == job.spec.models[0].title]
    derived = [q for q in protocol.spec.quantities if q.text not in set(points["parameter"])]
    targets, rows = _targets(job) if derived else {}, []
    for (*key, number), own in points.groupby([*SERIES, "simulation"]) if derived else ():
        pair = own.set_index("parameter")[["true", "recovered"]].to_dict().values()
        values = [
            _quantities(derived, targets[cast(SeriesKey, tuple(key))], point) for point in pair
        ]
        rows += [(number, each.text, *both) for each, *both in zip(derived, *values, strict=True)]
    columns = ["simulation", "parameter", "true", "recovered"]
    points = pd.DataFrame([*rows, *points[columns].to_numpy()], columns=columns).dropna()
    with np.errstate(all="ignore"):
        agreement = [
            (
                name,
                len(own),
                own["true"].corr(own["recovered"]),
                (own["recovered"] - own["true"]).mean(),
            )
            for name, own in points.groupby("parameter", sort=False)
        ]
    summary = pd.DataFrame(agreement, columns=["parameter", "n", "pearson", "bias"])
    return {
        f"{RECOVERY}/parameter_recovery": _described(summary, protocol),
        f"{RECOVERY}/model_recovery": found["model_recovery"],
        f"{RECOVERY}/simulated_and_recovered": points.reset_index(drop=True),
    }


def _quantities(quantities: list[Quantity], target: Target, free: dict[str, float]) -> list[float]:
    known = dict(target.point(target.free_values(free)))
    with suppress(ImpossibleError):
        rates = ImpliedRates(target.series)(predicted(target, known, None, 0).expectancy)
        known |= dict(zip(LEARNING_RATES, rates, strict=True))
    return [np.dot(q.signs, [known.get(name, np.nan) for name in q.names]) for q in quantities]
