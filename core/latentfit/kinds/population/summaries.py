"""From one model's draws to the tables that a population job stores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentfit.analysis.comparison import SERIES
from latentfit.data.arrays import Floats
from latentfit.inference.design_matrix import RELIABILITY, SD_PERSON, SD_SERIES
from latentfit.inference.population.convergence import SUPERCHAIN, diagnostics, is_enough
from latentfit.inference.records import Output, Rounds, estimates_by_key
from latentfit.jobs.evidence.predictive import CHECK_COLUMNS, compared
from latentfit.jobs.evidence.sampling import SUMMARY_COLUMNS, summary
from latentfit.jobs.regression import summary_of
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.population import typical
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws, of_stage
from latentfit.kinds.population.hypotheses import (
    INTERVAL,
    AskedTerm,
    Reportable,
    answered,
    cells_of,
    every_term,
    interval,
    sensitivity,
)
from latentfit.kinds.population.new_people import gathered, predictions
from latentfit.kinds.population.rates import Rates
from latentfit.kinds.population.reliability import reliability
from latentfit.kinds.population.settings import PopulationSpec
from latentfit.kinds.population.steps import CheckStep

NOT_CONVERGED, NEAR_BOUND, ROUGH_EMULATOR = "not_converged", "near_bound", "rough_emulator"
MOST_EMULATOR_ERROR = 1.0
"""In log likelihood. Past it, a series' posterior can be off by much of its own width."""
TRACED_TERMS, TRACED_CHAINS, TRACED_DRAWS = 4, 4, 128
LEVELS = ("person", "series")
SPREADS = (SD_PERSON, SD_SERIES, RELIABILITY)


def summarised(spec: PopulationSpec, cohort: Cohort, rounds: Rounds) -> Tables:
    draws, first = Draws(rounds, cohort.model), cohort.targets[0]
    named = cohort.named(draws)
    checks = [record.load_output() for record in of_stage(rounds, cohort.model, CheckStep.name)]
    effects, posterior = _effects(named), _people(cohort, draws.z, rounds)
    emulators = pd.DataFrame(
        [(*u.key, *c["errors"]) for u, c in zip(cohort.units, checks, strict=True) if c["errors"]],
        columns=[*SERIES, "emulator_error", "filter_noise"],
    )
    is_rough = (
        bool(len(emulators)) and not emulators["emulator_error"].median() <= MOST_EMULATOR_ERROR
    )
    converged = bool(effects["converged"].all())
    doubts = [NOT_CONVERGED] * (not converged) + [ROUGH_EMULATOR] * is_rough
    asked, rates = Reportable.of(spec, cohort), Rates(cohort, rounds)
    persons = {each: typical.Typical(each, cohort, draws, rates) for each in asked.quantities}
    questions = [AskedTerm(each, persons[each.measured]) for each in asked.hypotheses]
    people = gathered(rounds, cohort.model)
    reweighted = questions if spec.sensitivity else []
    tables = {
        "hypotheses": _hypotheses(questions, draws).assign(converged=converged),
        "hypothesis_cells": cells_of(questions),
        "sensitivity": sensitivity(reweighted, cohort, draws, people),
        "effects": effects,
        "own_effects": answered(every_term(cohort, persons.values())).drop(columns="hypothesis"),
        **_own_units(cohort, persons.values()),
        "parameter_correlations": _correlations(cohort, draws),
        "new_people": predictions(cohort, people),
        "reliability": reliability(cohort, draws, people, effects, posterior),
        "posterior": posterior,
        "predictive_checks": _pooled(cohort, checks),
        "traces": _traces(effects, named, draws),
        "sampling": pd.DataFrame([{
            "n_participants": cohort.table["participant"].nunique(),
            "n_series": len(cohort.units),
            "chains": draws.effects.shape[2],
            "superchains": draws.effects.shape[2] // SUPERCHAIN,
            "sweeps": draws.sweeps,
            "draws": draws.effects[0, 0].size,
            "worst_r_hat": effects["r_hat"].max(),
            "least_ess": effects["ess"].min(),
            "likelihood": "emulated" if first.is_sampled else "exact",
            "emulator_error": emulators["emulator_error"].astype(float).median(),
            "filter_noise": emulators["filter_noise"].astype(float).median(),
        }]),
    }  # fmt: skip
    values = tables["typical_values"]
    pressed = set(values.loc[values[NEAR_BOUND], "parameter"])
    for table in tables.values():
        parameters = table.get("parameter", [""] * len(table))
        if "hypothesis" in table:
            parameters = [text.partition(" ~ ")[0] for text in table["hypothesis"]]
        table["flags"] = [" ".join(doubts + [NEAR_BOUND] * (p in pressed)) for p in parameters]
    pairs = tables["parameter_correlations"]
    unsettled = ~pairs.pop("converged").astype(bool)
    pairs.loc[unsettled, "flags"] = " ".join(dict.fromkeys([NOT_CONVERGED, *doubts]))
    tables |= {
        "emulators": emulators,
        "population_formulas": pd.DataFrame(
            [(name, cohort.designs[name].formula.text, prior.description)
             for name, prior in first.prior.by_name.items()],
            columns=["parameter", "formula", "prior"],
        ),
        "population_coding": _coding(cohort),
        "population_scores": _scores(cohort),
        "population_left_out": cohort.left_out.drop(columns="model"),
    }  # fmt: skip
    for table in tables.values():
        table.insert(len(SERIES) * ("session" in table), "model", cohort.model)
    return tables


