import pytest

from latentfit.kinds.registry import BUILT_IN
from latentfit.testing import check_kind
from tests.support.split_half import Gap

pytestmark = pytest.mark.usefixtures("plugins")

SMALL = {
    "calibration": {"simulations": 2},
    "cross-validation": {"folds": 2},
    "population": {"effort": 0.01},
    "recovery": {"simulations": 3},
    "relation": {"result": "bic_difference", "covariate": "true_rate_shock", "permutations": 9},
}
"""What a kind needs, beyond the usual, to run at all or to be quick."""


@pytest.mark.parametrize("name", [*(kind.name for kind in BUILT_IN), "split-half"])
def test_every_kind_keeps_the_contract(name):
    check_kind(name, **SMALL.get(name, {}))


def test_the_contract_catches_a_step_that_does_not_repeat(monkeypatch):
    run, calls = Gap.run, iter(range(100))
    monkeypatch.setattr(Gap, "run", lambda *given: run(*given) | {"call": next(calls)})
    with pytest.raises(AssertionError, match="must repeat exactly"):
        check_kind("split-half")
