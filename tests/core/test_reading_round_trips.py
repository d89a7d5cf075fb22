"""Random studies, written in each layout and format, are read back as they were."""

import tempfile
from itertools import cycle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.reading import read_trials
from tests.support import layouts

STUDIES = st.builds(
    layouts.random_study,
    seed=st.integers(0, 2**32 - 1),
    people=st.integers(1, 3),
    trials=st.integers(18, 40),
    missed=st.sampled_from([0.0, 0.15]),
)


def assert_read_back(study, layout, suffix):
    tables, options = layout(study)
    with tempfile.TemporaryDirectory() as folder:
        trials = read_trials(layouts.write(tables, Path(folder), suffix), **options)
    keys = ["participant"] if trials.cue_order_known else ["participant", "cue"]

    def rows(table):
        table = table.astype({"participant": str, "cue": str}).sort_values(keys, kind="stable")
        return table[["participant", "cue", "outcome", "rating"]].fillna(-1).to_numpy().tolist()

    assert trials.cue_order_known == (layout is not layouts.wide_per_cue)
    assert rows(trials.table) == rows(study.assign(rating=study["rating"] / 100))


@pytest.mark.parametrize("layout", layouts.LAYOUTS)
@settings(max_examples=3)
@given(study=STUDIES)
def test_each_layout(layout, study):
    assert_read_back(study, layout, "csv")


@pytest.mark.parametrize(
    ("suffix", "layout"), list(zip(layouts.WRITERS, cycle(layouts.LAYOUTS[::-1])))
)
@settings(max_examples=2)
@given(study=STUDIES)
def test_each_format(suffix, layout, study):
    assert_read_back(study, layout, suffix)
    assert_read_back(study, layouts.long, suffix)
