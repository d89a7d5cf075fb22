"""What a trial may have besides a cue's label and a yes-or-no outcome, and what a design shows."""

from collections.abc import Iterable
from itertools import combinations
from typing import Literal, NamedTuple

import pandas as pd
from pydantic import BaseModel, Field

from latentfit.data.selection import listed

Part = Literal["elements", "contexts", "positions", "magnitudes"]
"""The parts of a trial that a model may declare that it uses."""

Need = Literal["compounds", "contexts", "context_changes", "positions", "cues", "overlap"]
"""What a design must have to inform a parameter.

The last two are met only without positions: by several cues, and by cues that share an element.
"""

CONDITION = "condition:"
"""In a table of trials, before the name of a further column of labels."""
MOST_LABELS = 12
"""Of a column by which a parameter may differ."""


class Stimulus(NamedTuple):
    """What one trial shows. Elements and contexts are numbered from 0 within a series."""

    elements: frozenset[int]
    context: int | None = None
    position: float | None = None
    """0..1 over the dataset."""


class Stimuli(BaseModel):
    """What a table's trials have. All is empty for cues that are mere labels."""

    elements: dict[str, list[str]] = Field({}, description="Of each cue, if labels were split.")
    contexts: list[str] = []
    positions: tuple[float, float] | None = Field(
        None, description="The positions in the file that became 0 and 1."
    )
    magnitudes: bool = Field(False, description="Whether an outcome lies between 0 and 1.")
    conditions: list[str] = Field(
        [], description="Further columns of labels, by which a parameter may differ."
    )

    @property
    def parts(self) -> list[Part]:
        has: dict[Part, object] = {
            "elements": any(len(own) != 1 for own in self.elements.values()),
            "contexts": self.contexts,
            "positions": self.positions,
            "magnitudes": self.magnitudes,
        }
        return [part for part, present in has.items() if present]

    def facts(self) -> dict[str, str]:
        """For a preview. What is absent is empty."""
        return {
            "Elements": listed(sorted({name for own in self.elements.values() for name in own})),
            "No cue": listed(cue for cue, own in self.elements.items() if not own),
            "Contexts": listed(self.contexts),
            "Positions": "{:g}..{:g}".format(*self.positions) if self.positions else "",
        }

    def elements_of(self, cue: str) -> list[str]:
        return self.elements.get(cue, [cue])

    def needs_met(self, rows: pd.DataFrame, series: list[str]) -> set[Need]:
        """By at least one series. `rows` holds no breaks, and `series` names their keys."""
        columns = [name for name in ("cue", "context", "position") if name in rows]
        shown = rows[[*series, *columns]].drop_duplicates()
        by_series = shown.groupby(series, observed=True)
        varies = by_series[columns].nunique().max() > 1
        met: set[Need] = set()
        if self.contexts:
            met |= {"contexts", "context_changes"} if varies["context"] else {"contexts"}
        if self.positions and varies["position"]:
            met.add("positions")
        for cues in {frozenset(own) for _, own in by_series["cue"]}:
            met.update(self._met_by(cues))
        return met

    def _met_by(self, cues: Iterable[str]) -> Iterable[Need]:
        sets = {frozenset(self.elements_of(cue)) for cue in cues} - {frozenset()}
        if compounds := any(len(own) > 1 for own in sets):
            yield "compounds"
        if not self.positions and len(sets) > 1:
            yield "cues"
            if compounds and any(one & other for one, other in combinations(sets, 2)):
                yield "overlap"
