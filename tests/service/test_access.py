import re

import pytest
import sqlalchemy as sa

from latentfit.kinds.registry import get_kind
from latentfit_infra import accounts
from latentfit_infra.tables import Job
from tests.support.kinds import EVERY_KIND, small_study
from tests.support.site import Site, on_both_databases
from tests.support.studies import PLAIN, reversal_study

ROOT = "http://127.0.0.1"
PUBLIC = {"/health", "/ready"}
FOR_ADMINS = {"/metrics", "/api/v1/workers"}
# What each route needs to get past validation, and so reach the check of ownership.
VALID = {
    "PATCH": {"json": {"shared": True}},
    "PUT": {"json": {}},
    "covariates": {"files": {"file": b"participant,stai\n7,1\n"}},
    "relation": {"params": {"result": "bic_difference", "covariate": "stai"}},
}


def every_route(described, **values):
    values |= {"number": "0", "scores_id": "1", "format": "svg"}
    for path, methods in described["paths"].items():
        for method in map(str.upper, methods):
            values["name"] = "gradient" if "{dataset_id}/figures" in path else "fits"
            url = ROOT + re.sub(r"{(\w+)}", lambda found: values[found[1]], path)
            last = path.rpartition("/")[2].partition(".")[0]
            yield path, method, url, VALID.get(method) or VALID.get(last, {})


@on_both_databases
def test_every_route_refuses_no_token_and_hides_anothers_work(site):
    ann, bob, admin = site.user("ann"), site.user("bob"), site.user("root", admin=True)
    dataset_id = ann.upload()
    job = ann.submit(dataset_id, **PLAIN)
    job_id = job.removeprefix("/jobs/")
    site.work()

    routes = list(every_route(site.app.openapi(), dataset_id=dataset_id, job_id=job_id))
    assert len(routes) > 30
    strangers = site.visitor(), site.visitor("lf_guessed")
    for path, method, url, parts in routes:
        for stranger in strangers:
            status = stranger.request(method, url, **parts).status_code
            assert status == (200 if path in PUBLIC else 401), (method, path)
        for other in (bob, admin):
            answer = other.request(method, url, **parts)
            if "_id}" in path:
                assert answer.status_code == 404, (method, path, answer.text)
            elif path in FOR_ADMINS:
                assert answer.status_code == (200 if other is admin else 403)
            assert dataset_id not in answer.text and job_id not in answer.text
    for path in ("/jobs", "/jobs/dry-run"):
        for body in ({"dataset_id": dataset_id}, {"kind": "recovery", "fit_job_id": job_id}):
            assert bob.post(path, json=body).status_code == 404
    assert ann.read(job)["status"] == "succeeded"


def test_no_kind_of_job_shows_to_another_or_tells_a_guest_of_covariates(site):
    ann, bob = site.user("ann"), site.user("bob")
    dataset_id, described = ann.upload(small_study()), site.app.openapi()
    for kind, settings in EVERY_KIND.items():
        hidden = {"shared": get_kind(kind).capabilities.uses_covariates}
        job_id = ann.submit(dataset_id, kind=kind, **settings | hidden).removeprefix("/jobs/")
        for path, method, url, parts in every_route(described, job_id=job_id, dataset_id=""):
            if "{job_id}" in path:
                assert bob.request(method, url, **parts).status_code == 404, (kind, path)
    assert bob.read("/jobs") == []


@on_both_databases
def test_shared_work_can_be_read_but_not_changed_and_can_be_withdrawn(site):
    ann, bob = site.user("ann"), site.user("bob")
    dataset = f"/datasets/{(dataset_id := ann.upload(shared=True))}"
    anns, bobs = ann.submit(dataset_id, shared=True), bob.submit(dataset_id)
    assert (bob.read(dataset)["mine"], bob.read(anns)["mine"]) == (False, False)
    assert bob.delete(dataset).status_code == bob.post(f"{anns}/cancel").status_code == 403
    assert ann.get(bobs).status_code == 404

    ann.patch(dataset, json={"shared": False})
    assert [bob.get(path).status_code for path in (dataset, bobs, anns)] == [404, 404, 200]


