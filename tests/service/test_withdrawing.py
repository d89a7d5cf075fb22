"""What unsharing and deleting a dataset do to everything that rests on it."""

from concurrent.futures import ThreadPoolExecutor

from sqlmodel import select

from latentfit_infra.tables import Draft
from tests.support.browsing import browser, words
from tests.support.site import Site, on_both_databases
from tests.support.studies import INPUTS, QUICK

CLEAN = (INPUTS / "clean.csv").read_bytes()


def submit(member, dataset, **settings):
    body = {"dataset_id": dataset.removeprefix("/datasets/"), **QUICK, **settings}
    return "/jobs/" + member.post("/api/v1/jobs", json=body).json()["id"]


@on_both_databases
def test_unsharing_cancels_a_colleagues_job_and_tells_them(site):
    ann, bob = browser(site, "ann"), browser(site, "bob")
    dataset = ann.dataset()
    ann.post(f"{dataset}/share", data={"shared": "yes"})
    anns, bobs, spare = submit(ann, dataset), submit(bob, dataset), submit(bob, dataset, seed=1)
    assert "cancels the unfinished ones: 2 jobs of bob" in words(ann.see(dataset))

    ann.post(f"{dataset}/share", data={"shared": "no"})
    assert ann.api(anns)["status"] == "queued"
    assert "stopped sharing" in bob.api(bobs)["detail"]
    assert [job["status"] for job in bob.api("/jobs", withdrawn=True)] == ["cancelled"] * 2
    assert "no longer shared" in bob.see("/") and "no longer shared" not in ann.see("/")
    assert bob.post(f"/api/v1{bobs}/retry").status_code == 404
    bob.post(f"{spare}/delete")
    assert len(bob.api("/jobs", withdrawn=True)) == 1

    ann.post(f"{dataset}/share", data={"shared": "yes"})
    assert bob.post(f"/api/v1{bobs}/retry").json()["status"] == "queued"


@on_both_databases
def test_an_owner_is_told_what_shows_and_what_a_delete_takes(site):
    ann, bob = browser(site, "ann"), browser(site, "bob")
    dataset = ann.dataset()
    job = submit(ann, dataset)
    assert "Only you can see this dataset" in words(ann.see(dataset))
    ann.post(f"{job}/share", data={"shared": "yes"})
    said = words(ann.see(dataset))
    assert "Only you" not in said and "its ratings through 1 shared job" in said

    ann.post(f"{dataset}/share", data={"shared": "yes"})
    submit(bob, dataset)
    said = words(ann.see(f"{dataset}/delete"))
    assert "with 2 jobs" in said and "1 job of bob" in said
    assert "2 jobs" not in words(bob.see(f"{dataset}/delete"))


@on_both_databases
def test_requests_that_race_a_deletion_find_the_dataset_or_do_not(site):
    me = site.visitor()
    scores = {"files": {"file": b"participant,stai\n7,1\n"}}
    for turn in range(6):
        dataset = f"/datasets/{(dataset_id := me.upload())}"
        job = me.submit(dataset_id)
        requests = [
            ("GET", dataset, {}),
            ("PATCH", dataset, {"json": {"shared": True}}),
            ("PUT", f"{dataset}/exclusions", {"json": {"7": "asleep"}}),
            ("POST", f"{dataset}/covariates", scores),
            ("POST", "/jobs", {"json": {"dataset_id": dataset_id}}),
            ("POST", f"{job}/cancel", {}),
            ("GET", f"{job}/fits.csv", {}),
            ("GET", f"{job}/fits/0", {}),
            ("DELETE", job, {}),
        ]
        requests.insert(turn + 2, ("DELETE", dataset, {}))
        # A client of its own for each, or they would take turns.
        racers = [(site.visitor(), *request) for request in requests]
        with ThreadPoolExecutor(len(racers)) as pool:
            answers = list(pool.map(lambda r: r[0].request(r[1], r[2], **r[3]), racers))
        assert {answer.status_code for answer in answers} <= {200, 202, 204, 404}
        assert me.read("/jobs") == me.read("/datasets") == []


@on_both_databases
def test_a_datasets_drafts_go_with_it(site):
    ann, bob = browser(site, "ann"), browser(site, "bob")
    dataset, unconfirmed, bobs = ann.dataset(CLEAN), ann.upload(CLEAN), bob.upload(CLEAN)
    ann.post(f"{dataset}/delete")
    assert ann.get(unconfirmed).status_code == 404
    with site.database.read() as session:
        assert session.exec(select(Draft.id)).all() == [bobs.rpartition("/")[2]]


def test_a_members_oldest_drafts_make_room_for_a_new_one(tmp_path):
    with Site(home=tmp_path, max_drafts_mb=2.5 * len(CLEAN) / 2**20) as site:
        ann, bob = browser(site, "ann"), browser(site, "bob")
        bobs, anns = bob.upload(CLEAN), [ann.upload(CLEAN + b"\n" * n) for n in range(3)]
        assert [ann.get(draft).status_code for draft in anns] == [404, 200, 200]
        assert bob.get(bobs).status_code == 200
        refused = ann.post("/uploads", files={"file": ("table.csv", CLEAN * 3)})
        assert refused.status_code == 413 and "MAX_DRAFTS_MB" in refused.text
