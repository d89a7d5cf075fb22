"""What a posterior may cost, and when it counts as settled."""

import math
from typing import NamedTuple

from latentfit.inference.sampling.tempering import Schedule
from latentfit.inference.target import Target

RUNS = 4
FEWEST_EFFECTIVE_DRAWS = 100


class Budget(NamedTuple):
    """One run: tempering, refits of the proposal, and the draws that count."""

    schedule: Schedule
    refits: int
    per_refit: int
    final: int
    components: int

    def times(self, factor: float) -> "Budget":
        root = math.sqrt(factor)
        schedule = self.schedule._replace(
            particles=max(48, round(self.schedule.particles * factor)),
            components=math.ceil(self.schedule.components * root),
        )
        per_refit, final = (max(128, round(n * factor)) for n in (self.per_refit, self.final))
        return Budget(schedule, self.refits, per_refit, final, math.ceil(self.components * root))


class Tier(NamedTuple):
    budget: Budget
    enough: float
    """The standard error of the log evidence under which no further tier is run."""


FAST = Budget(Schedule(384, 0.5, 1, 1, 3), refits=2, per_refit=2500, final=4000, components=6)
SLOW = Budget(Schedule(48, 0.5, 1, 1, 1), refits=1, per_refit=200, final=300, components=3)


def tiers(target: Target, effort: float) -> list[Tier]:
    """Each is tried in turn. What the last leaves above its error has not settled."""
    if target.is_batched:
        budget, sizes = FAST, {1: 0.04, 2: 0.08, 3: 0.1}
    elif target.is_sampled:
        budget, sizes = SLOW, {1: 0.2, 2: 0.25}
    else:
        budget, sizes = SLOW, {3: 0.08, 6: 0.1}
    return [Tier(budget.times(size * effort), enough) for size, enough in sizes.items()]
