"""Each person as a newcomer to the others' population, by which models are compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from latentfit.data.arrays import Floats, Ints
from latentfit.inference.population.emulator import Emulator
from latentfit.inference.population.leaving_out import Person, PersonPrior, smoothed
from latentfit.inference.population.likelihood import CohortLikelihood
from latentfit.inference.records import Output, Rounds
from latentfit.inference.request import Checkpoint, random_stream
from latentfit.inference.sampling.importance import MOST_PARETO_K
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.step import REFERENCE_ROWS, Step
from latentfit.jobs.fits import Planned
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws, of_stage
from latentfit.kinds.population.steps import StartStep

DRAWS = 1024
STEP_SERIES = 60


class PeopleStep(Step):
    """Some people's log likelihoods under each draw: whole, and as it varies with each `focus`.

    A focus is a few parameters. The others' population stays at its posterior mean.
    """

    name = "population-people"

    @property
    def seconds(self) -> float:
        rows = sum(len(target.series) for target in self.targets) / REFERENCE_ROWS
        return 0.02 * len(self.targets) + (0.005 if self.targets[0].is_batched else 1) * rows

    def run(self, checkpoint: Checkpoint) -> Output:
        asked, rng = self.request, random_stream(self.identity)
        sds, correlations = asked["sds"], asked["correlations"]
        centres = (asked["matrix"] @ asked["coefficients"]).transpose(1, 2, 0)
        priors = [_prior(centres, sds, correlations)]
        for focus in asked["foci"]:
            moves = np.isin(np.arange(sds.shape[-1]), focus)
            places, spreads = (
                np.where(moves, x, x.mean(axis=1, keepdims=True)) for x in (centres, sds)
            )
            own = correlations if len(focus) > 1 else correlations.mean(axis=1, keepdims=True)
            priors.append(_prior(places, spreads, own))
        pairs = zip(self.targets, asked["emulators"], strict=False)
        emulators, found, sites = [Emulator(target, **each) for target, each in pairs], [], []
        for first, end in zip(asked["starts"], asked["starts"][1:], strict=False):
            checkpoint()
            whole, *parts = (each._replace(centres=each.centres[first:end]) for each in priors)
            score = CohortLikelihood(self.targets[first:end], emulators[first:end])
            z = asked["z"][first:end].astype(np.float64)
            person = Person(z.reshape(*z.shape[:2], -1), score, whole)
            focused = [person.relative_log_likelihood(part) for part in parts]
            found.append((*person.log_likelihood(rng), focused))
            sites.append(person.matched_sites if asked.get("for_reliability") else person.sites)
        names = "log_likelihood", "errors", "focused", "precision", "shift"
        columns = (
            *map(np.array, zip(*found, strict=True)),
            *map(np.vstack, zip(*sites, strict=True)),
        )
        values = to_values(self.targets[0], np.moveaxis(asked["z"], 1, -1).astype(np.float64))
        return dict(zip(names, columns, strict=True)) | {"values": values.astype(np.float32)}


def _prior(centres: Floats, sds: Floats, correlations: Floats) -> PersonPrior:
    return PersonPrior.of(centres, correlations * sds[..., None] * sds[..., None, :])


def weighed_draws(chains: int, draws: int) -> Ints:
    """The places on the draw axis that have the people's likelihoods."""
    return np.linspace(0, draws - 1, min(draws, -(-DRAWS // chains))).round().astype(np.int64)


def weighed_places(draws: Draws) -> Ints:
    """Their places among all chains' draws."""
    shape = draws.sds.shape[-2:]
    return np.arange(np.prod(shape)).reshape(shape)[:, weighed_draws(*shape)].ravel()


def people_steps(
    cohort: Cohort, draws: Draws, rounds: Rounds, foci: Sequence[Sequence[int]]
) -> Iterator[Planned]:
    kept, hierarchy, z = weighed_draws(*draws.sds.shape[-2:]), cohort.hierarchy, draws.z_by_chain

    def flat(values: Floats) -> Floats:
        return values[..., kept].reshape(*values.shape[:-2], -1).astype(np.float64)

    shared = {
        "coefficients": flat(draws.coefficients),
        "sds": np.moveaxis(flat(draws.sds), -1, 1),
        "correlations": np.moveaxis(flat(draws.correlations), -1, 1),
        "foci": [list(focus) for focus in foci],
        **({"for_reliability": True} if cohort.retests_cues else {}),
    }
    begun = of_stage(rounds, cohort.model, StartStep.name) if cohort.targets[0].is_sampled else []
    batches = hierarchy.starts[:-1] // STEP_SERIES
    for batch in np.unique(batches):
        people = np.flatnonzero(batches == batch)
        starts = hierarchy.starts[people[0] : people[-1] + 2]
        series = slice(starts[0], starts[-1])
        request = shared | {
            "starts": (starts - starts[0]).tolist(),
            "matrix": hierarchy.matrix[:, series],
            "z": z[series][..., weighed_draws(*z.shape[-2:])],
            "emulators": [record.load_output()["emulator"] for record in begun[series]],
        }
        step = PeopleStep(cohort.targets[series], request)
        yield Planned(model=cohort.model, tag={"stage": step.name}, step=step)


def gathered(rounds: Rounds, model: str) -> dict[str, Floats]:
    """The steps' outputs, by person or by series. An older release's job has none."""
    outputs = [record.load_output() for record in of_stage(rounds, model, PeopleStep.name)]
    return {name: np.concatenate([o[name] for o in outputs]) for name in (outputs or [{}])[0]}


def predictions(cohort: Cohort, people: Mapping[str, Floats]) -> pd.DataFrame:
    """PSIS-LOO (Vehtari, Gelman & Gabry, 2017), a person at a time."""
    rows, names = [], cohort.table["participant"].unique()
    for name, own, error in zip(names, people["log_likelihood"], people["errors"], strict=True):
        weights, k = smoothed(-own)
        rows.append((name, logsumexp(own, b=weights), k, error))
    return pd.DataFrame(rows, columns=["participant", "elpd", "pareto_k", "integration_error"])


def comparison(tables: Tables) -> pd.DataFrame:
    """The best model comes first. Only those count who are in every model's population."""
    people, flags = tables["new_people"], tables["sampling"].set_index("model")["flags"]
    shared = people.groupby("participant")["model"].transform("size") == people["model"].nunique()
    wide = people[shared].pivot(index="participant", columns="model", values="elpd")
    totals = wide.sum(skipna=False).sort_values(ascending=False, kind="stable")
    rows: list[dict[str, Any]] = []
    for model, elpd in totals.items():
        own, gaps = people[shared & (people["model"] == model)], wide[model] - wide[totals.index[0]]
        rows.append({
            "model": model,
            "n_participants": len(wide),
            "elpd": elpd,
            "se": wide[model].std() * len(wide) ** 0.5,
            "elpd_difference": gaps.sum(skipna=False),
            "difference_se": gaps.std() * len(wide) ** 0.5,
            "worst_pareto_k": own["pareto_k"].max(),
            "high_pareto_k": (own["pareto_k"] > MOST_PARETO_K).sum(),
            "integration_error": np.linalg.norm(own["integration_error"]),
            "flags": flags[str(model)],
        })  # fmt: skip
    return pd.DataFrame(rows)
