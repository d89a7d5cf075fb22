"""What differs on Windows and can be shown anywhere. scripts/compare-windows tries the rest."""

import mimetypes
import os
import sys
from types import SimpleNamespace

import click
import pytest

from latentfit_api.cli import main
from tests.support.site import Site
from tests.support.studies import INPUTS


def test_piped_output_is_utf_8_under_a_code_page(fresh_lab):
    done = fresh_lab.run(
        "check",
        INPUTS / "clean.csv",
        "--column",
        "rating=被",
        check=False,
        PYTHONIOENCODING="cp1252",
    )
    assert "被" in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_click_leaves_patterns_alone_but_the_home_folder_is_found(tmp_path, monkeypatch):
    (tmp_path / "a.csv").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["latentfit", "check", "~/a.csv", "--files", "*.csv"])
    given = {}
    monkeypatch.setattr(main, "callback", None)
    monkeypatch.setattr(main.commands["check"], "callback", lambda **options: given.update(options))
    main.main(standalone_mode=False)
    assert (given["files"], str(given["file"])) == (("*.csv",), str(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("name", "media_type"),
    [("live.js", "text/javascript"), ("style.css", "text/css"), ("icon.svg", "image/svg+xml")],
)
def test_static_files_have_their_type_whatever_the_registry_says(tmp_path, name, media_type):
    mimetypes.add_type("text/plain", name[name.index(".") :])
    with Site(home=tmp_path) as site:
        answer = site.visitor().get(f"http://127.0.0.1/static/{name}")
    assert answer.headers["content-type"].startswith(media_type)
