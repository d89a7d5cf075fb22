import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentfit.data.errors import LimitError
from latentfit.jobs.export import to_csv, to_xlsx

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1"]
HARMLESS = ["007", "CS+", "CS-", "-", "-5", "<b>x</b>", "a,b", 'a"b', "a\rb", "a\nb", "Jörg", "NA"]


def rows_of(content):
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


def test_csv_is_tidy():
    table = pd.DataFrame({"id": ["007", None], "bic": [-1.5, np.nan], "n": [1, 2]}, index=[5, 5])
    assert to_csv(table) == b"id,bic,n\n007,-1.5,1\n,,2\n"


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_csv_keeps_every_bit_of_a_float(values):
    content = to_csv(pd.DataFrame({"x": values}))
    assert [float(cell) for (cell,) in rows_of(content)[1:]] == values


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_csv_neutralises_formulas_and_nothing_else(dtype):
    table = pd.DataFrame({"=name": pd.Series(FORMULAS + HARMLESS, dtype=dtype)})
    before = table.copy()
    cells = [cell for (cell,) in rows_of(to_csv(table))]
    assert cells == ["'=name", *(f"'{formula}" for formula in FORMULAS), *HARMLESS]
    assert table.equals(before)


def test_xlsx_keeps_text_as_text():
    texts = ["=1+1", "{=A1}", "007", "https://example.org", "<r>&</r>", "TRUE"]
    sheet = openpyxl.load_workbook(io.BytesIO(to_xlsx({"fits": pd.DataFrame({"=x": texts})})))[
        "fits"
    ]
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (t, "s") for t in ["=x", *texts]
    ]


def test_xlsx_keeps_numbers_and_gaps():
    table = pd.DataFrame(
        {"x": [0.25, np.nan, np.inf], "n": pd.array([1, None, 3]), "ok": [True, False, True]}
    )
    sheet = openpyxl.load_workbook(io.BytesIO(to_xlsx({"fits": table}))).active
    assert list(sheet.values)[1:] == [(0.25, 1, True), (None, None, False), ("inf", 3, True)]


def test_xlsx_makes_any_name_a_sheets():
    tables = dict.fromkeys(["a/b", "A:B", "x" * 40, ""], pd.DataFrame())
    names = openpyxl.load_workbook(io.BytesIO(to_xlsx(tables))).sheetnames
    assert names == ["a_b", "A_B 2", "x" * 31, "table"]


@pytest.mark.parametrize("column", [np.zeros(2**20), ["x" * 40_000]], ids=["rows", "text"])
def test_xlsx_refuses_what_a_sheet_would_cut_off(column):
    with pytest.raises(LimitError, match="CSV"):
        to_xlsx({"big": pd.DataFrame({"x": column})})
