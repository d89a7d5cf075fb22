"""A population's draws as a file for ArviZ, with what its `loo` and `compare` need."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from latentfit.analysis.comparison import SERIES
from latentfit.inference.design_matrix import SD_SERIES
from latentfit.inference.records import Rounds
from latentfit.jobs.export import NamedArray, to_netcdf
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.population.draws import Draws
from latentfit.kinds.population.new_people import gathered
from latentfit.kinds.population.summaries import LEVELS, SPREADS

PERSON = "participant"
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