def _hypotheses(questions: Sequence[AskedTerm], draws: Draws) -> pd.DataFrame:
    """With each answer's own diagnostics: it can settle long before the slowest effect does."""
    chains = draws.sds.shape[-2]
    found = [diagnostics(a.draws.reshape(chains, -1)) for q in questions for a in q.answers()]
    return answered(questions).join(pd.DataFrame(found, columns=["r_hat", "ess"], dtype=float))


def _effects(named: Mapping[tuple[str, str], Floats]) -> pd.DataFrame:
    rows = []
    for key, draws in named.items():
        mean, sd, _, lower, upper = summary_of(draws)
        found = diagnostics(draws)
        rows.append((*key, mean, sd, lower, upper, (draws > 0).mean(), *found, is_enough(*found)))
    columns = ["mean", "sd", "lower", "upper", "p_positive", "r_hat", "ess", "converged"]
    return pd.DataFrame(rows, columns=["parameter", "term", *columns])


def _correlations(cohort: Cohort, draws: Draws) -> pd.DataFrame:
    pairs = list(combinations(enumerate(list(cohort.designs)[: cohort.hierarchy.correlated]), 2))
    rows = [
        (level, first, second, *interval(own), (own > 0).mean(), is_enough(*diagnostics(own)))
        for level, matrix in zip(LEVELS, draws.correlations, strict=False)
        for (p, first), (q, second) in pairs
        for own in [matrix[p, q]]
    ]
    columns = ["level", "first", "second", *INTERVAL, "p_positive", "converged"]
    return pd.DataFrame(rows, columns=columns)


def _own_units(cohort: Cohort, persons: Iterable[typical.Typical]) -> Tables:
    values, differences, curves = [], [], []
    for person in persons:
        name, counts = person.quantity.text, person.counts()
        values += [[name, *row, counts.get(row[0], 0)] for row in person.values()]
        differences += [[name, *row] for row in person.differences()]
        curves += [[name, *row] for row in person.curves()]
    return {
        "typical_values": pd.DataFrame(
            values, columns=["parameter", *typical.VALUE_COLUMNS, "n_series"]
        ),
        "differences": pd.DataFrame(
            differences, columns=["parameter", *typical.DIFFERENCE_COLUMNS]
        ),
        "typical_curves": pd.DataFrame(curves, columns=["parameter", *typical.CURVE_COLUMNS]),
    }


def _people(cohort: Cohort, z: Floats, rounds: Rounds) -> pd.DataFrame:
    estimates, priors = estimates_by_key(rounds[0]), cohort.targets[0].prior.by_name
    cells, rows = {name: cohort.cells(name) for name in priors}, []
    for s, unit in enumerate(cohort.units):
        alone = estimates.get((*unit.key, cohort.model))
        for (name, prior), units in zip(priors.items(), ndtr(z[s].astype(float)), strict=True):
            own = summary(name, prior.to_value(units), units)
            rows.append(
                [*unit.key, *own, alone.parameters[name] if alone else np.nan, cells[name][s]]
            )
    return pd.DataFrame(rows, columns=[*SERIES, *SUMMARY_COLUMNS, "separate_fit", "cell"])


def _pooled(cohort: Cohort, checks: Sequence[Output]) -> pd.DataFrame:
    """Each statistic's mean over a cell's series, in the ratings and in each repeat."""
    by_cell = defaultdict(list)
    for cell, output in zip(cohort.cells(), checks, strict=True):
        for name, values, *curve in output["statistics"]:
            if np.isfinite(values[0]):
                by_cell[cell, name, *curve].append(values)

    def rows() -> Iterator[list[Any]]:
        for (cell, name, *curve), each in by_cell.items():
            if found := compared(np.ma.masked_invalid(each).mean(axis=0).filled(np.nan)):
                yield [*[""] * len(SERIES), cell, len(each), name, *found, *curve]

    table = pd.DataFrame(rows(), columns=[*SERIES, "cell", "n_series", *CHECK_COLUMNS])
    return table.astype({"curve_trial": "Int64"})


def _traces(
    effects: pd.DataFrame, named: Mapping[tuple[str, str], Floats], draws: Draws
) -> pd.DataFrame:
    """Of the effects that mix worst: some chains, the highest and the lowest among them."""
    rows, every = [], max(1, len(draws.numbers) // TRACED_DRAWS)
    for row in effects.nlargest(TRACED_TERMS, "r_hat").to_dict("records"):
        key = row["parameter"], row["term"]
        order = named[key].mean(axis=1).argsort()
        for chain in order[np.linspace(0, len(order) - 1, TRACED_CHAINS).astype(int)].tolist():
            points = zip(draws.numbers[::every], named[key][chain, ::every], strict=True)
            rows += [(*key, chain, sweep, value) for sweep, value in points]
    return pd.DataFrame(rows, columns=["parameter", "term", "chain", "sweep", "value"])


def _coding(cohort: Cohort) -> pd.DataFrame:
    designs = cohort.designs.values()
    rows = [(v.name, v.levels[0], np.nan, np.nan) for design in designs for v in design.labels]
    rows += [(v.name, "", v.mean, v.sd) for design in designs for v in design.scores]
    table = pd.DataFrame(rows, columns=["covariate", "reference", "mean", "sd"])
    return table.drop_duplicates("covariate", ignore_index=True)


def _scores(cohort: Cohort) -> pd.DataFrame:
    names = dict.fromkeys(score.name for d in cohort.designs.values() for score in d.scores)
    rows = [
        (*unit.key, name, float(value))
        for name in names
        for unit, value in zip(cohort.units, cohort.table[name], strict=True)
    ]
    return pd.DataFrame(rows, columns=[*SERIES, "score", "score_value"])
