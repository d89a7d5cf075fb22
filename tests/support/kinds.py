"""A small job of every kind in the registry."""

from functools import cache

import latentfit
from latentfit.kinds.registry import BUILT_IN
from tests.core.test_kind_contract import SMALL

USUAL = {"models": ["constant", "rescorla-wagner"], "restarts": 0, "effort": 0.05}
# With a seed of its own, no job reuses another's steps.
EVERY_KIND = {
    kind.name: USUAL | {"seed": seed} | SMALL.get(kind.name, {})
    for seed, kind in enumerate(BUILT_IN)
}


@cache
def small_study():
    people = latentfit.simulate("reversal", "rescorla-wagner", participants=3)
    return people.query("cue == 'reversal'").groupby("participant").head(60)
