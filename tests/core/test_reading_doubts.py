"""Tables that can be read, but are not a plausible experiment, whatever program wrote them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.data.errors import TableError
from latentfit.reading import read_trials
from tests.support import layouts
from tests.support.studies import INPUTS

STUDY = pd.read_csv(INPUTS / "layouts" / "reference.csv")
UNNUMBERED = STUDY.drop(columns="trial")
SHOCKS = UNNUMBERED[UNNUMBERED["outcome"] == 1]
FIVE_PEOPLE = layouts.random_study(1, people=5)
WIDE = {"rating": "exp_{cue}_{trial}", "outcome": "us_{cue}_{trial}"}


def beside(*tables):
    return pd.concat(tables).sort_index(kind="stable")


def with_cue(table, rows, cue):
    return table.assign(cue=table["cue"].mask(rows, cue))


def said(source, **options):
    try:
        return "\n".join(read_trials(source, **options).reading.warnings)
    except TableError as error:
        return str(error)


@pytest.mark.parametrize(
    ("table", "doubt"),
    [
        (beside(UNNUMBERED, SHOCKS.assign(rating=np.nan)), "repeats its cue and outcome"),
        (beside(UNNUMBERED, SHOCKS), "repeats its cue and outcome"),
        (beside(UNNUMBERED, UNNUMBERED), "several screens or rows"),
        (beside(STUDY, STUDY.assign(rating=1)), "more than one of them has a response"),
        (pd.concat([UNNUMBERED] * 2), "pasted in twice"),
        (beside(STUDY.assign(outcome=np.nan), STUDY.assign(rating=np.nan)), "on different rows"),
        (with_cue(STUDY, STUDY.index == 6, "xCS+"), '{"xCS+": "CS+"}'),
        (with_cue(STUDY, STUDY.index == 7, "CS\u2212"), "stray signs"),
        (with_cue(STUDY, STUDY.index.isin([3, 4, 6]), "CS+_"), "nearly 'CS+'"),
        (with_cue(STUDY, STUDY.index >= 16, "NA"), "'NA' was taken as the name of a cue"),
        (with_cue(FIVE_PEOPLE, FIVE_PEOPLE.index < 6, "plus"), "only 'p0' has the cue 'plus'"),
        (STUDY.assign(participant=STUDY["participant"].mask(STUDY.index == 5, "k0l")), "'k0l' has"),
        (STUDY.assign(phase=np.where(STUDY.index == 5, "oops", "main")), "the phase 'oops' has"),
        (STUDY.assign(arm=np.repeat(["control", "Control"], 16)), "are different groups"),
        (UNNUMBERED.assign(phase=np.tile(np.repeat([1, 10, 11, 2], 4), 2)), "sorted as text"),
        (
            STUDY.rename(columns={"cue": "kind"}).assign(
                stimulus=STUDY["cue"] + (STUDY["trial"] > 8).astype(str)
            ),
            'columns={"cue": "kind"}',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_implausible_table_is_doubted(table, doubt):
    assert doubt in said(table)


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), missed=st.sampled_from([0, 0.1]), numbered=st.booleans())
def test_an_ordinary_study_is_not(seed, missed, numbered):
    study = layouts.random_study(seed, people=6, trials=30, missed=missed)
    learned = study.groupby(["participant", "cue"])["outcome"].shift(fill_value=0)
    study["rating"] = study["rating"] / 2 + 50 * learned
    assert said(study if numbered else study.drop(columns="trial")) == ""


def test_sliders_are_trials_even_in_blocks_with_many_missed():
    table = pd.DataFrame({"subject": "p", "cue": np.repeat([*"ABABABAB"], 2), "shock": 0})
    table = table.assign(trial_type="html-slider-response", time_elapsed=1, response=[50, None] * 8)
    assert len(read_trials(table).table) == 16


def test_keeping_one_cue_leaves_no_gaps_but_the_real_ones():
    kept = "Keeping only some rows turned 32 outcomes with 6 shocks into 18 outcomes with 6 shocks."
    assert said(STUDY, keep={"cue": "CS+"}) == kept
    assert "skipped for 'k01'." in said(STUDY.drop(index=4), keep={"cue": "CS+"})


def test_a_wide_column_that_misses_its_pattern_is_named():
    table = pd.read_csv(INPUTS / "layouts" / "wide.csv").assign(age1=20)
    assert said(table, wide=WIDE) == ""
    assert "goes with 'exp_CSp_9'" in said(table.drop(columns="us_CSp_9"), wide=WIDE)
    misnamed = table.rename(columns={"us_CSp_3": "us_CSp3"})
    assert "no pattern fits 'us_CSp3'" in said(misnamed, wide=WIDE, empty_outcome="no-shock")


def test_a_missing_code_inside_the_scale_is_counted():
    table = STUDY.assign(rating=STUDY["rating"].mask(STUDY.index < 3, 0))
    assert "code 0 lies inside the scale 0..100, and blanked 3" in said(table, missing=[-99, 0])


def test_a_code_with_a_decimal_comma_is_proposed_without_it():
    assert 'missing=["-99"]' in said(STUDY.assign(rating=["-99,0", *STUDY["rating"][1:]]))


def test_a_repeated_fault_is_told_once_with_its_count_and_first_lines():
    text = said(STUDY.assign(rating=STUDY["rating"].mask(STUDY.index % 2 == 0, -99)))
    assert "\n" not in text and "16 rows" in text and "positions 0, 2, 4" in text


def test_a_whole_bids_folder(tmp_path):
    tables, _ = layouts.bids(FIVE_PEOPLE)
    backwards = {name: table[::-1] for name, table in tables.items()}
    layouts.write(backwards, tmp_path, "tsv")
    layouts.write(tables, tmp_path / "derivatives", "tsv")
    people = "".join(
        f"sub-p{number}\t{age}\n" for number, age in enumerate([20, "n/a", 22, 23, 24])
    )
    (tmp_path / "participants.tsv").write_text(f"participant_id\tage\n{people}")
    for name in ("README", "dataset_description.json", "sub-p0/sub-p0_task-fear_bold.nii.gz"):
        (tmp_path / name).write_text("{}")
    trials = read_trials(tmp_path)
    assert (100 * trials.table["rating"]).round().tolist() == FIVE_PEOPLE["rating"].tolist()
    np.testing.assert_array_equal(trials.covariates["age"], [20, np.nan, 22, 23, 24])
    assert (trials.reading.sessions, trials.reading.cues) == (["1"], [*FIVE_PEOPLE["cue"].unique()])
    assert "order of their onsets" in trials.reading.warnings[0]
    assert "README" not in "".join(trials.reading.warnings)
    chosen = read_trials(tmp_path, files=["sub-p1/*run-9*"])
    assert (chosen.reading.participants, chosen.reading.phases) == (1, ["fear_run-9"])
