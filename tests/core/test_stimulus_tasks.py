"""The renewal, generalisation and blocking tasks, and the measures that need no model."""

import numpy as np
import pandas as pd
import pytest

import latentfit
from latentfit import figures
from latentfit.models.registry import all_models
from latentfit.simulation.designs import TaskDesign
from latentfit.testing import check_model

LEARNER = {"rate_shock": 0.3, "rate_noshock": 0.2, "initial": 0.1, "sigma": 0}


@pytest.mark.parametrize("task", ["renewal", "generalisation", "blocking"])
@pytest.mark.parametrize("trials", [20, 333])
def test_a_task_has_the_trials_that_are_asked_for(task, trials):
    schedules = TaskDesign(task=task, trials=trials).schedules(2, seed=0)
    assert schedules.table["outcome"].count() == 2 * trials
    assert schedules.reading.stimuli.parts
    assert {*schedules.reading.cues} == {*TaskDesign(task=task).schedules(1, 0).reading.cues}


def test_a_simulated_table_is_read_again_with_its_stimuli():
    truth = LEARNER | {"unique_salience": 0}
    people = latentfit.simulate("blocking", "elemental", truth, participants=3, contingency=100)
    assert "true_context_salience" not in people
    again = latentfit.predict("elemental", truth | {"sigma": 0.1}, people)
    assert again["prediction"].tolist() == pytest.approx(people["rating"].tolist())
    test = people[people["phase"] == "test"].groupby("cue")["rating"].mean()
    assert test["B"] < test["D"] - 0.1


def test_the_width_is_where_ratings_have_fallen_halfway():
    ratings = {"p1": [0.1, 0.1, 0.2, 0.6, 0.9], "p2": [0.9, 0.3, 0.1, 0.1, 0.1], "flat": [0.5] * 5}
    table = pd.DataFrame(
        (person, size, float(size == (0 if person == "p2" else 4)), rating)
        for person, own in ratings.items()
        for size, rating in enumerate(own)
    ).set_axis(["participant", "size", "outcome", "rating"], axis="columns")
    found = latentfit.measures(latentfit.read_trials(table, columns={"position": "size"}))
    people = found.tables["generalisation"].set_index("participant").loc[list(ratings)]
    assert people["gradient_width"].tolist() == pytest.approx([5 / 16, 1 / 6, np.nan], nan_ok=True)
    assert people["gradient_height"].tolist() == pytest.approx([0.8, 0.8, 0])
    assert len(figures.gradient(found).axes) == 2


@pytest.mark.parametrize("with_phases", [True, False])
def test_renewal_is_the_rise_on_leaving_the_context_of_extinction(with_phases):
    outcomes = [1, 0, 1, 1] + [0] * 10
    ratings = [0.5, 0.7, 0.6, 0.8, 0.9, 0.7, 0.6, 0.5, 0.4, 0.3, 0.3, 0.2, 0.7, 0.6]
    table = pd.concat(
        pd.DataFrame({"participant": design, "outcome": outcomes, "rating": ratings}).assign(
            room=np.repeat(list(design), [4, 8, 2]),
            phase=np.repeat(["learn", "unlearn", "test"], [4, 8, 2]) if with_phases else "all",
        )
        for design in ("xyx", "xyz", "xxy", "xyy", "xxx")
    )
    found = latentfit.measures(latentfit.read_trials(table, columns={"context": "room"}))
    renewal = found.tables["renewal"]
    assert renewal["contexts"].tolist() == ["ABA", "ABC", "AAB"]
    assert renewal["renewal"].tolist() == pytest.approx([0.5] * 3)
    assert any("no renewal for 2 participants" in note for note in found.notes)
    assert len(figures.renewal(found).axes) == 3


def test_renewal_follows_how_little_extinction_transfers():
    truth = LEARNER | {"spill": 0, "transfer_shock": 1, "transfer_noshock": [1, 0.2]}
    people = latentfit.simulate("renewal", "generalising", truth)
    full, little = latentfit.measures(people).tables["renewal"]["renewal_difference"]
    assert full <= 0
    assert little > 0.25


def test_a_recovery_on_a_task_holds_what_that_task_cannot_inform():
    result = latentfit.recover(
        None, "generalising", task="generalisation", simulations=3, restarts=0, effort=0.01
    )
    assert {*result.table("parameter_recovery")["parameter"]} == {
        *LEARNER, "width_shock", "width_noshock"
    }  # fmt: skip


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"uses": ("positions",)}, "positions that it uses must change"),
        ({"all_cues": False}, "all_cues"),
    ],
)
def test_the_contract_tests_the_parts_that_a_model_declares(monkeypatch, declared, message):
    for name, value in declared.items():
        monkeypatch.setattr(type(all_models()["elemental"]), name, value)
    with pytest.raises(AssertionError, match=message):
        check_model("elemental")