@on_both_databases
def test_fits_are_reused_only_from_jobs_that_the_user_can_see(site):
    ann, bob = site.user("ann"), site.user("bob")
    first = ann.submit(ann.upload(), **PLAIN)
    site.work()
    again = ann.submit(ann.upload("r_export.csv"), **PLAIN)
    assert (ann.read(again)["status"], ann.read(again)["counts"]["reused"]) == ("succeeded", 4)
    assert ann.get(f"{again}/fits.csv").text == ann.get(f"{first}/fits.csv").text
    assert ann.read(ann.submit(ann.upload(), seed=1, **PLAIN))["counts"]["reused"] == 0

    assert bob.read(bob.submit(bob.upload(), **PLAIN))["counts"]["reused"] == 0
    ann.patch(first, json={"shared": True})
    assert bob.read(bob.submit(bob.upload(), **PLAIN))["counts"]["reused"] == 4


@on_both_databases
def test_deleting_a_dataset_leaves_nothing_of_it(site):
    ann, bob = site.user("ann"), site.user("bob")
    dataset_id = ann.upload(shared=True)
    ann.submit(dataset_id, kind="cross-validation", folds=2, **PLAIN)
    site.work()
    bob.submit(dataset_id)
    assert ann.delete(f"/datasets/{dataset_id}").status_code == 204
    with site.database.read() as session:
        filled = {
            name for name, table in Job.metadata.tables.items() if session.scalar(sa.select(table))
        }
    assert filled == {"account", "token"}


@on_both_databases
def test_tokens_are_stored_hashed_and_can_be_revoked(site):
    ann = site.user("ann")
    token = ann.headers["Authorization"].removeprefix("Bearer ")
    with site.database.write() as session:
        assert token not in str(session.connection().execute(sa.text("SELECT * FROM token")).all())
        assert accounts.revoke_tokens(session, "ann") == 1
    assert ann.get("/datasets").status_code == site.visitor().get("/datasets").status_code == 401


@on_both_databases
def test_work_from_before_accounts_belongs_to_the_admins(site):
    dataset = f"/datasets/{site.visitor().upload()}"
    assert site.user("ann").get(dataset).status_code == 404
    assert site.user("root", admin=True).read(dataset)["mine"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "127.0.0.1.example"}, 400),
        ({"Origin": "http://127.0.0.1:9999"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_accounts_host_and_origin_are_checked(tmp_path, headers, status):
    with Site(home=tmp_path) as site:
        assert site.visitor().get("/datasets", headers=headers).status_code == status


def test_tokens_can_be_required_before_there_is_a_user(tmp_path):
    with Site(home=tmp_path, require_tokens=True) as site:
        assert site.visitor().get("/datasets").status_code == 401


def test_a_shared_job_does_not_share_its_datasets_covariates(site):
    ann, bob = site.user("ann"), site.user("bob")
    job = ann.submit(ann.upload(reversal_study(2)), cues=["reversal"], shared=True, **PLAIN)
    site.work()
    asked = {"result": "bic_difference", "covariate": "true_alpha0"}
    assert ann.get(f"{job}/relation", params=asked).status_code == 200
    assert "no 'true_alpha0'" in bob.get(f"{job}/relation", params=asked).json()["detail"]


@on_both_databases
def test_a_fit_shows_only_follow_ups_that_speak_for_it(site):
    ann, bob = site.user("ann"), site.user("bob")
    fit = ann.submit(ann.upload(shared=True), shared=True, **PLAIN)
    site.work()
    body = {"kind": "cross-validation", "folds": 2, "fit_job_id": fit.removeprefix("/jobs/")}
    bob.submit(None, **body, shared=True)
    narrower = ann.submit(None, **body, participants=["7"]).removeprefix("/jobs/")
    site.work()
    assert ann.get(f"{fit}/cross-validation").status_code == 409
    assert len(bob.read(f"{fit}/tables/cross_validation")) == 4
    assert len(ann.read(f"{fit}/tables/cross_validation", follow_up=narrower)) == 2
