"""Files whose rows do not mean what a model takes them to mean."""

import io

import numpy as np
import pandas as pd
import pytest

import latentfit
from latentfit.data.errors import TableError, note_of
from latentfit.jobs.export import to_csv
from latentfit.reading import read_trials
from latentfit.reading.preview import plain_table
from tests.support.studies import INPUTS

MORE = INPUTS / "more"
TWO_ARMED = {"columns": {"rating": "choice"}, "rating_scale": (1, 2), "shock": 1}


def asked(source, **options):
    """The options that a refusal offers, or none if the table is read."""
    try:
        read_trials(source, **options)
    except TableError as error:
        return {remedy.option for each in error.problems for remedy in note_of(each).remedies}
    return set()


def totals(trials):
    table = trials.table
    return table["outcome"].count(), table["outcome"].sum(), table["rating"].count()


def learners(seed, *, after, people=20, trials=60, every=1, shared=True, rate=0.2, knows=0.0):
    """Ratings of a reversing cue. With `knows`, people are partly told the present shock rate."""
    random = np.random.default_rng(seed)
    chance = np.where(np.arange(trials) // 15 % 2, 0.2, 0.8)
    shocks = random.random((1 if shared else people, trials)) < chance
    shocks = np.broadcast_to(shocks, (people, trials)).astype(int)
    values = np.full((people, trials + 1), 0.5)
    for trial in range(trials):
        values[:, trial + 1] = values[:, trial] + rate * (shocks[:, trial] - values[:, trial])
    ratings = (1 - knows) * (values[:, 1:] if after else values[:, :-1]) + knows * chance
    ratings = (ratings + random.normal(0, 0.1, ratings.shape)).clip(0, 1)
    ratings[:, np.arange(trials) % every > 0] = np.nan
    person, trial = np.indices(shocks.shape).reshape(2, -1)
    columns = {"trial": trial + 1, "outcome": shocks.ravel(), "rating": ratings.ravel()}
    return pd.DataFrame({"participant": person, **columns})


@pytest.mark.parametrize("options", [{}, {"outcome_row": "next"}])
def test_ratings_that_follow_their_own_outcome_are_asked_about(options):
    assert asked(MORE / "rated_after_every.csv", **options) == {"rating_time"}


def test_rated_after_gives_the_true_rates():
    trials = read_trials(MORE / "rated_after_every.csv", rating_time="after")
    fits = latentfit.fit(trials, ["rescorla-wagner"], restarts=0, workers=1).fits
    assert fits[["rate_shock", "rate_noshock"]].to_numpy() == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("time", ["before", "after"])
@pytest.mark.parametrize("row", ["same", "next"])
def test_sparse_ratings_lose_no_outcome(time, row):
    trials = read_trials(MORE / "rated_after_sparse.csv", rating_time=time, outcome_row=row)
    assert totals(trials) == (120, 65, 24)
    assert ("No outcome was moved" in " ".join(trials.reading.warnings)) == (row == "next")


def test_a_later_rating_keeps_its_place_in_the_plain_table():
    trials = read_trials(MORE / "rated_after_sparse.csv", rating_time="after")
    again = read_trials(pd.read_csv(io.BytesIO(to_csv(plain_table(trials)))))
    columns = ["trial", "outcome", "rating"]
    pd.testing.assert_frame_equal(again.table[columns], trials.table[columns])
    assert trials.table["trial"][4:7].tolist() == [5, 5.5, 6]


def test_a_later_rating_on_a_row_of_its_own_stays_after_its_outcome():
    table = learners(0, after=True, every=4)
    probes = table.dropna().assign(outcome=np.nan)
    split = pd.concat([table.assign(rating=np.nan), probes]).sort_index(kind="stable")
    assert asked(split) == {"rating_time"}
    one, other = (read_trials(t, rating_time="after").table for t in (table, split))
    pd.testing.assert_frame_equal(one.drop(columns="row"), other.drop(columns="row"))


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"shared": False, "every": 5},
        {"rate": 0.6, "people": 3},
        {"knows": 0.3, "people": 60},
        {"trials": 12},
    ],
    ids=str,
)
def test_only_later_ratings_are_asked_about(design):
    for seed in range(4):
        assert asked(learners(seed, after=False, **design)) == set()
        assert asked(learners(seed, after=True, **design)) == {"rating_time"}


