import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.data.errors import InputError, LimitError, TableError
from latentfit.data.read_options import ReadLimits, ReadOptions
from latentfit.data.trials import Trials
from latentfit.reading import header_of, pack_folder, read_trials, read_upload
from tests.support.layouts import zipped

INPUTS = Path(__file__).parent.parent / "inputs"
CLEAN = (INPUTS / "clean.csv").read_text()
HEADER, *LINES = CLEAN.splitlines()
CELLS = [line.split(",") for line in LINES]


def read(content, name="study.csv", limits=None, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_upload(content, name, ReadOptions(**options), limits or ReadLimits())


def assert_clean(trials):
    assert trials.table["participant"].tolist() == ["007"] * 12 + ["7"] * 12
    assert trials.table["outcome"].tolist() == [int(cells[3]) for cells in CELLS]
    assert trials.table["rating"].tolist() == [int(cells[4]) / 100 for cells in CELLS]


def warned(trials):
    return "\n".join(trials.reading.warnings)


def workbook(sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


SHEET = [HEADER.split(","), *([who, cue, *map(int, rest)] for who, cue, *rest in CELLS)]
RECORDS = [dict(zip(SHEET[0], row, strict=True)) for row in SHEET[1:]]


@pytest.mark.parametrize(
    "name",
    ["clean.csv", "german_excel.csv", "r_export.csv", "sorted_as_text.csv", "percent_signs.tsv"],
)
def test_the_sample_files_give_one_table(name):
    assert_clean(read_trials(INPUTS / name))


@given(
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    above=st.sampled_from(["", "Studie März, Teil 1; rating", "participant", "sep=,", "date,2026"]),
    empty=st.sampled_from([[], [""], [",,,,"]]),
    quote=st.sampled_from(["", '"']),
)
def test_dialects_give_one_table(separator, encoding, ending, case, above, empty, quote):
    rows = [",".join(quote + cell + quote for cell in cells) for cells in CELLS]
    lines = [above, *empty, case(HEADER), *rows[:5], *empty, *rows[5:], *empty]
    assert_clean(read(ending.join(lines).replace(",", separator).encode(encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["Müller", "Ä", "Ö1", "é", "€", "CS±", "Größe"])
@pytest.mark.parametrize("rows", [1, 500])
def test_accents_survive(name, encoding, rows):
    trials = read(("participant,outcome,rating\n" + f"{name},1,50\n" * rows).encode(encoding))
    assert set(trials.table["participant"]) == {name}


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_r_write_table_has_no_header_cell_for_row_names(separator):
    rows = [f'"{number}",{line}' for number, line in enumerate(LINES, start=1)]
    assert_clean(read("\n".join([HEADER, *rows]).replace(",", separator)))


def test_a_header_repeated_by_joining_files_is_left_out():
    trials = read("\n".join([HEADER, *LINES[:12], HEADER, *LINES[12:]]))
    assert_clean(trials)
    assert "line 14: left out 1 repeat" in warned(trials)


def test_lines_are_counted_as_an_editor_does():
    with pytest.raises(TableError) as caught:
        read('sep=,\nTitle\n\nid,us,rating,note\na,1,50,"two\nlines"\n\na,1,x,\n')
    assert [(p.line, p.column) for p in caught.value.problems] == [(8, "rating")]


def test_a_row_cut_short_is_named():
    assert "line 26: 1 row with fewer cells" in warned(read(CLEAN + "7,A,13,1"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("participant,outcome,rating\n1,1,0,5\n2,0,0,7\n", "line 2: 4 cells"),
        ('participant,outcome,rating\n"a,1,50\nb,1,50\n', "line 2: a cell opens with"),
        ("participant,outcome,rating\na\0,1,50\n", "line 2: a NUL"),
        ("", "is empty"),
        (HEADER, "no rows"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "workbook.*locked by a password"),
        (b"PK\x03\x04 cut off", "damaged"),
        ('[{"id": "a", "us": 1, "rating": 50},\n{"id"', "line 2: not valid JSON"),
        ('[{"id": "a", "us": 1, "rating": 50, "rating": 60}]', "'rating' is given twice"),
        ('[{"id": "\\ud800", "us": 1, "rating": 50}]', "record 1, column 'id'"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_unreadable_files_name_the_cause(content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_psychopy_rows_outside_the_loop_are_left_out():
    trials = read(
        "\ufeffstimulus,shock,trials.thisN,key.keys,slider.response,participant,session,\n"
        ",,,space,,007,001,\n"
        "a.png,1,0,,62.5,007,001,\n"
        "b.png,0,1,,None,007,001,\n"
        "a.png,0,2,,40,007,001,\n"
        ",None,,space,,007,001,\n"
    )
    np.testing.assert_array_equal(trials.table["rating"], [0.625, np.nan, 0.4])
    assert trials.table["row"].tolist() == [1, 2, 3]
    assert trials.reading.sessions == ["001"]
    assert "lines 2, 6: left out 2 rows" in warned(trials)


def jspsych(screens):
    keys = ["trial_type", "stimulus", "response", "cue", "shock"]
    stamped = [
        dict(zip(keys, screen, strict=False), trial_index=index, time_elapsed=index, subject="s1")
        for index, screen in enumerate(screens)
    ]
    return pd.DataFrame(stamped, dtype=object)


@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, lambda f: f.to_json(orient="records")])
def test_jspsych_screens_that_are_not_trials_are_left_out(save):
    screens = [
        ("html-button-response", "<p>Welcome,\n" + "x" * 200_000, 0),
        ("html-slider-response", "Practice", 90),
        ("html-keyboard-response", "+", None),
        ("html-slider-response", "How likely?", 70, "A", True),
        ("html-keyboard-response", "+", None),
        ("html-slider-response", "How likely?", 30, "B", False),
        ("survey-text", None, {"age": "30"}),
    ]
    trials = read(save(jspsych(screens)))
    assert trials.table[["cue", "outcome", "rating"]].to_numpy().tolist() == [
        ["A", 1, 0.7],
        ["B", 0, 0.3],
    ]
    assert "3 responses not taken as ratings" in warned(trials)


def test_jspsych_outcomes_copied_to_every_screen_are_refused():
    trial = [
        ("html-slider-response", "?", 70, "A", 1),
        ("html-keyboard-response", "!", None, "A", 1),
    ]
    with pytest.raises(TableError, match="outcome on several screens"):
        read(jspsych(trial * 3).to_csv())


@pytest.mark.parametrize(
    "text",
    [json.dumps(RECORDS), json.dumps({"trials": RECORDS}), "\n".join(map(json.dumps, RECORDS))],
)
def test_json_records(text):
    assert_clean(read(text, "study.json"))


def test_json_fields_beside_the_records_hold_for_each():
    trials = read('{"subject": "007", "age": 30, "data": [{"us": true, "rating": 0.25}]}')
    assert trials.covariates.to_numpy().tolist() == [["007", "", 30]]


def test_a_workbooks_sheet_of_trials_is_found():
    content = workbook({"Notes": [["See next"]], "Empty": [], "Data": [["Title"], [], *SHEET]})
    trials = read(content, "study.xlsx")
    assert_clean(trials)
    assert "left out 'Notes'" in warned(trials)
    assert header_of(content, "study.xlsx", ReadLimits()) == SHEET[0]


def test_two_sheets_of_trials_need_a_choice():
    content = workbook({"Pilot": SHEET[:3], "Main": SHEET})
    with pytest.raises(TableError, match=r"'Pilot', 'Main'.*option sheet"):
        read(content)
    with pytest.raises(TableError, match="no sheet 'main '"):
        read(content, sheet="main ")
    assert_clean(read(content, sheet="Main"))


def test_a_workbooks_rows_are_numbered_as_excel_does():
    rows = [[], [], [None, "id", "us", "rating"], [None, 7, True, 50], [None, 7, False, "x"]]
    with pytest.raises(TableError, match="row 5, column 'rating'"):
        read(workbook({"Data": rows}))
    rows[-1][-1] = "#DIV/0!"
    trials = read(workbook({"Data": rows}))
    assert trials.table["participant"].tolist() == ["7", "7"]
    assert "read as empty: 'D5'" in warned(trials)


def test_a_stray_cell_far_out_in_a_sheet_is_refused():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "participant", "oops"
    book.save(buffer)
    with pytest.raises(LimitError, match="stray cells"):
        read(buffer.getvalue())


def test_an_archives_files_may_differ_in_format_and_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "../p10.xlsx": workbook(
            {"Data": [["Subject", "CS", "Trial", "US", "Rating"], *SHEET[13:]]}
        ),
        "../p2.csv": "\n".join([HEADER, *LINES[:12]]).replace(",", ";"),
        "__MACOSX/._p2.csv": b"\0\5",
        "README.txt": "Collected in spring.",
        "p2.psydat": b"\0",
    }
    trials = read(zipped(files), "study.zip")
    assert_clean(trials)
    assert "README.txt" in warned(trials) and "p2.psydat" in warned(trials)
    assert "MACOSX" not in warned(trials)
    assert not list(tmp_path.iterdir())


def test_a_folders_files_name_their_participants(tmp_path):
    for name, rows in (("007", CELLS[:12]), ("7", CELLS[12:])):
        lines = ["outcome,rating", *(",".join(cells[3:]) for cells in rows)]
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
    assert_clean(read_trials(tmp_path))
    assert_clean(read(pack_folder(tmp_path), "upload.zip"))


def test_a_problem_in_an_archive_names_its_file():
    files = {"a.csv": "us,rating\n1,50\n", "b.csv": "us,rating\n1,50\n0,-9\n"}
    with pytest.raises(TableError, match=r"b\.csv, line 3"):
        read(zipped(files))
    with pytest.raises(TableError, match=r"c\.csv, line 1: there is no rating column"):
        read(zipped(files | {"c.csv": "us,answer\n1,50\n"}))


def test_many_files_give_few_warnings():
    trials = read(zipped({f"{n}.csv": f"Title\nid,us,rating\n{n},1,50\n" for n in range(40)}))
    assert len(trials.reading.warnings) == 1
    assert "39 more places" in warned(trials)


@pytest.mark.parametrize(
    "content",
    [CLEAN, zipped({"a.csv": CLEAN}), workbook({"Data": SHEET}), json.dumps(RECORDS)],
    ids=["csv", "zip", "xlsx", "json"],
)
def test_limits_are_named(content):
    assert_clean(read(content, limits=ReadLimits(max_rows=24)))
    for limit in ({"max_rows": 23}, {"max_unpacked_bytes": 300}, {"max_cells": 119}):
        with pytest.raises(LimitError, match=next(iter(limit))):
            read(content, limits=ReadLimits(**limit))


def test_too_many_cells_are_refused_before_the_rows_are_parsed():
    broken_at_the_end = "participant,outcome,rating\n" + "p,1,50\n" * 5000 + '"p"x,1,50\n'
    with pytest.raises(LimitError, match="max_cells"):
        read(broken_at_the_end, limits=ReadLimits(max_cells=15_000))


def test_one_row_too_many_is_refused_before_the_rows_are_parsed():
    rows = '"p",1,50\n' * 5000
    with pytest.raises(LimitError, match="max_rows"):
        read(f'id,us,rating\n{rows}"p"x,1,50\n', limits=ReadLimits(max_rows=5000))


@pytest.mark.parametrize("no_row", ["", ",,,", "id,us,rating,day1", '"p",1,50,"1\n2"'])
def test_only_rows_count_towards_the_limit(no_row):
    text = "Study 1\nid,us,rating,day1\n" + f"p,1,50,\n{no_row}\n" * 10
    rows = 20 if "50" in no_row else 10
    assert len(read(text, limits=ReadLimits(max_rows=rows)).table) == rows


def test_psychopys_undoubled_quotes():
    trials = read('id,us,text,rating\np,1,"plain",40\np,0,"say "yes", or "no" now",50\n')
    assert trials.table["rating"].tolist() == [0.4, 0.5]


@pytest.mark.parametrize("note", ["a,b,c,d,e,f", "a\nb\nc"])
def test_what_quoted_cells_hold_does_not_count_as_cells(note):
    text = "A title\nparticipant,outcome,rating,note\n" + f'p,1,50,"{note}"\n' * 10
    assert len(read(text, limits=ReadLimits(max_cells=40)).table) == 10


def test_workbooks_in_an_archive_count_towards_its_limit():
    book = workbook({"Data": SHEET})
    with pytest.raises(LimitError, match="max_unpacked_bytes"):
        read(zipped({"a.xlsx": book}), limits=ReadLimits(max_unpacked_bytes=len(book) + 1))


def test_compression_that_cannot_be_bounded_is_refused():
    with pytest.raises(TableError, match="Deflate"):
        read(zipped({"a.csv": CLEAN}, zipfile.ZIP_BZIP2))


def test_header_of_needs_no_recognised_name():
    content = b"Studie 1;;\nwer;reiz;antwort\n1;CS;5\n2;CS;7\n"
    assert header_of(content, "a.csv", ReadLimits()) == ["wer", "reiz", "antwort"]


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(TableError, match="Cannot read"):
        read_trials(tmp_path / "absent.csv")


def assert_trials_or_input_error(content, name, **options):
    try:
        header_of(content, name, ReadLimits())
        trials = read(content, name, **options)
    except InputError as error:
        str(error).encode()
    else:
        assert trials.table["rating"].dropna().between(0, 1).all()
        assert trials.table["outcome"].dropna().isin([0, 1]).all()
        assert Trials.from_bytes(trials.to_bytes()).table.equals(trials.table)


@settings(max_examples=80)
@given(
    sound=st.sampled_from(
        [
            CLEAN.encode(),
            CLEAN.encode("utf-16"),
            json.dumps(RECORDS[:3]).encode(),
            zipped({"a.csv": CLEAN}),
            workbook({"Data": SHEET}),
        ]
    ),
    damage=st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=4)), max_size=4),
    name=st.sampled_from(["a.csv", "a.json", "", "\0"]),
)
def test_damaged_files_give_trials_or_an_input_error(sound, damage, name):
    content = bytearray(sound)
    for where, patch in damage:
        start = int(where * len(content))
        content[start : start + len(patch)] = patch
    assert_trials_or_input_error(bytes(content), name)


@settings(max_examples=80)
@given(st.data())
def test_odd_cells_give_trials_or_an_input_error(data):
    optional = ["cue", "trial", "phase", "session", "state", "age", "", "age"]
    header = ["participant", "outcome", "rating", *data.draw(st.permutations(optional))[:4]]
    odd = ["", "NA", "break", "high", "none", "50%", "-99", "1e308", "-1e308", "1.000", '"', "2"]
    cell = st.sampled_from(["0", "1"] * 12 + odd)
    rows = data.draw(st.lists(st.lists(cell, min_size=7, max_size=7), max_size=4))
    options = data.draw(
        st.sampled_from(
            [
                {},
                {"file_order": True},
                {"rating_scale": (0, 1e-300)},
                {"shock": "2", "missing": [0]},
            ]
        )
    )
    text = "\n".join(map(",".join, [header, *rows]))
    assert_trials_or_input_error(text.encode(), "a.csv", **options)
