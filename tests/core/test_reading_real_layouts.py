"""Invented values, laid out as public studies are."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from latentfit.data.errors import InputError, TableError, note_of
from latentfit.data.read_options import ReadLimits
from latentfit.inference.design_matrix import design_of
from latentfit.inference.formula import read_formula
from latentfit.reading import archive, read_trials
from latentfit.report.option_text import on_command_line
from tests.support.layouts import matio
from tests.support.studies import INPUTS

MORE = INPUTS / "more"
WIDE = {"rating": "exp_{cue}_{trial}", "outcome": "us_{cue}_{trial}"}


def refusal(action, *arguments, **options):
    with pytest.raises(InputError) as caught:
        action(*arguments, **options)
    return [note_of(problem) for problem in caught.value.problems]


def words(notes):
    return " ".join(note.worded(on_command_line) for note in notes)


def said(source, **options):
    return words(read_trials(source, **options).reading.notes)


def first_offers(notes):
    return {note.remedies[0].option: note.remedies[0].value for note in notes}


def wide_table():
    return pd.read_csv(INPUTS / "layouts" / "wide.csv", dtype=str)


@pytest.fixture
def bids(tmp_path):
    return shutil.copytree(MORE / "bids_with_sessions_table", tmp_path / "study")


def test_a_wide_tables_shocks_stay_in_their_phase():
    path = MORE / "wide_shocks_of_one_phase.csv"
    offered = first_offers(refusal(read_trials, path))
    assert "Which phase" in words(refusal(read_trials, path, wide=offered["wide"]))
    table = read_trials(path, **offered, empty_outcome="no-shock").table
    shocks = table.groupby("phase", observed=True)["outcome"].sum()
    assert shocks.to_dict() == {"Hab": 0, "Acq": 18, "Ext": 0, "Ret": 0}
    assert "fit no trials of 'Acc'" in words(
        refusal(read_trials, path, wide=offered["wide"], outcome_in="Acc")
    )


def test_the_offered_pattern_reads_trials_rather_than_their_means():
    path, ids = MORE / "trials_and_block_means.sav", {"participant": "Code"}
    offered = first_offers(refusal(read_trials, path, columns=ids))
    assert "--wide outcome=PATTERN" in words(refusal(read_trials, path, columns=ids, **offered))
    trials = read_trials(
        path, columns=ids, rating_scale=(0, 3), empty_outcome="no-shock", **offered
    )
    assert trials.table["rating"].count() == 96
    assert trials.reading.cues == ["CSplus", "CSminus"]


def test_a_fault_in_a_wide_table_is_placed_at_its_own_column():
    table = wide_table()
    table.loc[1, "exp_CSm_3"] = "5o"
    with pytest.raises(TableError, match="position 1, column 'exp_CSm_3'") as caught:
        read_trials(table, wide=WIDE)
    assert caught.value.problems[0].column == "exp_CSm_3"


def test_a_person_twice_in_a_wide_table_is_pointed_to_sessions():
    told = words(refusal(read_trials, wide_table().assign(participant="k01"), wide=WIDE))
    assert "'k01' has two rows" in told and "--column session=NAME" in told


def test_a_wide_row_without_trials_is_named():
    table = wide_table()
    table.loc[2, table.columns[0]] = "k03"
    assert "no trials of 'k03'" in said(table, wide=WIDE)


def test_people_whom_an_option_removes_are_named():
    assert "no trials of 'q1', 'q3', 'q5'" in said(MORE / "groups.csv", keep={"arm": "drug"})


def test_rows_that_are_joined_are_counted():
    screens = {"rating": [None, None, None], "outcome": [None, 1, 1]}
    trials = (pd.DataFrame(screens | {"rating": [r, None, None]}) for r in (30, 50, 70, 90))
    told = said(pd.concat(trials).assign(participant="a"), outcome_row="next")
    assert "turned 8 outcomes with 8 shocks into 4 outcomes with 4 shocks" in told


def test_rs_long_integers_and_dates():
    people = read_trials(MORE / "long_ids.rds").covariates["participant"]
    assert people.tolist() == ["5551234567", "5551234568"]
    scores = read_trials(MORE / "integer64_score.rds").covariates["score"]
    assert scores.fillna(-1).tolist() == [10, -1]
    assert read_trials(MORE / "date_sessions.rds").reading.sessions[0] == "2024-01-05"


def test_merged_labels_hold_for_each_of_their_rows():
    trials = read_trials(MORE / "merged_phases.xlsx")
    assert trials.table.groupby(["participant", "phase"]).size().tolist() == [6] * 4
    assert not trials.reading.warnings


def test_formulas_without_values_are_named():
    told = words(refusal(read_trials, MORE / "formulas_without_values.xlsx"))
    assert "'F7' have no saved values. Open the workbook" in told


def test_a_workbooks_errors_and_unused_formulas_are_told_and_a_merged_rating_counts_once(tmp_path):
    book = openpyxl.Workbook()
    rows = [["a", "a", "a"], [1, 0, 1], [40, None, "#DIV/0!"], ["=1+1", None, None]]
    for column, (name, cells) in enumerate(zip(["id", "us", "rating", "x"], rows, strict=True), 2):
        for row, cell in enumerate([name, *cells], 3):
            book.active.cell(row, column, cell)
    book.active.merge_cells("D4:D5")
    book.active.merge_cells("B4:B6")
    book.save(tmp_path / "a.xlsx")
    trials = read_trials(tmp_path / "a.xlsx")
    assert trials.table["rating"].fillna(-1).tolist() == [0.4, -1, -1]
    told = words(trials.reading.notes)
    assert "read as empty: 'D6'" in told and "'E4' have no saved values" in told


def test_columns_that_spaces_align(tmp_path):
    options = {"columns": {"rating": "pupil"}, "rating_scale": "amplitude"}
    reading = read_trials(MORE / "spaces.txt", **options).reading
    assert (reading.participants, reading.rows, reading.warnings) == (2, 24, [])
    (tmp_path / "gap.txt").write_text("id  shock  rating\n a      1      40\n a             50\n")
    assert "line 3" in words(refusal(read_trials, tmp_path / "gap.txt"))
    (tmp_path / "one.txt").write_text("id shock rating\na 1 40\na  50\n")
    assert read_trials(tmp_path / "one.txt").table["rating"].tolist() == [0.4, 0.5]


@pytest.mark.parametrize(("name", "first"), [("per_person_cell", 0.84), ("matrices", 0.59)])
def test_matlabs_cells_and_matrices(name, first):
    table = read_trials(MORE / f"{name}.mat").table
    assert table.groupby("participant").size().tolist() == [20] * 3
    assert table["rating"][1] == first


def test_a_matrix_is_turned_by_its_ids_and_never_by_a_guess(tmp_path):
    variables = scipy.io.loadmat(MORE / "matrices.mat")
    turned = {name: variables[name].T for name in ("rating", "outcome")}
    scipy.io.savemat(tmp_path / "a.mat", turned | {"subject": variables["subject"]})
    expected = read_trials(MORE / "matrices.mat").table
    pd.testing.assert_frame_equal(read_trials(tmp_path / "a.mat").table, expected)
    scipy.io.savemat(tmp_path / "a.mat", turned)
    assert "which are the people" in words(refusal(read_trials, tmp_path / "a.mat"))


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_a_matlab_table_with_strings_categories_and_dates(tmp_path, version):
    table = pd.DataFrame(
        {
            "subject": pd.array(["Jürgen", "Jürgen", "k2", "k2"], "string"),
            "cue": pd.Categorical(["CS+", "CS-"] * 2),
            "session": pd.to_datetime(["2024-01-05"] * 4),
            "outcome": [1.0, 0, 1, 0],
            "rating": [80, np.nan, 60, 10],
        }
    )
    matio.save_to_mat(str(tmp_path / "a.mat"), {"t": table}, version=version)
    trials = read_trials(tmp_path / "a.mat")
    pd.testing.assert_frame_equal(trials.table, read_trials(table).table)
    assert trials.reading.sessions == ["2024-01-05"]


def test_intensities_are_pointed_to_their_scale():
    assert "--outcome-scale" in words(refusal(read_trials, MORE / "intensities.csv"))


@pytest.mark.parametrize("named", [None, MORE / "bids_with_phenotype/phenotype/stai.tsv"])
def test_bids_gives_its_levels_and_phenotype(named):
    trials = read_trials(MORE / "bids_with_phenotype", covariates=named)
    assert trials.covariates[["group", "stai"]].to_numpy().tolist() == [["ctl", 40], ["pat", 50]]
    assert not trials.reading.warnings


def test_bids_gives_its_sessions_covariates(bids):
    drugs = read_trials(bids).covariates.set_index("session")["drug"]
    assert drugs["pre"].tolist() == ["a", "a"] and drugs["post"].tolist() == ["b", "b"]


def test_a_missing_or_empty_events_file_is_named(bids):
    events = bids / "sub-02/ses-pre/func/sub-02_ses-pre_task-fear_events.tsv"
    events.write_text(events.read_text().splitlines()[0])
    assert "no trials of 'pre, fear' for '02'" in said(bids)
    events.unlink()
    (bids / "sub-03/anat").mkdir(parents=True)
    (bids / "sub-03/anat/sub-03_T1w.nii.gz").touch()
    assert "no trials of 'pre, fear' for '02'" in said(bids)
    assert "no trials of '03'" in said(bids)


def test_limits_count_only_what_is_read(bids, monkeypatch):
    monkeypatch.setattr(archive, "_MAX_FILES", 10)
    for folder in ("derivatives", "sourcedata"):
        (bids / folder).mkdir()
    with (bids / "derivatives/sub-01_task-fear_confounds.tsv").open("wb") as sparse:
        sparse.truncate(ReadLimits().max_unpacked_bytes + 1)
    for number in range(11):
        (bids / f"sourcedata/{number}.csv").touch()
    func = bids / "sub-01/ses-pre/func"
    for name in ("bold.json", "bold.nii.gz"):
        (func / f"sub-01_ses-pre_task-fear_{name}").symlink_to("annexed")
    assert said(bids) == ""
    (func / "sub-01_ses-pre_task-other_events.tsv").symlink_to("annexed")
    assert "DataLad" in words(refusal(read_trials, bids))


def design(name, formula, reference=(), **options):
    table = read_trials(MORE / name).covariates
    return design_of(read_formula(formula), table, dict(reference), **options)


def test_a_few_small_whole_numbers_are_asked_about():
    told = words(refusal(design, "groups.csv", "site"))
    assert "--reference" in told and "--whole-numbers scores" in told
    assert design("groups.csv", "site", {"site": "1"}).terms[1:] == ("site[T.2]", "site[T.3]")
    assert design("groups.csv", "site + worry", whole_numbers="scores").terms[1] == "site"


@pytest.mark.parametrize(
    ("name", "formula", "cause"),
    [
        ("groups_empty_cell.csv", "arm * session", "nobody with arm 'drug' has session '2'"),
        ("groups.csv", "arm + C(site)", "site=1, with --reference"),
        ("groups.csv", "arm + (1|participant)", "intercept is already in the model"),
    ],
)
def test_a_formulas_fault_names_its_cause(name, formula, cause):
    assert cause in words(refusal(design, name, formula))
