"""What statistics programs store besides the values, and the guards around their formats."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
import scipy.io

from latentfit.data.errors import InputError, LimitError, TableError
from latentfit.data.read_options import ReadLimits, ReadOptions
from latentfit.reading import read_trials, read_upload
from tests.support import layouts

STUDY = layouts.random_study(0)
CODED = pd.DataFrame(
    {
        "participant": 7.0,
        "cue": [1.0, 2.0, 1.0],
        "outcome": [2.0, 1.0, 1.0],
        "rating": [80.0, 99.0, 30.0],
        "group": 1.0,
    }
)
LABELS = {"cue": {1: "CS+", 2: "CS-"}, "outcome": {1: "no", 2: "yes"}, "group": {1: "patients"}}


def test_spss_keeps_value_labels_and_declared_missing_values(tmp_path):
    path = tmp_path / "study.sav"
    pyreadstat.write_sav(CODED, path, variable_value_labels=LABELS, missing_ranges={"rating": [99]})
    trials = read_trials(path)
    assert trials.table["cue"].tolist() == ["CS+", "CS-", "CS+"]
    np.testing.assert_array_equal(trials.table["rating"], [0.8, np.nan, 0.3])
    assert trials.table["outcome"].tolist() == [1, 0, 0]
    assert trials.covariates.to_numpy().tolist() == [["7", "", "patients"]]
    assert read_trials(path, shock=1).table["outcome"].tolist() == [0, 1, 1]


def test_stata_keeps_value_labels_and_declared_missing_values(tmp_path):
    path, table = tmp_path / "study.dta", CODED.assign(rating=[80, "a", 30])
    declared = {"missing_user_values": {"rating": ["a"]}, "variable_value_labels": LABELS}
    pyreadstat.write_dta(table.astype(dict.fromkeys(LABELS, "int32")), path, **declared)
    trials = read_trials(path)
    assert (trials.reading.cues, trials.table["outcome"].tolist()) == (["CS+", "CS-"], [1, 0, 0])
    np.testing.assert_array_equal(trials.table["rating"], [0.8, np.nan, 0.3])


def test_one_of_several_data_frames_must_be_named(tmp_path):
    path, frame = tmp_path / "study.RData", layouts.with_factors(STUDY)
    rdata.write_rda(path, {"pilot": frame.head(18), "main": frame})
    with pytest.raises(TableError, match="several data frames"):
        read_trials(path)
    assert len(read_trials(path, sheet="main").table) == len(STUDY)


def test_a_matlab_struct_for_each_participant(tmp_path):
    people = np.zeros(2, [("subject", object), ("shock", object), ("rating", object)])
    people[:] = [("a", np.array([1, 0]), np.array([40, 60])), ("b", np.zeros(3), np.ones(3) * 50)]
    scipy.io.savemat(tmp_path / "study.mat", {"data": people})
    table = read_trials(tmp_path / "study.mat").table
    assert table["participant"].tolist() == [*"aabbb"]
    assert table["rating"].tolist() == [0.4, 0.6, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("suffix", ["xls", "ods", "sav", "dta", "rds", "mat", "parquet"])
def test_the_limits_hold_and_damage_is_refused(suffix, tmp_path):
    content = layouts.write({"study": STUDY}, tmp_path, suffix).read_bytes()
    # A refusal by a limit ends the child process, and starting the next takes a second.
    limit = "max_rows" if suffix in ("xls", "sav", "rds", "parquet") else "max_cells"
    with pytest.raises(InputError, match=r"cannot be read|damaged"):
        read_upload(content[:140], "study", ReadOptions(), ReadLimits())
    with pytest.raises(LimitError, match=limit):
        read_upload(content, "study", ReadOptions(), ReadLimits(**{limit: len(STUDY) - 1}))


def test_a_packed_r_file_counts_by_what_it_unpacks_to():
    content = gzip.compress(b"X\n" + bytes(3_000_000))
    with pytest.raises(LimitError, match="max_unpacked_bytes"):
        read_upload(content, "a.rds", ReadOptions(), ReadLimits(max_unpacked_bytes=2_000_000))


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (pickle.dumps(STUDY), "a Python pickle"),
        (b"%PDF-1.7", "a PDF"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"ARROW1\0\0", "a Feather file"),
        (gzip.compress(b"participant,outcome,rating"), "packed with gzip"),
        (layouts.zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "not a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(content, named):
    with pytest.raises(TableError, match=named):
        read_upload(content, "study.csv", ReadOptions(), ReadLimits())
