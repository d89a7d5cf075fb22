"""The built-in tasks with contexts, positions or compounds, each a table of kinds of trial."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentfit.simulation.tasks import ACQUISITION, CS_MINUS, CS_PLUS, EXTINCTION

BLOCKS_PER_PHASE = 4
"""Trials are shuffled within blocks, so that each kind is spread over its phase."""


class Kind(NamedTuple):
    phase: str
    cue: str
    times: int
    reinforced: float | None = 0.0
    """As a share of the task's contingency. None makes probes."""
    context: str = ""
    position: float = 0.0


class StimulusTask(NamedTuple):
    kinds: tuple[Kind, ...]
    reading: Mapping[str, Any]

    def schedule(
        self, rng: np.random.Generator, contingency: int = 75, trials: int | None = None
    ) -> pd.DataFrame:
        """Every row is rated. With `trials`, each kind keeps its share, and probes their number."""
        usual = np.cumsum([0, *(k.times * (k.reinforced is not None) for k in self.kinds)])
        counts = np.diff(np.round(usual * (trials or usual[-1]) / usual[-1])).astype(int).tolist()
        phases = list(dict.fromkeys(kind.phase for kind in self.kinds))
        rows = []
        for kind, count in zip(self.kinds, counts, strict=True):
            if kind.reinforced is None:
                outcomes = np.full(kind.times, np.nan)
            else:
                shocks = np.ceil(count * kind.reinforced * contingency / 100)
                outcomes = rng.permutation(np.arange(count) < shocks).astype(float)
            for number, outcome in enumerate(outcomes):
                block = BLOCKS_PER_PHASE * number // len(outcomes)
                rows.append(((phases.index(kind.phase), block, rng.random()), kind, outcome))
        table = pd.DataFrame([{**k._asdict(), "outcome": o} for _, k, o in sorted(rows)])
        table = table.assign(trial=table.index + 1, rated=True)
        return table[
            ["phase", "cue", "trial", *self.reading.get("columns", ()), "outcome", "rated"]
        ]


RENEWAL = StimulusTask(
    (
        Kind(ACQUISITION, CS_PLUS, 12, 1, "A"),
        Kind(ACQUISITION, CS_MINUS, 12, 0, "A"),
        Kind(EXTINCTION, CS_PLUS, 12, 0, "B"),
        Kind(EXTINCTION, CS_MINUS, 12, 0, "B"),
        *(Kind("test", cue, 8, 0, context) for cue in (CS_PLUS, CS_MINUS) for context in "AB"),
    ),
    {"columns": {"context": "context"}},
)
"""ABA renewal, tested in both contexts."""

GENERALISATION = StimulusTask(
    (
        Kind(ACQUISITION, CS_PLUS, 12, 1, position=5),
        Kind(ACQUISITION, CS_MINUS, 12),
        Kind("generalisation", CS_PLUS, 16, 2 / 3, position=5),
        *(Kind("generalisation", f"GS{step}", 8, position=step) for step in range(1, 5)),
        Kind("generalisation", CS_MINUS, 8),
    ),
    {"columns": {"position": "position"}},
)
"""Four steps between the two cues. The CS+ is still reinforced in the test, but less often."""

BLOCKING = StimulusTask(
    (
        *(Kind("first", cue, 8, 1) for cue in ("A", "E&F")),
        *(Kind("first", cue, 8) for cue in ("Y", "Z")),
        *(Kind("second", cue, 8, 1) for cue in ("A&B", "C&D", "E")),
        *(Kind("second", cue, 8) for cue in ("Y&Z", "Z")),
        *(Kind("test", cue, 2, None) for cue in "ABDEFY"),
    ),
    {"compound": "&"},
)
"""B is blocked, F is blocked backwards, and D is the control of both."""

STIMULUS_TASKS = {"renewal": RENEWAL, "generalisation": GENERALISATION, "blocking": BLOCKING}
