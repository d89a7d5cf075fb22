"""A series: the rows that one fit sees, stripped of every label."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Literal, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.stimuli import Part, Stimulus

SLIDER_LEVELS = 101
NO_SCALE = 0
"""The levels of an amplitude, such as skin conductance."""
LEVELS_COLUMN = "rating_levels"
"""In a table that latentfit wrote: the levels of its ratings, unless they are a slider's."""

Answers = Literal["graded", "binary", "amplitude"]
"""What the ratings are: points on a scale, yes or no, or a measure with no scale."""


def answers_of(ratings: Floats, levels: int) -> Answers:
    """A scale that nobody stated counts as a slider, so there the ratings decide."""
    if levels == NO_SCALE:
        return "amplitude"
    if levels == SLIDER_LEVELS:
        given = ratings[~np.isnan(ratings)]
        return "binary" if len(given) and ((given == 0) | (given == 1)).all() else "graded"
    return "binary" if levels == 2 else "graded"


@dataclass(frozen=True, eq=False)
class Series:
    """Rows in their true order. A rating is given before its row's outcome."""

    outcomes: Floats
    """1, 0 or a magnitude between. NaN is a probe: it is scored, and teaches nothing."""
    ratings: Floats
    """0..1, or amplitudes; NaN where the row is learned from but not scored."""
    cues: Ints
    """Each row's cue, from 0 to `n_cues - 1`. The value `n_cues` marks a break."""
    n_cues: int = 1
    levels: int = SLIDER_LEVELS
    """How many distinct answers the rating scale allows."""
    regressors: Mapping[str, Floats] = field(default_factory=dict)
    """What a response noted of each row when it prepared the whole session."""
    _: KW_ONLY
    elements: tuple[tuple[int, ...], ...] | None = None
    """Of each cue, unless each is its own single element."""
    contexts: Ints | None = None
    """Each row's, from 0. A break has -1."""
    positions: Floats | None = None
    """Each row's, 0..1. NaN on a row without elements."""
    conditions: Mapping[str, Ints] = field(default_factory=dict)
    """For each column by which a parameter differs: the number of each row's label."""

    @classmethod
    def of_one_cue(cls, outcomes: Any, ratings: Any, levels: int = SLIDER_LEVELS) -> Self:
        return cls(
            outcomes=np.array(outcomes, dtype=np.float64),
            ratings=np.array(ratings, dtype=np.float64),
            cues=np.zeros(len(outcomes), dtype=np.int64),
            levels=levels,
        )

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def rated(self) -> Bools:
        return ~np.isnan(self.ratings)

    @property
    def n_ratings(self) -> int:
        return int(self.rated.sum())

    @cached_property
    def stimuli(self) -> list[Stimulus | None]:
        """What each row shows. A break is None."""
        elements = [frozenset(own) for own in self.elements or zip(range(self.n_cues))]
        absent = [None] * len(self)
        contexts = absent if self.contexts is None else self.contexts.tolist()
        positions = absent if self.positions is None else self.positions.tolist()
        return [
            Stimulus(elements[cue], context, at if at == at else None)
            if cue < self.n_cues
            else None
            for cue, context, at in zip(self.cues.tolist(), contexts, positions, strict=True)
        ]

    @property
    def n_elements(self) -> int:
        return len(set().union(*self.elements)) if self.elements else self.n_cues

    @property
    def n_contexts(self) -> int:
        return 0 if self.contexts is None else int(self.contexts.max(initial=-1)) + 1

    def take(self, rows: Ints) -> Self:
        """These rows, with all their parts."""
        return replace(
            self,
            outcomes=self.outcomes[rows],
            ratings=self.ratings[rows],
            cues=self.cues[rows],
            regressors={name: x[rows] for name, x in self.regressors.items()},
            contexts=None if self.contexts is None else self.contexts[rows],
            positions=None if self.positions is None else self.positions[rows],
            conditions={name: x[rows] for name, x in self.conditions.items()},
        )

    def one_cue(self, rows: Ints) -> Self:
        """These rows, as a series of their own."""
        part = self.limited_to((), self.conditions).take(rows)
        return replace(part, cues=np.zeros(len(part), dtype=np.int64), n_cues=1)

    def limited_to(self, parts: Collection[Part], conditions: Collection[str]) -> Self:
        """Without what a model does not read, which must not change a fit's identity."""
        unread = {"elements", "contexts", "positions"} - {*parts}
        changes: dict[str, Any] = {name: None for name in unread if getattr(self, name) is not None}
        if self.conditions.keys() - conditions:
            changes["conditions"] = {k: v for k, v in self.conditions.items() if k in conditions}
        return replace(self, **changes) if changes else self

    def with_ratings(self, ratings: Floats) -> Self:
        return replace(self, ratings=ratings)

    def to_json(self) -> dict[str, Any]:
        """Identities are hashes of this, so a part that is absent leaves no trace in it."""
        optional = {
            "regressors": {name: values.tolist() for name, values in self.regressors.items()},
            "elements": [list(own) for own in self.elements or ()],
            "contexts": None if self.contexts is None else self.contexts.tolist(),
            "positions": None if self.positions is None else _listed(self.positions),
            "conditions": {name: values.tolist() for name, values in self.conditions.items()},
        }
        return {
            "outcomes": [int(o) if o in (0, 1) else o for o in _listed(self.outcomes)],
            "ratings": _listed(self.ratings),
            "cues": self.cues.tolist(),
            "n_cues": self.n_cues,
            "levels": self.levels,
            **{name: part for name, part in optional.items() if part},
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            outcomes=np.array(data["outcomes"], dtype=np.float64),
            ratings=np.array(data["ratings"], dtype=np.float64),
            cues=np.array(data["cues"], dtype=np.int64),
            n_cues=data["n_cues"],
            levels=data["levels"],
            regressors={name: np.array(x) for name, x in data.get("regressors", {}).items()},
            elements=tuple(map(tuple, data["elements"])) if "elements" in data else None,
            contexts=np.array(data["contexts"], np.int64) if "contexts" in data else None,
            positions=np.array(data["positions"], np.float64) if "positions" in data else None,
            conditions={k: np.array(x, np.int64) for k, x in data.get("conditions", {}).items()},
        )


def _listed(values: Floats) -> list[Any]:
    # Adding 0.0 turns -0.0 into 0.0, which would otherwise change a fit's identity.
    return [None if x != x else x + 0.0 for x in values.tolist()]


Derive = TypeVar("Derive", bound=Callable[..., Any])


def per_series(derive: Derive) -> Derive:
    """Cache a function of a series, and of further hashable values, while that series lives."""
    known: WeakKeyDictionary[Series, dict[Any, Any]] = WeakKeyDictionary()

    @wraps(derive)
    def cached(series: Series, *more: Any) -> Any:
        own = known.setdefault(series, {})
        if more not in own:
            own[more] = derive(series, *more)
        return own[more]

    return cast(Derive, cached)
