import base64
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.data.errors import TableError
from latentfit.data.trials import Trials
from latentfit.reading import read_trials

# Databases hold this form, so every release must open it.
STORED_IN_FORM_1 = base64.b64decode(
    "bGF0ZW50Zml0IHRyaWFscyAxCnicrZRNbsIwEIXpllMgr1HlpLREqBVd9BYIRSY4YBHsyHZAFYp6mF6kt+AAvUCXXXbs"
    "JBCT8ieRTZJxZt74m+dskCaThKJBZ7RBnCzNE0qJ1CxiKeEadTsooXym57DgmxcyoYky3yOM+2gMoYhoOhOSRSSBuJYZ"
    "haB+T22tZ9YzNUQcK6ohgPNuZ6+kqFJM8FMq10sEjkQ6J4reVsB7chSi7Mb1/Z4LSUPybRUefEdBSwZZhwq75Dhwknvu"
    "DEWmI7FsNngs/dGlJ4lmfHZxdt/tXIr18VTmpgZBbkGJFYH9aqouc713ietjkqiTlsG9s8b3zk71vEpw6BzWkDhG1vN8"
    "yyehq6IFD5vPwd2hkFMqwwUXa773lqRkaiY3AEEYgyrp1zCqUhFK1LZUbr0WWRPJoZKNmHd7ZOsQRJItbcLGmVJzaJUX"
    "XVuWFtubLd8FQwVk7e8P3+MubBlutkkTDu3Jm9bAH7BZMtiKrWz7LiXDSExp0a1XEsDlnw9ZkqaTmCW2t6N4XZsWoyxg"
    "ZAXZUQOGseYesImUCtWjPefVoNRcRItqRKkUE6uEd2jsUj7O83brquv3w73/DKuV7Wf60t5+D931VuvuvzJfb69/t7bd"
    "Fw=="
)


def study():
    columns = {"participant": ["007", "Jörg\n2", "7"], "outcome": [1, None, 0], "rating": 50}
    return read_trials(pd.DataFrame(columns | {"stai": [1.5, None, 3], "arm": ["a", "b", None]}))


@settings(max_examples=15)
@given(st.lists(st.floats(), min_size=3, max_size=3))
def test_the_stored_form_keeps_everything(ratings):
    trials = study()
    trials = replace(trials, table=trials.table.assign(rating=ratings))
    opened = Trials.from_bytes(trials.to_bytes())
    pd.testing.assert_frame_equal(opened.table, trials.table, check_exact=True)
    pd.testing.assert_frame_equal(opened.covariates, trials.covariates, check_exact=True)
    assert (opened.levels, opened.cue_order_known, opened.reading) == (101, True, trials.reading)
    assert opened.to_bytes() == trials.to_bytes()


def test_equal_tables_are_stored_alike():
    assert study().to_bytes() == study().to_bytes()


def test_the_first_stored_form_opens():
    trials = Trials.from_bytes(STORED_IN_FORM_1)
    np.testing.assert_array_equal(trials.table[["outcome", "rating"]], [[1, 0.62], [0, np.nan]])
    assert trials.covariates.to_numpy().tolist() == [["007", "", 41.5]]


@pytest.mark.parametrize("stored", [b"", b"latentfit trials 99\n", STORED_IN_FORM_1[:-9]])
def test_other_bytes_are_refused(stored):
    with pytest.raises(TableError, match="stored"):
        Trials.from_bytes(stored)
