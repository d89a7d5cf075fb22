"""One model's draws, gathered from the stretches of its chains."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.inference.population.chains import keeping_every
from latentfit.inference.population.hierarchy import correlations
from latentfit.inference.records import Record, Rounds
from latentfit.kinds.population.steps import ChainStep

GROUPS = 2
"""Of chains. Each tunes its own proposals, so their agreement is a test of those too."""
WARM_UP, SHORTEST_WARM_UP = 0.25, 64
"""As a share of the sweeps, and in sweeps."""
DRAWS = 384
"""Per chain, evenly spaced over what follows the warm-up."""


def of_stage(rounds: Rounds, model: str, stage: str) -> list[Record]:
    later = (record for records in rounds[1:] for record in records)
    return [r for r in later if r.model == model and r.tag["stage"] == stage]


def warm_up(sweeps: int) -> int:
    return max(int(WARM_UP * sweeps), min(SHORTEST_WARM_UP, sweeps // 2))


class Draws:
    def __init__(self, rounds: Rounds, model: str) -> None:
        self._stretches = of_stage(rounds, model, ChainStep.name)
        tag = self._stretches[-1].tag
        self.sweeps: int = tag["end"]
        self.warm_up: int = tag.get("warm_up", int(WARM_UP * self.sweeps))
        count = min(DRAWS, self.sweeps - self.warm_up)
        self.numbers = np.linspace(self.warm_up + 1, self.sweeps, count).round().astype(int)
        """The sweeps that are kept, counted from 1."""
        if "warm_up" in tag:
            every = max(1, keeping_every(self.sweeps) // 16)
            self.numbers = np.arange(self.warm_up // every + 1, self.sweeps // every + 1) * every

    def _after_warm_up(self) -> Iterator[Record]:
        return (record for record in self._stretches if record.tag["end"] > self.warm_up)

    @cached_property
    def _gathered(self) -> tuple[Floats, Floats, int]:
        """In one pass, since each output is unpacked whole. One of 0.2.0 has no partials."""
        effects, partials = defaultdict(list), defaultdict(list)
        for record in self._after_warm_up():
            output, group = record.load_output(), record.tag["group"]
            stretch, levels = output["effects"], len(output["state"]["position"]["sds"])
            rows = self.numbers - (record.tag["end"] - len(stretch) + 1)
            rows = rows[(rows >= 0) & (rows < len(stretch))]
            effects[group].append(stretch[rows])
            partials[group].append(
                output.get("partials", stretch[:, :1, :0].repeat(levels, 1))[rows]
            )
        both = (np.concatenate([*map(np.concatenate, x.values())], -1) for x in (effects, partials))
        return np.moveaxis(next(both), 0, -1), np.moveaxis(next(both), 0, -1), levels

    @property
    def effects(self) -> Floats:
        """`[parameter, term, chain, draw]`."""
        return self._gathered[0]

    @property
    def levels(self) -> int:
        """1 where there are people alone, and 2 where their series differ too."""
        return self._gathered[2]

    @property
    def coefficients(self) -> Floats:
        """`[parameter, term, chain, draw]`, with zeros after a shorter formula's terms."""
        return self.effects[:, : -self.levels]

    @property
    def sds(self) -> Floats:
        """`[level, parameter, chain, draw]`: of people, and then of series."""
        return self.effects[:, -self.levels :].swapaxes(0, 1)

    @cached_property
    def correlations(self) -> Floats:
        """`[level, parameter, parameter, chain, draw]`"""
        return correlations(self._gathered[1], len(self.effects))

    @property
    def z_by_chain(self) -> Floats:
        """`[series, parameter, chain, draw]`, at the sweeps at which z was kept."""
        return self.z.reshape(*self.z.shape[:2], -1, self.effects.shape[2]).swapaxes(2, 3)

    def of_terms(self, parameter: int, coefficients: int, levels: int) -> list[Floats]:
        """`[chain, draw]` for each coefficient, each SD, and then any reliability."""
        own = self.effects[parameter]
        sds = own[-levels:]
        reliability = [sds[0] ** 2 / (sds**2).sum(axis=0)] if levels > 1 else []
        return [*own[:coefficients], *sds, *reliability]

    @cached_property
    def z(self) -> Floats:
        """`[series, parameter, draw]`"""
        every = keeping_every(self.sweeps)
        outputs = (record.load_output() for record in self._after_warm_up())
        kept: Sequence[Floats] = [
            z.copy()
            for output in outputs
            for z, sweep in zip(output["z"], output["sweeps_of_z"], strict=True)
            if sweep > self.warm_up and sweep % every == 0
        ]
        return np.concatenate(kept, axis=-1)
