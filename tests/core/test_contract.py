import numpy as np
import pytest

import latentfit
from latentfit.models.registry import BUILT_IN, all_models
from latentfit.responses.registry import all_responses
from latentfit.testing import check_model, check_response
from tests.support.plugins import declare, example_entry_points
from tests.support.studies import reversal_study

pytestmark = pytest.mark.usefixtures("plugins")


@pytest.mark.parametrize("name", [model.name for model in BUILT_IN] + [*example_entry_points()])
def test_every_model_keeps_the_contract(name):
    check_model(name)


@pytest.mark.parametrize("name", all_responses())
def test_every_response_keeps_the_contract(name):
    check_response(name)


def test_the_contract_catches_a_response_that_simulates_what_it_does_not_score(monkeypatch):
    kind = type(all_responses()["amplitude"])
    honest = kind.quantile

    def noisier(self, prediction, series, parameters, at):
        return honest(self, prediction, series, parameters | {"sigma": 2 * parameters["sigma"]}, at)

    monkeypatch.setattr(kind, "quantile", noisier)
    with pytest.raises(AssertionError, match=r"response breaks.*true sigma"):
        check_response("amplitude")


def test_the_contract_catches_a_model_that_peeks_at_the_outcome(monkeypatch):
    def peek(self, parameters, series):
        return latentfit.Prediction(np.nan_to_num(series.outcomes) * parameters["initial"])

    monkeypatch.setattr(type(all_models()["kalman"]), "predict", peek)
    with pytest.raises(AssertionError, match="before its row's outcome"):
        check_model("kalman")


def test_the_contract_catches_a_model_whose_best_fit_cannot_be_found(monkeypatch):
    kind = type(all_models()["constant"])
    honest, drawn = kind.predict, kind.simulate
    truths = []

    def simulate(self, parameters, *given):
        truths.append(parameters["level"])
        return drawn(self, parameters, *given)

    def needle(self, parameters, series):
        level = parameters["level"] if parameters["level"] in truths else 1.0
        return honest(self, {"level": level}, series)

    monkeypatch.setattr(kind, "simulate", simulate)
    monkeypatch.setattr(kind, "predict", needle)
    monkeypatch.setattr(kind, "predict_batch", latentfit.Model.predict_batch)
    with pytest.raises(AssertionError, match="as well as the true parameters"):
        check_model("constant")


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


OWN_HGF = """
from kalman_model import Kalman

class Mine(Kalman):
    name = "hgf"
"""


def test_a_plug_in_keeps_a_name_that_a_built_in_model_took_later(tmp_path, monkeypatch, caplog):
    built_in = all_models()["hgf"]
    (tmp_path / "own_hgf.py").write_text(OWN_HGF)
    monkeypatch.syspath_prepend(declare(tmp_path, {"hgf": "own_hgf:Mine"}))
    mine = all_models.__wrapped__()["hgf"]
    assert type(mine).__name__ == "Mine"
    assert "own_hgf:Mine, which takes precedence" in caplog.text
    # Or one's stored fits would be reused for the other.
    assert mine.version != built_in.version
