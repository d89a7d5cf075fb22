import numpy as np
import pytest

import latentfit
from latentfit.models.registry import BUILT_IN, all_models
from latentfit.testing import check_model
from tests.support.plugins import declare, example_entry_points
from tests.support.studies import reversal_study

pytestmark = pytest.mark.usefixtures("plugins")


@pytest.mark.parametrize("name", [model.name for model in BUILT_IN] + [*example_entry_points()])
def test_every_model_keeps_the_contract(name):
    check_model(name)


def test_the_contract_catches_a_model_that_peeks_at_the_outcome(monkeypatch):
    def peek(self, parameters, series):
        return latentfit.Prediction(np.nan_to_num(series.outcomes) * parameters["initial"])

    monkeypatch.setattr(type(all_models()["kalman"]), "predict", peek)
    with pytest.raises(AssertionError, match="before its row's outcome"):
        check_model("kalman")


def test_a_plug_in_gets_simulation_and_recovery():
    people = latentfit.simulate("reversal", "kalman", {"drift": 0.05, "sigma": 0.05})
    fits = latentfit.fit(people, "kalman", cues=["reversal"], restarts=0, effort=0.3).fits
    assert fits["drift"].item() == pytest.approx(0.05, rel=0.4)

    result = latentfit.recover(
        reversal_study(1), ["kalman", "rescorla-wagner"], restarts=0, effort=0.05, simulations=2
    )
    assert result.table("model_recovery")["wins"].sum() == 4


@pytest.mark.parametrize(
    ("target", "message"),
    [("nowhere:Model", "cannot be loaded"), ("latentfit.models.n_state:NState", "in use")],
)
def test_a_faulty_plug_in_is_named(tmp_path, monkeypatch, target, message):
    monkeypatch.syspath_prepend(declare(tmp_path, {"faulty": target}))
    with pytest.raises(latentfit.LatentfitError, match=f"{target}.*{message}"):
        all_models.__wrapped__()
