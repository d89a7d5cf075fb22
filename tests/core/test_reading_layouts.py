"""One study in many layouts. `reference.csv` is its plain table."""

import pandas as pd
import pytest

import latentfit
from latentfit.data.errors import TableError, note_of
from latentfit.jobs.export import to_csv
from latentfit.reading import read_trials
from latentfit.reading.preview import plain_table
from latentfit.report.option_text import on_command_line
from tests.support.studies import INPUTS

LAYOUTS = INPUTS / "layouts"
PHASES = ["habituation", "acquisition", "extinction"]
WIDE = {"rating": "exp_{cue}_{trial}", "outcome": "us_{cue}_{trial}"}
OTHER_NAMES = {
    "900001": "k01", "900002": "k02",
    "CSp": "CS+", "CSm": "CS-", "img/square.png": "CS+", "img/circle.png": "CS-",
}  # fmt: skip
SAME_WITH = [
    ("psychopy_inner_loop.csv", {}),
    ("gorilla_rows_per_screen.csv", {}),
    ("gorilla_rows_per_screen.csv", {"keep": {"Zone Type": ["response_slider_endValue"]}}),
    ("jspsych_outcome_on_next_screen.csv", {"outcome_row": "next"}),
    ("blank_outcome_in_extinction.csv", {"empty_outcome": "no-shock"}),
    ("unique_pictures.csv", {"columns": {"cue": "trial_type"}}),
    ("cue_typo.csv", {"recode": {"cue": {"CS+.": "CS+"}}}),
    ("file_per_phase", {"file_name": "{participant}_{phase}", "phase_order": PHASES}),
    ("file_per_phase_no_id", {"phase_order": PHASES}),
    ("blocks_sorted_as_text.csv", {"columns": {"phase": "block"}}),
    ("pasted_columns_swapped.csv", {}),
    ("blank_means_no_shock.csv", {"empty_outcome": "no-shock"}),
    ("wide.csv", {"wide": WIDE}),
    ("long.sav", {}),
    ("long.rds", {}),
    ("jspsych_outcome_around_rating.json", {}),
    ("psychopy_aborted_last_row.csv", {}),
]  # fmt: skip


def series(trials):
    table = trials.table.astype({"participant": str, "cue": str}).replace(OTHER_NAMES).fillna(-1)
    groups = table.groupby(["participant", "cue"])
    return {key: rows[["outcome", "rating"]].to_numpy().tolist() for key, rows in groups}


REFERENCE = series(read_trials(LAYOUTS / "reference.csv"))


def notes(name, **options):
    """What is wrong, or else what is doubtful."""
    try:
        return read_trials(LAYOUTS / name, **options).reading.notes
    except TableError as error:
        return list(map(note_of, error.problems))


def test_the_reference_gives_its_known_fit():
    trials = read_trials(LAYOUTS / "reference.csv")
    assert (trials.table["rating"].count(), trials.table["outcome"].sum()) == (32, 6)
    assert trials.reading.warnings == []
    asked = {"participants": ["k01"], "cues": ["CS+"], "restarts": 0, "workers": 1}
    (fit,) = latentfit.fit(trials, "rescorla-wagner", **asked).fits.itertuples()
    assert (fit.n_ratings, fit.nll, fit.rate_shock) == pytest.approx((9, 25.996, 0.519), abs=1e-3)


@pytest.mark.parametrize(("name", "options"), SAME_WITH)
def test_each_layout_gives_the_reference(name, options):
    assert series(read_trials(LAYOUTS / name, **options)) == REFERENCE


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("jspsych_outcome_on_next_screen.csv", ["on different rows", "--outcome-row next"]),
        ("blank_outcome_in_extinction.csv", ["'habituation', 'extinction' has an outcome"]),
        ("unique_pictures.csv", ["Which column is the cue?", "--column cue=trial_type"]),
        ("cue_typo.csv", ["line 8", "--recode cue:CS+.=CS+"]),
        ("cue_column_empty.csv", ["cue column 'cue' is empty"]),
        ("yes_is_1_no_is_2.csv", ["scale is unclear", "--rating-scale"]),
        ("file_per_phase", ["order is a guess", "--file-name"]),
        ("file_per_phase_no_id", ["order is a guess", "--phase-order"]),
        ("blank_means_no_shock.csv", ["--empty-outcome no-shock"]),
        ("wide.csv", ["--wide 'rating=exp_{cue}_{trial}' --wide 'outcome=us_{cue}_{trial}'"]),
        ("psychopy_aborted_last_row.csv", ["line 34"]),
        ("pasted_columns_swapped.csv", ["line 18"]),
    ],
)  # fmt: skip
def test_with_no_option_the_doubt_is_named_once(name, said):
    worded = [note.worded(on_command_line) for note in notes(name)]
    assert [all(part in text for part in said) for text in worded].count(True) == 1, worded


