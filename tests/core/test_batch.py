import pytest

import latentfit
from latentfit.kinds.batch import MAIN, checked_batch, run_batch
from latentfit.kinds.registry import job_for, parse_spec

FIT = {"models": ["constant", "rescorla-wagner"], "restarts": 0}
EARLIER = [{"kind": "cross-validation"}, {"kind": "calibration"}]


@pytest.fixture(scope="module")
def check():
    trials = latentfit.read_trials(
        latentfit.simulate("reversal", "rescorla-wagner", participants=6)
    )

    def check(spec):
        (job := job_for(spec, trials)).later_work()
        return job.spec

    return check


def relation(result):
    return {"kind": "relation", "result": result, "covariate": "true_rate_shock"}


@pytest.mark.parametrize(
    "result",
    [
        "held_out_difference",
        "autocorrelation",
        "calibrated_score",
        "calibrated_score:constant:rescorla-wagner",
        "calibrated_score:rescorla-wagner:constant",
    ],
)
def test_a_result_is_known_before_its_job_has_run_and_only_with_that_job(check, result):
    assert "relation" in checked_batch(parse_spec(FIT), [*EARLIER, relation(result)], check)
    with pytest.raises(latentfit.InputError, match=result):
        checked_batch(parse_spec(FIT), [relation(result)], check)


def test_each_job_is_given_those_that_it_follows_and_reads(check):
    batch = checked_batch(parse_spec(FIT), [*EARLIER, relation("bic_difference")], check)
    given = {}

    def run(settings, followed, read):
        given[settings["kind"]] = followed, read
        return settings["kind"]

    assert dict(run_batch(batch, run))[MAIN] == "fit"
    assert given == {
        "fit": (None, None),
        "cross-validation": ("fit", None),
        "calibration": ("fit", None),
        "relation": ("fit", ["cross-validation", "calibration"]),
    }
