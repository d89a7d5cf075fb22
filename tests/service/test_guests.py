"""A shared job on a private dataset: marker words, planted in all that is private, stay there."""

import io
import zipfile

import pytest

from latentfit.data.export import to_csv
from latentfit.kinds.cross_validation.kind import CrossValidation
from tests.support.browsing import addresses, browser
from tests.support.site import Site
from tests.support.studies import reversal_study

SCORES = "participant,SECRET_stai\np001,41\np002,SECRET_cell\nSECRET_stranger,3\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    study = reversal_study(3).replace({"p003": "SECRET_outsider"}).assign(SECRET_arm="SECRET_drug")
    with Site(home=tmp_path_factory.mktemp("guests")) as site:
        ann, bob = site.user("ann"), site.user("bob")
        upload = {"file": ("SECRET_study.csv", to_csv(study))}
        dataset_id = ann.post("/datasets", files=upload).json()["id"]
        dataset = f"/datasets/{dataset_id}"
        scores = {"file": ("SECRET_scores.csv", SCORES.encode())}
        assert ann.post(f"{dataset}/covariates", files=scores).is_success
        assert ann.put(f"{dataset}/exclusions", json={"SECRET_outsider": "SECRET_a"}).is_success
        settings = {"participants": ["p001", "p002"], "cues": ["reversal"], "shared": True}
        fit = ann.submit(dataset_id, **settings, exclude={"p002": "SECRET_b"})
        site.work()
        follows = {"fit_job_id": fit.removeprefix("/jobs/"), "shared": True}
        recovery = ann.submit(None, **follows, kind="recovery", simulations=2)
        named = {"name": "SECRET_hypothesis", "result": "bic_difference"}
        ann.submit(None, **follows, **named, kind="relation", covariate="SECRET_arm")
        site.work()
        yield site, ann, bob, dataset_id, [fit, recovery]


def opened(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_no_route_shows_a_guest_what_is_private(lab):
    site, ann, bob, _, jobs = lab
    templates = [
        path.removeprefix("/api/v1/jobs/{job_id}")
        for path, methods in site.app.openapi()["paths"].items()
        if "get" in methods and "{job_id}" in path
    ]
    asked = {"relation": {"result": "bic_difference", "covariate": "unknown"}}
    report = ann.get(f"{jobs[0]}/report").text
    assert "SECRET_stai" in report and "SECRET_hypothesis" in report
    for job in jobs:
        paths = [t.format(number=0, name="parameters", format="svg") for t in templates]
        paths += [f"/tables/{name}" for name in bob.read(f"{job}/tables")]
        for path in paths:
            answer = bob.get(job + path, params=asked.get(path.rpartition("/")[2].split(".")[0]))
            assert answer.status_code < 500
            assert b"SECRET" not in opened(answer.content), path
        assert "SECRET" not in bob.get(f"{job}/comparison", params={"exclude": "who=why"}).text
    assert "SECRET" not in bob.get("/jobs").text


def test_no_page_shows_a_guest_what_is_private(lab):
    site, *_, jobs = lab
    guest, seen, due = browser(site, "cat"), set(), {"/"}
    while due:
        seen.add(address := due.pop())
        page = guest.get(address).text
        assert "SECRET" not in page, address
        links = (link.partition("#")[0] for link in addresses(page, "href"))
        due |= {link for link in links if link.startswith("/jobs")} - seen
    assert {*jobs, f"{jobs[0]}/participant?id=p002"} <= seen


def test_a_guest_cannot_ask_for_a_relation_with_a_score(lab):
    _, _, bob, _, (fit, _) = lab
    body = {"kind": "relation", "fit_job_id": fit.removeprefix("/jobs/"), "result": "one-state.nll"}
    for route in ("/jobs", "/jobs/dry-run"):
        for name, own in (("SECRET_stai", "SECRET_stai"), ("SECRET_sta", "SECRET_sta'")):
            answer = bob.post(route, json=body | {"covariate": name})
            assert answer.status_code in (404, 422)
            assert "SECRET" not in answer.text.replace(own, "")


def test_a_guest_gets_the_owners_numbers(lab):
    _, ann, bob, _, (fit, _) = lab
    for name in ("fits", "trajectories", "comparison", "model_recovery"):
        assert bob.read(f"{fit}/tables/{name}") == ann.read(f"{fit}/tables/{name}")
    assert bob.read(fit)["spec"]["exclude"] == {"p002": "the reason is not shared"}


def test_a_job_that_uses_covariates_is_seen_only_with_its_dataset(lab, monkeypatch):
    _, ann, bob, dataset_id, _ = lab
    monkeypatch.setattr(CrossValidation, "uses_covariates", True)
    job = ann.submit(dataset_id, kind="cross-validation", shared=True)
    assert bob.get(job).status_code == 404
    ann.patch(f"/datasets/{dataset_id}", json={"shared": True})
    assert bob.get(job).status_code == 200
    ann.patch(f"/datasets/{dataset_id}", json={"shared": False})
    ann.delete(job)
