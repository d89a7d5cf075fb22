import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentfit.data.errors import TableError
from latentfit.reading import read_trials


def read(options=None, **columns):
    frame = pd.DataFrame({"participant": "p", "outcome": 0, "rating": 50} | columns)
    return read_trials(frame, **options or {})


def order_of(trials):
    return trials.table["row"].tolist(), trials.reading.order, trials.cue_order_known


def warned(trials):
    return "\n".join(trials.reading.warnings)


def test_without_numbers_the_files_order_holds_within_each_session():
    trials = read(participant=[*"babab"], session=[*"11211"], phase=[*"xxyyz"])
    assert order_of(trials) == ([0, 4, 2, 1, 3], "file", True)


@given(st.permutations(range(12)))
def test_numbers_through_the_session_undo_any_shuffle(shuffle):
    trials = read(
        trial=np.arange(12)[shuffle],
        phase=np.repeat(["b", "a", "b"], 4)[shuffle],
        cue=np.tile(["A", "B"], 6)[shuffle],
    )
    assert order_of(trials) == (np.argsort(shuffle).tolist(), "session", True)


@given(st.permutations(range(6)))
def test_a_stated_phase_order_undoes_any_shuffle(shuffle):
    trials = read(
        {"phase_order": ["hab", "acq", "ext"]},
        trial=np.tile([1, 2], 3)[shuffle],
        phase=np.repeat(["hab", "acq", "ext"], 2)[shuffle],
    )
    assert order_of(trials) == (np.argsort(shuffle).tolist(), "phase", True)


def test_each_participants_phases_follow_as_they_first_appear():
    trials = read(participant=[*"ppqq"], phase=[*"baab"], trial=1)
    assert order_of(trials) == ([0, 1, 2, 3], "phase", True)
    assert "differs between participants" in warned(trials)


def test_phases_in_alphabetical_order_are_doubted():
    assert "phase_order" in warned(read(phase=["acq", "ext", "hab"], trial=1))


def test_a_phase_of_probes_may_start_its_own_count():
    trials = read(phase=[*"aaatt"], trial=[0, 1, 2, 1, 2], outcome=[1, 0, 1, None, None])
    assert order_of(trials) == ([0, 1, 2, 3, 4], "phase", True)


def test_probes_come_before_the_outcome_that_shares_their_number():
    trials = read(
        phase=[*"aaabba"],
        cue=[*"AABAAA"],
        trial=[1, 1, 1, 2, 3, 2],
        outcome=[1, None, None, 0, None, None],
    )
    assert order_of(trials) == ([1, 2, 0, 5, 3, 4], "session", True)


def test_numbers_within_cues_hide_the_interleaving_unless_the_file_is_trusted():
    columns = {"cue": [*"ABBA"], "trial": [1, 1, 2, 2]}
    assert order_of(read(**columns)) == ([0, 3, 1, 2], "cue", False)
    assert order_of(read({"file_order": True}, **columns)) == ([0, 1, 2, 3], "file", True)


def test_numbers_within_cues_and_phases():
    trials = read(phase=[*"yyyxx"], cue=[*"ABAAB"], trial=[2, 1, 1, 1, 1])
    assert order_of(trials) == ([2, 0, 1, 3, 4], "cue", False)


def test_a_trusted_file_that_is_grouped_by_cue_is_doubted():
    trials = read({"file_order": True}, cue=[*"AAAABBBB"], trial=[1, 2, 3, 4] * 2)
    assert "grouped by cue" in warned(trials)


def test_a_trusted_file_may_lack_numbers():
    assert order_of(read({"file_order": True}, trial=[1, None, 2]))[0] == [0, 1, 2]


def test_skipped_numbers_are_named():
    assert "position 2: trial numbers are skipped for 'p'" in warned(read(trial=[1, 2, 4]))


def test_a_missing_code_does_not_take_a_trials_number():
    assert read({"missing": [99]}, trial=[99, 98]).table["trial"].tolist() == [98, 99]


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({}, {"trial": [1, None]}, "number is missing.*file_order"),
        ({}, {"trial": ["1", "t2"]}, "'t2' is not a number"),
        ({}, {"trial": ["999", "1.000"]}, "thousands separator"),
        ({}, {"trial": ["1", "1.0"]}, "twice"),
        ({}, {"trial": 1, "phase": ["a", ""]}, "phase is empty"),
        ({"file_order": True}, {"trial": [1, 10, 2]}, "trial 2 comes after a later one"),
        ({"phase_order": ["a"]}, {"phase": ["a", "b"]}, "lacks 'b'"),
        ({"phase_order": ["a"]}, {"trial": [1]}, "needs phases"),
    ],
)
def test_an_unclear_order_is_refused(options, columns, message):
    with pytest.raises(TableError, match=message):
        read(options, **columns)
