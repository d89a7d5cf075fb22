import io

import openpyxl
import pytest

from tests.support.browsing import addresses, browser, words
from tests.support.site import Site
from tests.support.studies import reversal_study


@pytest.fixture(scope="module")
def study():
    return reversal_study(5).query("cue == 'reversal'").groupby("participant").head(50)


def test_a_relation_runs_on_a_worker_and_joins_its_fits_results(site, study):
    ann, bob = site.user("ann"), site.user("bob")
    fit = ann.submit(ann.upload(study), shared=True)
    site.work()
    asked = {"result": "bic_difference:n-state:one-state", "covariate": "true_alpha0"}
    body = {"kind": "relation", "fit_job_id": fit.removeprefix("/jobs/"), "shared": True}
    first = ann.post("/jobs", json=body | asked).json()
    assert (first["counts"]["total"], "taken_over" in first["spec"]) == (1, False)
    ann.post("/jobs", json=body | asked | {"result": "stable_rating"})
    assert ann.post("/jobs", json=body | asked | {"covariate": "typo"}).status_code == 422
    site.work()

    kept = ann.read(f"{fit}/tables/relation_correlations_1")
    assert kept == ann.read(f"{fit}/relation", **asked)["tables"]["correlations"]
    assert kept == ann.read(f"/jobs/{first['id']}/relation")["tables"]["relation_correlations"]
    workbook = openpyxl.load_workbook(io.BytesIO(ann.get(f"{fit}/results.xlsx").content))
    assert {"relation_points", "relation_points_1"} <= set(workbook.sheetnames)
    assert bob.get(f"/jobs/{first['id']}").status_code == 404
    assert not any(name.startswith("relation") for name in bob.read(f"{fit}/tables"))


def test_the_pages_keep_a_relation_of_a_fit_or_of_a_measure(tmp_path, study):
    with Site(home=tmp_path) as site:
        ada = browser(site, "ada")
        dataset = ada.dataset(study.to_csv(index=False).encode())
        fit = ada.start(f"{dataset}/fit", model=["n-state", "one-state"], mode="quick", effort=0.01)
        site.work()
        form = f"{fit}/follow-up/relation"
        assert form in addresses(ada.see(fit), "href")
        assert "BIC difference (one-state minus n-state)" in ada.see(form)
        asked = {"result": "bic_difference", "covariate": "true_alpha0"}
        refused = ada.post(form, data=asked | {"reference": "session=day9"})
        assert refused.status_code == 422 and "day9" in words(refused.text)
        own = ada.start(form, **asked, name="<b>H1</b>")
        measured = ada.start(f"{dataset}/relation", **asked | {"result": "stable_rating"})
        site.work()
        for path in (fit, own):
            page = ada.see(path)
            assert "<b>H1</b>: BIC difference (n-state minus one-state) with" in words(page)
            assert f"/api/v1{path}/tables/relation_correlations.csv" in addresses(page, "href")
        page = ada.see(measured)
        assert "Relation of stable_rating with true_alpha0: Pearson's r" in words(page)
        (figure,) = (a for a in addresses(page, "img src") if a.startswith("/api"))
        assert b"<svg" in ada.get(figure).content
