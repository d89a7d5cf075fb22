"""A small job of every kind in the registry."""

from functools import cache

import latentfit
from latentfit.kinds.registry import BUILT_IN, get_kind
from tests.core.test_kind_contract import SMALL

USUAL = {"models": ["constant", "rescorla-wagner"], "restarts": 0, "effort": 0.02}
# With a seed of its own, no job reuses another's steps.
EVERY_KIND = {
    kind.name: USUAL | {"seed": seed} | SMALL.get(kind.name, {})
    for seed, kind in enumerate(BUILT_IN)
}


@cache
def small_study():
    people = latentfit.simulate("reversal", "rescorla-wagner", participants=3)
    return people.query("cue == 'reversal'").groupby("participant").head(60)


def with_score(kind, score):
    """The small job's settings, with this covariate if its kind takes one."""
    fields = get_kind(kind).settings.model_fields
    return {
        "kind": kind,
        **EVERY_KIND[kind],
        **{n: score for n in ("formula", "covariate") if n in fields},
    }


def short_study(participants):
    people = latentfit.simulate("reversal", "rescorla-wagner", participants=participants)
    return people.query("cue == 'reversal'").groupby("participant").head(40)
