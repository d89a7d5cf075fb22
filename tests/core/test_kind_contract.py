import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from latentfit.kinds.registry import BUILT_IN
from latentfit.report.findings import summary
from latentfit.testing import check_kind
from latentfit_api.cli import output
from latentfit_api.routes.analyses import kind_tables
from tests.support.split_half import Gap

pytestmark = pytest.mark.usefixtures("plugins")

RAW_NAME = re.compile(r"on_bound|bic_difference|small_pool|not_converged|\[T\.")
SMALL = {
    "calibration": {"simulations": 2},
    "cross-validation": {"folds": 2},
    "population": {"effort": 0.01},
    "plan": {
        "correlation": {"rate_shock": 0.5},
        "estimator": "likelihood",
        "sizes": [20],
        "pool": 10,
        "cohorts": 100,
    },
    "study": {"effort": 0.01, "responses": ["anchored"], "simulations": 4},
    "recovery": {"simulations": 3},
    "relation": {"result": "bic_difference", "covariate": "true_rate_shock", "permutations": 9},
}
"""What a kind needs, beyond the usual, to run at all or to be quick."""


@pytest.mark.parametrize("name", [*(kind.name for kind in BUILT_IN), "split-half"])
@pytest.mark.usefixtures("few_sweeps")
def test_every_kind_keeps_the_contract(name):
    result = check_kind(name, **SMALL.get(name, {}))
    assert kind_tables(result, result.reported_parts[0].name).tables
    told = summary(result)
    said = [*told.headline, *told.caveats, *(str(table.rows) for table in told.tables)]
    assert not RAW_NAME.findall(" ".join(said))
    command = click.command("told")(lambda: output.show_summary(told, Path("report.html")))
    printed = CliRunner().invoke(command, catch_exceptions=False).output
    assert told.headline[0] in printed and len(printed.splitlines()) <= output.MOST_LINES


def test_the_contract_catches_a_step_that_does_not_repeat(monkeypatch):
    run, calls = Gap.run, iter(range(100))
    monkeypatch.setattr(Gap, "run", lambda *given: run(*given) | {"call": next(calls)})
    with pytest.raises(AssertionError, match="must repeat exactly"):
        check_kind("split-half")
