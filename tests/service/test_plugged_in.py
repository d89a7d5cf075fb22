"""A job kind and a response from outside the packages, by every way in."""

import numpy as np
import pandas as pd
import pytest

import latentfit
from tests.support.browsing import browser, words
from tests.support.site import Site
from tests.support.studies import INPUTS, QUICK, assert_same

SETTINGS = {"models": ["rescorla-wagner"], "response": "laplace", "stretch": 2, **QUICK}


@pytest.fixture(scope="module")
def expected(plugins):
    return latentfit.run("split-half", INPUTS / "clean.csv", **SETTINGS)


@pytest.fixture
def site(plugins, tmp_path):
    with Site(home=tmp_path) as made:
        yield made


def test_the_library_runs_three_rounds_and_reports_them(expected):
    assert [len(records) for records in expected.load_rounds()] == [2, 4, 2]
    assert expected.fits["spread"].between(0.01, 0.5).all()
    report = expected.report()
    for text in ("halves differ by", "Halves are short", "Odd and even", "Laplace noise", "Gaps"):
        assert text in report


def test_the_routes_serve_it(site, expected):
    me = site.visitor()
    job = me.submit(me.upload(), kind="split-half", **SETTINGS)
    site.work()
    answer = me.read(f"{job}/split-half")
    assert_same(pd.DataFrame(answer["tables"]["half_gaps"]), expected.table("half_gaps"))
    assert "Halves are short." in answer["notes"]
    gaps = np.frombuffer(me.get(f"{job}/files/gaps.bin").content)
    assert gaps.tolist() == expected.table("half_gaps")["gap"].tolist()
    assert me.get(f"{job}/figures/half_gaps.svg").text.startswith("<?xml")
    assert "stretch" in site.app.openapi()["components"]["schemas"]["JobRequest"]["properties"]

    again = me.submit(me.upload(), kind="split-half", **SETTINGS)
    assert site.work() == 3  # Only the planning of its rounds.
    assert me.read(again)["counts"]["reused"] == 8
    assert me.read(f"{again}/split-half") == answer


def test_a_failed_step_of_the_last_round_is_all_that_a_retry_runs(site, plugins, expected):
    me = site.visitor()
    job = me.submit(me.upload(), kind="split-half", **SETTINGS)
    (plugins / "spoil").touch()
    site.work()
    (plugins / "spoil").unlink()
    assert me.read(job)["counts"]["failed"] == 2
    me.post(f"{job}/retry")
    assert site.work() == 3
    assert_same(pd.DataFrame(me.read(f"{job}/tables/half_gaps")), expected.table("half_gaps"))


def test_the_pages_offer_it_and_show_it(site, expected):
    visitor = browser(site)
    dataset = visitor.dataset()
    assert f"{dataset}/new/split-half" in visitor.see(dataset)
    form = words(visitor.see(f"{dataset}/new/split-half"))
    assert "Stretch" in form and "rare wild slips" in form
    typed = {"model": "rescorla-wagner", "response": "laplace", "stretch": "2", "effort": "0.01"}
    job = visitor.start(f"{dataset}/new/split-half", **typed)
    site.work()
    page = words(visitor.see(job))
    assert f"differ by {expected.table('half_gaps')['gap'].mean():.3f}" in page
    assert "Gaps between the halves" in page and "gaps.bin" in page
    assert "Gaps between the halves" in visitor.see(f"{job}/participant", id="7")
