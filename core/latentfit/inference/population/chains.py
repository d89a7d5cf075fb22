"""A group of chains as a state, and a pure step that advances it.

Proposals are tuned again each time that the number of sweeps has doubled, from the points last
visited. So adaptation dies away, and a run can go on for as long as it needs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.errors import LatentfitError
from latentfit.inference.population.convergence import SUPERCHAIN
from latentfit.inference.population.hierarchy import Hierarchy, Position
from latentfit.inference.population.likelihood import CohortLikelihood
from latentfit.inference.population.moves import CHAINS, MoveCounts, Mover, Tuning, reshared, tuned
from latentfit.inference.population.sites import Sites
from latentfit.inference.request import Checkpoint, carry_on, random_stream

FIRST_WINDOW = 8
_LONGEST_WINDOW = 1024
_VISITS, _VISITED_NUMBERS = (256, 4096), 1_000_000
"""How many points a tuning learns from, at least and at most; and how much that may hold."""
_KEPT = 256
"""How many draws of every z a group keeps while its sweeps double."""


class Stretch(NamedTuple):
    """Arrays that lead with the sweep."""

    effects: Floats
    partials: Floats
    z: Floats
    sweeps_of_z: list[int]


@dataclass(frozen=True, eq=False)
class State:
    key: str
    """All random numbers derive from it and the number of sweeps."""
    sweeps: int
    position: Position
    tuning: Tuning
    tally: dict[str, Floats]
    visits: list[list[Floats]]
    """z and log likelihoods, for the next tuning."""
    recent: list[Floats]
    """Flattened effects, likewise."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"position": self.position._asdict()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any], hierarchy: Hierarchy) -> Self:
        tuning, position, recent = Tuning(*data["tuning"]), data["position"], data["recent"]
        if "partials" not in position:  # A job that 0.2.0 left under way.
            none = np.empty((hierarchy.levels, 0, CHAINS))
            position |= {"partials": none, "priors": hierarchy.priors(position["sds"], none)}
            recent = [hierarchy.flattened(effects, none) for effects in recent]
        tuning = tuning._replace(modes=Sites(*tuning.modes))
        return cls(**{**data, "position": Position(**position), "tuning": tuning, "recent": recent})


def start(hierarchy: Hierarchy, likelihood: CohortLikelihood, places: Floats, key: str) -> State:
    """`places` is `[series, parameter, point]`, from the series' separate posteriors.

    Those are wider than the population's, so the chains start far apart.
    """
    rng = random_stream(key, "start")
    places = places[..., rng.permutation(places.shape[2])].astype(np.float64)
    blocks = np.split(places, places.shape[2] // CHAINS, axis=2)
    groups = [_around(hierarchy, np.ascontiguousarray(z), rng) for z in blocks]
    cloud = Position(*(np.concatenate(each, axis=-1) for each in zip(*groups, strict=True)))
    shares = np.full(len(hierarchy.bundles), 1 / len(hierarchy.bundles))
    scores, flat = likelihood(places), hierarchy.flattened(cloud.effects, cloud.partials)
    tuning = tuned(hierarchy, places, scores, flat, shares, rng)
    firsts = np.arange(CHAINS) // SUPERCHAIN
    cloud = cloud._replace(log_likelihood=scores)
    position = Position(*(each[..., firsts].copy() for each in cloud))
    return State(key, 0, position, tuning, {}, [], [])


def _around(hierarchy: Hierarchy, z: Floats, rng: np.random.Generator) -> Position:
    """A population that these z might have come from."""
    sds = rng.uniform(0.3, 1.0, (hierarchy.levels, *z.shape[1:]))
    partials = np.zeros((hierarchy.levels, len(hierarchy.shapes), CHAINS))
    a, unknown = z[hierarchy.starts[:-1]], np.full((len(z), CHAINS), np.nan)
    at = Position(unknown, sds, partials, hierarchy.priors(sds, partials), a, z, unknown)
    for _ in range(FIRST_WINDOW):
        at = hierarchy.gibbs(at, rng)
    return at


def keeping_every(sweep: int) -> int:
    """How many sweeps lie between two kept draws of z, by now. Each divides the next."""
    return max(1, _window_end(sweep) // 2 * CHAINS // _KEPT)


def _window_end(sweep: int) -> int:
    return max(FIRST_WINDOW, 1 << (sweep - 1).bit_length())


def advance(
    hierarchy: Hierarchy,
    likelihood: CohortLikelihood,
    own: Sites,
    state: State,
    sweeps: int,
    checkpoint: Checkpoint = carry_on,
) -> tuple[State, Stretch]:
    rng = random_stream(state.key, "sweeps", state.sweeps)
    tally, visits, recent = MoveCounts(state.tally), list(state.visits), list(state.recent)
    mover = Mover(hierarchy, likelihood, own, state.tuning, tally, state.position, rng)
    points = int(np.clip(_VISITED_NUMBERS // mover.at.z[..., 0].size, *_VISITS))
    effects, partials, kept = [], [], {}
    for sweep in range(state.sweeps + 1, state.sweeps + sweeps + 1):
        checkpoint()
        with np.errstate(invalid="ignore"):
            mover.sweep(sweep)
        at, end = mover.at, _window_end(sweep)
        effects.append(at.effects)
        partials.append(at.partials)
        if sweep % keeping_every(state.sweeps + sweeps) == 0:
            kept[sweep] = at.z.astype(np.float32)
        window = min(end // 2, _LONGEST_WINDOW, points // 4 * 4)
        if sweep > end - window:
            recent.append(hierarchy.flattened(effects[-1], at.partials))
            if sweep % max(1, window * CHAINS // points) == 0:
                visits.append([at.z.astype(np.float32), at.log_likelihood])
        if sweep % max(4, end // 16) == 0:
            tally.adapt()
        if sweep == end:
            z, scores = (np.concatenate(v, -1, dtype=np.float64) for v in zip(*visits, strict=True))
            shares = reshared(hierarchy, mover.tuning.shares, np.array(recent))
            visited = z, scores, np.concatenate(recent, axis=-1)
            tuning = tuned(hierarchy, *visited, shares, rng)
            mover = Mover(hierarchy, likelihood, own, tuning, tally, at, rng)
            visits, recent = [], []
    if state.sweeps + sweeps >= FIRST_WINDOW and not np.isfinite(mover.at.log_likelihood).all():
        raise LatentfitError("A chain found no parameters under which the ratings are possible.")
    after = State(state.key, sweep, mover.at, mover.tuning, tally.table, visits, recent)
    z = np.array(list(kept.values())).reshape(-1, *mover.at.z.shape)
    return after, Stretch(np.array(effects), np.array(partials), z, list(kept))