@pytest.mark.parametrize("name", ["cue_typo.csv", "cue_column_empty.csv"])
def test_one_slip_gives_one_warning(name):
    assert len(notes(name)) == 1


@pytest.mark.parametrize("name", sorted(path.name for path in LAYOUTS.iterdir()))
def test_no_proposed_option_leads_to_a_misread(name):
    for remedy in (remedy for note in notes(name) for remedy in note.remedies if remedy.exact):
        assert series(read_trials(LAYOUTS / name, **{remedy.option: remedy.value})) == REFERENCE


def test_bids_names_give_the_roles():
    reading = read_trials(LAYOUTS / "file_per_phase_no_id", phase_order=PHASES).reading
    assert {count.participant for count in reading.counts} == {"k01", "k02"}
    assert (reading.phases, reading.warnings) == (PHASES, [])


def test_a_reversed_scale():
    trials = read_trials(LAYOUTS / "yes_is_1_no_is_2.csv", rating_scale=(2, 1))
    assert trials.table["rating"].tolist()[:16] == [0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 0]
    assert (trials.levels, trials.reading.warnings) == (2, [])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("yes_is_1_no_is_2.csv", {"rating_scale": (1, 2)}),
        ("reference.csv", {"rating_scale": (100, 0)}),
        ("reference.csv", {"shock": 0}),
    ],
)
def test_ratings_that_move_against_the_outcomes_are_doubted(name, options):
    (note,) = notes(name, **options)
    assert "Ratings fall after shocks" in note.fault


def test_a_jspsych_survey_gives_its_answers():
    trials = read_trials(LAYOUTS / "jspsych_likert.csv", rating_scale=(0, 4))
    assert (trials.table["rating"].count(), trials.levels) == (32, 5)
    assert (4 * trials.table["rating"]).tolist()[:4] == [2, 2, 1, 1]


def test_one_jspsych_plugin_may_serve_every_screen():
    stated = {"columns": {"rating": "key_press"}, "rating_scale": (48, 49)}
    table = read_trials(LAYOUTS / "jspsych_key_press.csv", **stated).table
    assert (len(table), table["outcome"].sum(), table["rating"][:16].sum()) == (32, 6, 5)


def test_any_value_may_mean_a_shock():
    stated = {"columns": {"rating": "scr", "outcome": "us_scr"}, "rating_scale": (0, 10)}
    path = LAYOUTS / "scr_outcome_implied.csv"
    table = read_trials(path, **stated, shock="filled", empty_outcome="no-shock").table
    assert table["outcome"].tolist() == pd.read_csv(LAYOUTS / "reference.csv")["outcome"].tolist()


def test_phases_by_trial_number():
    spans = dict(zip(PHASES, [(1, 4), (5, 12), (13, 16)], strict=True))
    trials = read_trials(LAYOUTS / "reference.csv", phases=spans)
    assert trials.table["phase"].tolist() == pd.Series(PHASES).repeat([4, 8, 4]).tolist() * 2
    assert series(trials) == REFERENCE


@pytest.mark.parametrize(
    ("name", "options"),
    [*SAME_WITH, ("jspsych_likert.csv", {"rating_scale": (0, 4)}), ("../formula_ids.csv", {})],
)
def test_the_plain_table_needs_no_option(name, options, tmp_path):
    trials = read_trials(LAYOUTS / name, **options)
    (tmp_path / "plain.csv").write_bytes(to_csv(plain_table(trials)))
    again = read_trials(tmp_path / "plain.csv")
    compared = ["session", "phase", "cue", "outcome", "rating"]
    assert again.table[compared].equals(trials.table[compared])
    assert (again.levels, again.cue_order_known) == (trials.levels, trials.cue_order_known)
    assert again.reading.covariates == trials.reading.covariates


def test_a_wide_table_of_unknown_names_gets_its_patterns_and_its_columns_listed_once():
    trials = {f"{stem}_{n}": [n % 2, 1] for n in range(1, 13) for stem in ("Erw", "Reiz")}
    with pytest.raises(latentfit.InputError) as refused:
        latentfit.read_trials(pd.DataFrame({"Code": ["a", "b"], **trials}))
    assert "'Erw_{trial}'" in str(refused.value) and "'Reiz_{trial}'" in str(refused.value)
    assert str(refused.value).count("The columns are") == 1
