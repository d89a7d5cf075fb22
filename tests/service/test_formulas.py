"""A formula is never code, by any way in."""

import pytest
from click.testing import CliRunner

import latentfit
from latentfit.jobs.export import to_csv
from latentfit_api.cli import main
from tests.support.browsing import browser
from tests.support.kinds import small_study
from tests.support.site import Site

CODE = ["open('ran', 'w')", "__import__('os')", "true_sigma.real", "{open('ran', 'w')}", "C(cue)"]


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    with Site(home=(home := tmp_path_factory.mktemp("formulas"))) as site:
        (file := home / "study.csv").write_bytes(to_csv(small_study()))
        api, pages = site.visitor(), browser(site)
        yield file, api, api.upload(small_study()), pages


@pytest.mark.parametrize("formula", CODE)
def test_code_is_refused_and_never_run(formula, ways, tmp_path, monkeypatch):
    file, api, dataset_id, pages = ways
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATENTFIT_HOME", str(tmp_path / "home"))
    for kind, settings in (
        ("population", {"formula": formula}),
        ("population", {"formulas": {"sigma": formula}}),
        ("membership", {"formula": formula}),
    ):
        with pytest.raises(latentfit.InputError, match="formula"):
            latentfit.run(kind, file, **settings)
        for route in ("/jobs", "/jobs/dry-run"):
            answer = api.post(route, json={"dataset_id": dataset_id, "kind": kind, **settings})
            assert (answer.status_code, answer.json()["detail"][:7]) == (422, "formula")

    for command, flag in (
        ("population", f"--formula={formula}"),
        ("population", f"--formula-for=sigma={formula}"),
        ("sample", f"--membership={formula}"),
    ):
        done = CliRunner().invoke(main, [command, str(file), flag, "--out=out"])
        assert done.exit_code != 0 and "formula" in done.output

    form = {"start": "yes", "model": "constant", "formula": formula}
    assert pages.post(f"/datasets/{dataset_id}/new/population", data=form).status_code == 422
    assert api.read("/jobs") == [] and not (tmp_path / "ran").exists()
