"""A population's draws as files: for ArviZ, with what `loo` and `compare` need, and for a plan."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from latentfit.analysis.comparison import SERIES
from latentfit.analysis.hypotheses import LEARNING_RATES
from latentfit.data.arrays import Floats
from latentfit.data.trials import Trials
from latentfit.inference.design_matrix import SD_SERIES
from latentfit.inference.records import Rounds
from latentfit.inference.request import digest
from latentfit.jobs.export import NamedArray, to_netcdf
from latentfit.jobs.fits import job_units
from latentfit.jobs.pilot import FittedPopulation, PilotFile, Reported
from latentfit.jobs.regression import RegressionSpec
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws, of_stage
from latentfit.kinds.population.new_people import gathered
from latentfit.kinds.population.rates import RateStep
from latentfit.kinds.population.settings import PopulationSpec
from latentfit.kinds.population.summaries import LEVELS, SPREADS

PERSON = "participant"
PILOT_DRAWS, PILOT_SCHEDULES = 400, 60
Variables = dict[str, NamedArray]


def draws_file(rounds: Rounds, models: Mapping[str, Tables]) -> bytes:
    """`posterior` has the effects, `log_likelihood` the people, and `series` their parameters.

    The last two hold fewer draws of each chain, evenly spaced.
    """
    groups: dict[str, Variables] = defaultdict(dict)
    coordinates: Variables = {}
    everyone = [own["posterior"][PERSON].unique().tolist() for own in models.values()]
    shared = sorted(set(everyone[0]).intersection(*everyone))
    coordinates[PERSON] = NamedArray((PERSON,), shared)

    for (model, own), names in zip(models.items(), everyone, strict=True):
        draws, effects = Draws(rounds, model), own["effects"]
        parameters = effects["parameter"].unique().tolist()
        levels = 2 if (effects["term"] == SD_SERIES).any() else 1
        for number, (name, rows) in enumerate(effects.groupby("parameter", sort=False)):
            axis, coefficients = f"{model}.{name}.term", (~rows["term"].isin(SPREADS)).sum()
            terms = draws.of_terms(number, coefficients, levels)[: len(rows)]
            groups["posterior"][f"{model}.{name}"] = NamedArray((axis,), np.stack(terms, axis=-1))
            coordinates[axis] = NamedArray((axis,), rows["term"].tolist())
            coordinates[f"{axis}.flags"] = NamedArray((axis,), rows["flags"].tolist())
        if not (people := gathered(rounds, model)):
            continue

        if pairs := own["parameter_correlations"][["level", "first", "second"]].to_numpy().tolist():
            axis = f"{model}.pair"
            places = [(LEVELS.index(level), *map(parameters.index, two)) for level, *two in pairs]
            values = np.stack([draws.correlations[place] for place in places], axis=-1)
            groups["posterior"][f"{model}.correlation"] = NamedArray((axis,), values)
            coordinates[axis] = NamedArray((axis,), list(map(", ".join, pairs)))

        logs = people["log_likelihood"][list(map(names.index, shared))].T
        by_chain = logs.reshape(people["values"].shape[1], -1, len(shared))
        groups["log_likelihood"][model] = NamedArray((PERSON,), by_chain)

        axis, keys = f"{model}.series", own["posterior"][SERIES].drop_duplicates()
        coordinates[axis] = NamedArray(
            (axis,), [", ".join(filter(None, k)) for k in keys.to_numpy()]
        )
        for name in SERIES:
            coordinates[f"{axis}.{name}"] = NamedArray((axis,), keys[name].tolist())
        for name, values in zip(parameters, people["values"].transpose(3, 1, 2, 0), strict=True):
            groups["series"][f"{model}.{name}"] = NamedArray((axis,), values)

    even = {name: _of_one_length(variables) for name, variables in groups.items()}
    return to_netcdf(even.pop("posterior"), coordinates, **even)


def _of_one_length(variables: Variables) -> Variables:
    """Longer runs are thinned. Padding the shorter ones with NaN would stop ArviZ's `loo`."""
    count = min(each.values.shape[1] for each in variables.values())
    return {
        name: NamedArray(
            axes, values[:, np.linspace(0, values.shape[1] - 1, count).round().astype(int)]
        )
        for name, (axes, values) in variables.items()
    }


def pilot_file(
    spec: PopulationSpec, trials: Trials, rounds: Rounds, models: Mapping[str, Tables]
) -> bytes:
    units, found = job_units(spec, trials), []
    for title, tables in models.items():
        entry = next(entry for entry in spec.models if entry.title == title)
        cohort, draws = Cohort.of(spec, entry, trials, units), Draws(rounds, title)
        shared = spec.model_dump(
            include=RegressionSpec.model_fields.keys() - {PERSON + "s", "exclude"}
        )
        named = (name for design in cohort.designs.values() for name in design.formula.columns)
        pairs = draws.correlations[:, *np.tril_indices(cohort.hierarchy.correlated, -1)]
        population = FittedPopulation(
            settings=RegressionSpec(**shared | {"models": [entry]}),
            series={name: cohort.table[name].tolist() for name in (*SERIES, *named)},
            coefficients=_thinned(draws.coefficients[cohort.hierarchy.used], centred=True),
            spreads=[_thinned(level) for level in np.concatenate([draws.sds, pairs], axis=1)],
            converged=bool(tables["effects"]["converged"].all()),
            reported=Reported.each_of(tables["hypotheses"]) if "hypotheses" in tables else [],
            **_schedules(cohort),
            **_rates(rounds, title),
        )
        found.append(population)
    return PilotFile(populations=found, reading=trials.reading.stated.saved()).content()


def _thinned(draws: Floats, *, centred: bool = False) -> Any:
    """`[draw, figure]` from `[figure, chain, draw]`, if wanted with the mean of all draws."""
    flat = draws.reshape(len(draws), -1).T.astype(np.float64)
    kept = flat[np.linspace(0, len(flat) - 1, min(len(flat), PILOT_DRAWS)).round().astype(int)]
    kept += centred * (flat.mean(axis=0) - kept.mean(axis=0))
    return [[float(f"{x:.5g}") for x in row] for row in kept]


def _schedules(cohort: Cohort) -> dict[str, Any]:
    """Past so many, a series takes an earlier one's of the same session and cue."""
    places: dict[str, int] = {}
    schedules: list[dict[str, Any]] = []
    alike, numbers = defaultdict[tuple[str, str], list[int]](list), []
    for unit, series in (
        (unit, target.series) for unit, target in zip(cohort.units, cohort.targets, strict=True)
    ):
        blank = series.with_ratings(np.where(series.rated, 0.5, np.nan)).to_json()
        earlier = alike[unit.session, unit.cue]
        if (key := digest(blank)) not in places and not (
            earlier and len(places) >= PILOT_SCHEDULES
        ):
            places[key] = len(schedules)
            schedules.append(blank)
        earlier.append(places[key] if key in places else earlier[len(earlier) // 2])
        numbers.append(earlier[-1])
    return {"schedules": schedules, "schedule_of": numbers}


def _rates(rounds: Rounds, model: str) -> dict[str, Any]:
    """A job of an older release has none."""
    if not (outputs := [r.load_output() for r in of_stage(rounds, model, RateStep.name)]):
        return {}
    rates = np.ma.masked_invalid([output["rates"] for output in outputs]).mean(axis=0)
    return {
        "rate_points": outputs[0]["z"].round(6).tolist(),
        "rates": dict(zip(LEARNING_RATES, rates.T.round(7).tolist(), strict=True)),
    }
