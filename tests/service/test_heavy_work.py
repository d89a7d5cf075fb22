"""Large jobs are planned on workers, answers are kept, and time is learnt."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event
from sqlmodel import select, update

from latentfit_api.service import jobs
from latentfit_api.service.results import Results
from latentfit_infra.ledger import leases
from latentfit_infra.ledger.turns import Turns
from latentfit_infra.ledger.versions import installed_versions
from latentfit_infra.tables import Fit, Task, Worker
from latentfit_worker import steps
from tests.support.site import Site, on_both_databases
from tests.support.studies import PLAIN, reversal_study


@pytest.fixture
def all_jobs_are_large(monkeypatch):
    monkeypatch.setattr(jobs, "SMALL_JOB_FITS", 0)
    monkeypatch.setattr(steps, "PART", 1)


def take(site):
    holder = Worker(host="here", pid=1, pool="test", offers=installed_versions())
    (task_id,) = Turns(site.database).hand_out("test", holder.offers)
    return leases.claim(site.database, task_id, holder)


def stored_fits(site):
    with site.database.read() as session:
        return len(session.exec(select(Fit.number)).all())


@on_both_databases
def test_a_plan_cut_short_is_made_again_and_equals_one_made_at_once(site, request):
    ann, bob = site.user("ann"), site.user("bob")
    small = ann.submit(ann.upload(), **PLAIN)
    site.work()
    request.getfixturevalue("all_jobs_are_large")
    large = bob.submit(bob.upload(), **PLAIN)
    assert (bob.read(large)["counts"]["pending"], stored_fits(site)) == (4, 4)

    steps.perform(site.database, take(site), lambda: None)  # Its worker dies before the last part.
    assert stored_fits(site) == 7
    assert Turns(site.database).hand_out("test", installed_versions()) == []
    with site.database.write() as session:
        session.exec(update(Task).values(lease_until=0))
    leases.expire(site.database)
    site.work()
    assert bob.read(large)["counts"] == ann.read(small)["counts"]
    assert bob.get(f"{large}/fits.csv").text == ann.get(f"{small}/fits.csv").text


def test_a_large_jobs_fits_are_listed_before_any_worker_starts(site, all_jobs_are_large):
    me = site.visitor()
    job = me.submit(me.upload(), **PLAIN)
    assert [fit["status"] for fit in me.read(f"{job}/fits")["items"]] == ["pending"] * 4


@on_both_databases
def test_a_job_cancelled_before_its_plan_can_be_retried(site, all_jobs_are_large):
    me = site.visitor()
    job = me.submit(me.upload(), **PLAIN)
    me.post(f"{job}/cancel")
    assert (site.work(), me.read(f"{job}/fits")["items"]) == (0, [])
    me.post(f"{job}/retry")
    site.work()
    assert me.read(job)["counts"]["final"] == 4


@on_both_databases
def test_an_answer_is_kept_until_anything_that_it_rests_on_changes(site, monkeypatch):
    built, load = [], Results.result
    monkeypatch.setattr(Results, "result", lambda *a, **k: built.append(1) or load(*a, **k))
    ann, bob = site.user("ann"), site.user("bob")
    dataset = f"/datasets/{(dataset_id := ann.upload())}"
    job = ann.submit(dataset_id, shared=True, **PLAIN)
    site.work()
    first = ann.read(f"{job}/summary")
    assert (ann.read(f"{job}/summary"), len(built)) == (first, 1)

    ann.put(f"{dataset}/exclusions", json={"7": "fell asleep"})
    assert "fell asleep" in ann.get(f"{job}/summary").text
    assert "fell asleep" not in str(bob.read(f"{job}/summary"))
    assert "cross_validation" not in ann.read(f"{job}/tables")
    check = ann.submit(None, kind="cross-validation", folds=2, fit_job_id=job.rpartition("/")[2])
    site.work()
    assert "cross_validation" in ann.read(f"{job}/tables")
    ann.delete(check)
    assert "cross_validation" not in ann.read(f"{job}/tables")
    ann.patch(job, json={"shared": False})
    assert bob.get(f"{job}/summary").status_code == 404
    ann.delete(dataset)
    assert ann.get(f"{job}/summary").status_code == 404


@on_both_databases
def test_one_members_burst_leaves_the_connections_to_the_others(site):
    ann, engine, in_use = site.user("ann"), site.database.engine, []
    job = ann.submit(ann.upload(), **PLAIN)
    site.work()
    event.listen(engine, "checkout", lambda *_: in_use.append(engine.pool.checkedout()))
    with ThreadPoolExecutor(48) as pool:
        list(pool.map(ann.read, [job, f"{job}/fits", f"{job}/tables"] * 32))
    assert max(in_use) <= 2 + 3 + 2  # Being admitted, reading, and being built.


def test_estimates_learn_from_finished_tasks_and_count_compilation_once(tmp_path):
    with Site(home=tmp_path) as site:
        me = site.visitor()
        body = {"dataset_id": me.upload(reversal_study(2)), "models": ["n-state"], "restarts": 0}
        body |= {"cues": ["reversal"]}
        before = me.post("/jobs/dry-run", json=body).json()
        assert before["seconds"] > before["compile_seconds"] > 0
        me.post("/jobs", json=body)
        slow = 6 * before["cpu_seconds"]
        for _ in range(before["fits"]):
            task = take(site)
            store = steps.perform(site.database, task, lambda: None)
            with leases.finishing(site.database, task, seconds=slow / before["fits"]) as held:
                store(*held)
        after = me.post("/jobs/dry-run", json=body).json()
    assert (after["cpu_seconds"], after["compile_seconds"]) == (pytest.approx(slow, rel=0.1), 0)
