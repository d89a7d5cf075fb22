"""A new layout is one file. This one is the layout and its test."""

import json
from dataclasses import replace

import numpy as np
import pytest

from latentfit.data.errors import TableError
from latentfit.reading import read_trials
from latentfit.reading.cells import TextColumn
from latentfit.reading.findings import refusal
from latentfit.reading.grid import Table
from latentfit.reading.layouts import all_layouts
from latentfit.reading.layouts.base import FileLayout
from tests.support.plugins import declare

LISTS = {"ratings_list": "rating", "shocks_list": "outcome"}


class Lists(FileLayout):
    """A row for each person, whose trials stand as lists in two cells. Backups are no data."""

    name = "lists"

    def sort(self, folder):
        return replace(folder, trials=[path for path in folder.trials if "backup" not in path])

    def reshape(self, file):
        if not LISTS.keys() <= set(file.grid.header):
            return file
        table = file.grid.table()
        lists = {
            LISTS[column.name]: [json.loads(column.text(row)) for row in range(len(table))]
            for column in table.columns
            if column.name in LISTS
        }
        sizes = list(map(len, lists["rating"]))
        if sizes != list(map(len, lists["outcome"])):
            raise refusal("the two lists differ in length.", place=file.grid.place)
        rest = replace(table, columns=[c for c in table.columns if c.name not in LISTS])
        rest = rest.take(np.repeat(np.arange(len(table)), sizes))
        trials = [
            TextColumn.of_texts(role, (str(value) for own in people for value in own))
            for role, people in lists.items()
        ]
        return replace(file, grid=file.grid.with_table(Table(rest.columns + trials, rest.lines)))


@pytest.fixture
def study(tmp_path, monkeypatch):
    package = declare(tmp_path / "package", {}, layouts={"lists": f"{__name__}:Lists"})
    monkeypatch.syspath_prepend(package)
    all_layouts.cache_clear()
    (folder := tmp_path / "study").mkdir()
    yield folder
    all_layouts.cache_clear()


def write(path, *rows):
    path.write_text("\n".join(["id;age;ratings_list;shocks_list", *rows]))


def test_an_installed_layout_reads_its_files(study):
    write(study / "wave_1.csv", "a;30;[50, 70, 40];[1, 0, 1]")
    write(study / "wave_2.csv", "b;25;[60, 30];[0, 0]")
    write(study / "backup.csv", "c;40;[60, 30];[0, 0]")
    trials = read_trials(study)
    assert trials.table["rating"].tolist() == [0.5, 0.7, 0.4, 0.6, 0.3]
    assert trials.table["outcome"].tolist() == [1, 0, 1, 0, 0]
    assert trials.covariates["age"].tolist() == [30, 25]


def test_it_gets_the_checks_of_every_layout(study):
    write(study / "all.csv", "a;30;[50, 70, 40];[1, 0, 1]", "b;25;[];[]")
    assert "no trials of 'b'" in read_trials(study).reading.warnings[0]
    write(study / "all.csv", "a;30;[50, 70];[1, 0]", "b;25;[50, 170];[1, 0]")
    with pytest.raises(TableError, match=r"line 3.*'170' is outside"):
        read_trials(study)