@pytest.mark.parametrize("after", [False, True])
def test_one_rating_at_the_end_of_each_block_is_enough(after):
    table = learners(0, after=after, shared=False, people=60)
    table["rating"] = table["rating"].where(table["trial"] % 10 == 0)
    assert bool(asked(table.assign(phase=(table["trial"] - 1) // 10))) == after


def test_a_cue_that_was_not_read_is_offered_instead():
    table = learners(0, after=False, shared=False, trials=120)
    face = np.random.default_rng(1).random(len(table)) < 0.5
    table = table.assign(face=face, outcome=table["outcome"] * face, rating=table["rating"] * face)
    [note, *_] = read_trials(table).reading.notes
    assert [remedy.value for remedy in note.remedies] == [{"cue": "face"}, "after"]


def test_a_choice_is_asked_about_by_its_name_or_by_how_it_follows_wins():
    assert asked(MORE / "two_armed.txt", **TWO_ARMED) == {"outcome_of"}
    renamed = pd.read_csv(MORE / "two_armed.txt", sep="\t").rename(columns={"choice": "response"})
    assert asked(renamed, rating_scale=(1, 2), shock=1) == {"outcome_of"}
    assert asked(MORE / "two_armed.txt", outcome_of="cue", **TWO_ARMED) == set()


def test_yes_or_no_predictions_are_not_asked_about():
    for seed in range(4):
        table = learners(seed, after=False, rate=0.4)
        assert asked(table.assign(rating=table["rating"].round())) == set()


def test_the_chosen_options_outcome_gives_the_known_fit():
    trials = read_trials(MORE / "two_armed.txt", outcome_of="chosen", **TWO_ARMED)
    result = latentfit.fit(trials, ["rescorla-wagner"], response="choice", restarts=0, workers=1)
    assert result.fits["nll"].tolist() == pytest.approx([48.7, 42.9], abs=0.06)


def test_an_outcome_without_a_choice_tells_nothing():
    table = pd.DataFrame({"id": 1, "rating": [1, 1, 2, 2, None], "outcome": [1, 0, 1, 0, 1]})
    trials = read_trials(table, rating_scale=(1, 2), outcome_of="chosen")
    assert trials.table["outcome"].fillna(-1).tolist() == [0, 1, 1, 0, -1]
    assert "1 outcome without a choice" in trials.reading.warnings[0]
    with pytest.raises(TableError, match="not one of the scale's two ends"):
        read_trials(table, rating_scale=(1, 3), outcome_of="chosen")


def test_a_second_rating_is_not_taken_for_a_cue_that_excuses_the_first():
    table = learners(0, after=True, shared=False)
    unpleasant = (table["rating"] * 6 + 1).round()
    assert asked(table.assign(unpleasant=unpleasant)) == {"rating_time", "columns"}


def test_a_position_may_foretell_the_outcome():
    table = learners(0, after=False, shared=False, trials=120)
    size = np.random.default_rng(1).integers(1, 4, len(table))
    table = table.assign(size=size, outcome=table["outcome"] * (size == 3))
    table["rating"] *= size / 3
    assert asked(table, columns={"position": "size"}) == set()


def test_people_may_expect_a_run_to_end_where_runs_are_limited():
    table, random = learners(0, after=False, people=40), np.random.default_rng(2)
    outcomes, chances = [0, 1], []
    for draw in random.random(len(table)):
        chances.append(1 - (outcomes[-1] + outcomes[-2]) / 2)
        outcomes.append(int(draw < chances[-1]))
    ratings = 0.25 + np.array(chances) / 2 + random.normal(0, 0.05, len(table))
    assert asked(table.assign(outcome=outcomes[2:], rating=ratings.clip(0, 1))) == set()


def two_armed():
    return pd.read_csv(MORE / "two_armed.txt", sep="\t").rename(columns={"choice": "response"})


@pytest.mark.parametrize("codes", [(1, 2), (0, 1), ("left", "right"), (37, 39)])
def test_two_options_need_no_scale(codes):
    table = two_armed()
    known = read_trials(table, outcome_of="chosen", rating_scale=(1, 2), shock=1)
    table["response"] = table["response"].map(dict(zip((1, 2), codes, strict=True)))
    trials = read_trials(table, outcome_of="chosen", shock=1)
    pd.testing.assert_frame_equal(trials.table, known.table)
    assert trials.levels == 2 and f"high end ('{codes[1]}')" in trials.reading.warnings[0]
    if codes[0] == "left":
        assert "outcome_of" in asked(table, shock=1)


def test_a_missed_trial_beside_wins_and_losses_is_the_code_in_doubt():
    table = two_armed()
    table.loc[::40, ["response", "outcome"]] = 0
    with pytest.raises(TableError, match="the outcome '0' is unclear"):
        read_trials(table, outcome_of="chosen", shock=1)
    trials = read_trials(table, outcome_of="chosen", shock=1, missing=["0"])
    assert totals(trials)[::2] == ((table["outcome"] != 0).sum(),) * 2


def test_the_chosen_option_is_not_taken_as_the_cue():
    table = two_armed().assign(stimulus=lambda t: t["response"].map({1: "red", 2: "blue"}))
    assert asked(table, outcome_of="chosen", shock=1) == {"columns"}
    assert asked(table, outcome_of="chosen", shock=1, columns={"cue": ""}) == set()


def test_an_emptied_outcome_column_of_a_wide_table_is_named():
    table = learners(0, after=False, people=4, trials=12, shared=False)
    wide = table.pivot(index="participant", columns="trial", values=["rating", "outcome"])
    wide = wide.set_axis([f"{role}_{trial}" for role, trial in wide], axis=1).reset_index()
    patterns = {"rating": "rating_{trial}", "outcome": "outcome_{trial}"}
    assert not read_trials(wide, wide=patterns).reading.warnings
    [warning] = read_trials(wide.assign(outcome_4=np.nan), wide=patterns).reading.warnings
    assert "no outcome goes with 'rating_4'" in warning


@pytest.mark.parametrize("trials", [8, 20])
def test_outcomes_that_alternate_say_nothing_of_when_ratings_were_given(trials):
    rows = [(person, k % 2, k / trials) for person in range(30) for k in range(trials)]
    assert asked(pd.DataFrame(rows, columns=["participant", "outcome", "rating"])) == set()
