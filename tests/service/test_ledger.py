from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlmodel import select, update

from latentfit_infra.ledger import jobs, leases
from latentfit_infra.ledger.turns import Turns
from latentfit_infra.ledger.versions import CanRun, can_run, installed_versions
from latentfit_infra.tables import Task, Worker
from latentfit_worker.steps import perform
from tests.support.site import on_both_databases
from tests.support.studies import PLAIN, reversal_study

pytestmark = [on_both_databases, pytest.mark.usefixtures("plugins")]


def worker(**versions):
    return Worker(host="here", pid=1, pool="test", offers=installed_versions() | versions)


def next_task(site, holder):
    (task_id,) = Turns(site.database).hand_out("test", holder.offers)
    return leases.claim(site.database, task_id, holder)


def let_leases_expire(site):
    with site.database.write() as session:
        session.exec(update(Task).values(lease_until=0))
    leases.expire(site.database)


def test_a_task_is_claimed_once_and_only_its_latest_attempt_can_store(site):
    me, first, second = site.visitor(), worker(), worker()
    job = me.submit(me.upload(), models=["one-state"], participants=["7"])
    late = next_task(site, first)
    assert leases.claim(site.database, late.id, second) is None
    store = perform(site.database, late, lambda: None)

    let_leases_expire(site)
    current = next_task(site, second)
    assert (current.id, current.attempt) == (late.id, 2)
    assert not leases.renew(site.database, first, late)
    with pytest.raises(leases.LeaseLost), leases.finishing(site.database, late, 1) as held:
        store(*held)
    assert me.read(job)["counts"]["final"] == 0

    assert leases.renew(site.database, second, current)
    with leases.finishing(site.database, current, 1) as held:
        store(*held)
    assert me.read(job)["status"] == "succeeded"


def test_a_lost_message_is_sent_again_without_counting_against_its_task(site):
    me, turns = site.visitor(), Turns(site.database)
    job = me.submit(me.upload(), models=["one-state"], participants=["7"])
    for _ in range(5):
        assert len(turns.hand_out("test", installed_versions(), capacity=9)) == 1
        let_leases_expire(site)
    site.work()
    assert me.read(job)["status"] == "succeeded"


def test_a_task_whose_workers_keep_dying_fails_alone_and_can_be_retried(site):
    me = site.visitor()
    job = me.submit(me.upload(), **PLAIN)
    for _ in range(3):
        next_task(site, worker())
        let_leases_expire(site)
    site.work()
    view, (fit,) = me.read(job), me.read(f"{job}/fits", status="failed")["items"]
    assert (view["status"], view["counts"]["final"]) == ("succeeded", 3)
    assert "died" in fit["note"] and "3 times" in fit["note"]

    assert me.post(f"{job}/retry").status_code == 202
    assert site.work() == 1
    assert me.read(job)["counts"]["final"] == 4
    assert me.post(f"{job}/retry").status_code == 409


@pytest.mark.parametrize("failing_from", [0, 5])
def test_a_retried_analysis_equals_an_undisturbed_one(site, plugins, failing_from):
    me = site.visitor()
    settings = {"kind": "cross-validation", "folds": 2, "models": ["rescorla-wagner", "broken"]}
    job = me.submit(me.upload(), **settings)
    site.work(tasks=failing_from)
    (plugins / "raise").touch()
    site.work()
    (plugins / "raise").unlink()
    assert me.read(job)["counts"]["failed"] > 0
    me.post(f"{job}/retry")
    site.work()

    other = site.user("ann", admin=True)
    calm = other.submit(other.upload(), **settings)
    site.work()
    assert other.read(job)["counts"] == other.read(calm)["counts"]
    assert other.read(f"{job}/cross-validation") == other.read(f"{calm}/cross-validation")


def test_a_job_fails_with_its_cause_when_every_fit_does(site, plugins):
    me = site.visitor()
    job = me.submit(me.upload(), models=["broken"])
    (plugins / "raise").touch()
    site.work()
    (plugins / "raise").unlink()
    assert me.read(job)["status"] == "failed"
    assert "on purpose" in me.read(job)["error"]


def test_cancelling_stops_running_tasks_and_keeps_what_is_done(site):
    me, holder = site.visitor(), worker()
    job = me.submit(me.upload(), **PLAIN)
    site.work(tasks=1)
    running = next_task(site, holder)
    assert me.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert not leases.renew(site.database, holder, running)
    assert (site.work(), me.read(job)["counts"]["final"]) == (0, 1)
    me.post(f"{job}/retry")
    assert (site.work(), me.read(job)["status"]) == (3, "succeeded")


def test_a_result_that_waits_for_the_lock_of_a_job_being_cancelled_is_dropped(site):
    me = site.visitor()
    job = me.submit(me.upload())
    task = next_task(site, worker())
    store = perform(site.database, task, lambda: None)

    def finish():
        with leases.finishing(site.database, task, 1) as held:
            store(*held)

    with ThreadPoolExecutor() as elsewhere:
        with jobs.locked(site.database, task.job_id) as held:
            assert not wait([late := elsewhere.submit(finish)], timeout=0.3).done
            jobs.cancel(*held)
        assert isinstance(late.exception(), leases.LeaseLost)
    assert (me.read(job)["status"], me.read(job)["counts"]["final"]) == ("cancelled", 0)


def test_users_take_turns_however_many_jobs_each_has(site):
    ann, bob, turns = site.user("ann"), site.user("bob"), Turns(site.database)
    large = ann.upload(reversal_study(3))
    for seed in range(3):
        ann.submit(large, seed=seed)
    turns.hand_out("test", installed_versions(), capacity=3)
    small = bob.submit(bob.upload()).removeprefix("/jobs/")
    turns.hand_out("test", installed_versions(), capacity=6)
    with site.database.read() as session:
        sent = session.exec(select(Task.job_id).where(Task.state == "sent")).all()
    assert (len(set(sent)), sent.count(small)) == (4, 3)


def test_a_worker_of_another_version_takes_nothing_and_the_job_says_so(site):
    me, newer = site.visitor(), worker(**{"n-state": 99})
    job = me.submit(me.upload())
    leases.renew(site.database, newer, None)
    assert Turns(site.database).hand_out("test", newer.offers) == []
    assert leases.claim(site.database, 1, newer) is None
    assert "No worker has the versions" in me.read(job)["waiting"]
    assert [each["versions"]["n-state"] for each in me.read("/workers")] == [99]

    leases.renew(site.database, able := worker(), None)
    next_task(site, able)
    assert me.read(job)["waiting"] is None
    assert "Every worker is busy" in me.read(me.submit(me.upload(), seed=1))["waiting"]


def test_a_dataset_can_be_deleted_while_a_worker_stores_a_result(site):
    me = site.visitor()
    me.submit(dataset_id := me.upload())
    task = next_task(site, worker())
    store = perform(site.database, task, lambda: None)
    with ThreadPoolExecutor() as elsewhere:
        with leases.finishing(site.database, task, 1) as held:
            deletion = elsewhere.submit(me.delete, f"/datasets/{dataset_id}")
            assert not wait([deletion], timeout=0.5).done
            store(*held)
        assert deletion.result().status_code == 204


VERSIONS = st.dictionaries(
    st.sampled_from(["n-state", "(fit job)", "é'\"", "a.b"]), st.integers(1, 2)
)


@given(offers=VERSIONS, requires=VERSIONS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_database_knows_which_worker_can_run_a_job(site, offers, requires):
    for offered in (offers, offers | requires):
        asked = sa.select(CanRun(sa.literal(offered, sa.JSON), sa.literal(requires, sa.JSON)))
        assert site.database.run(asked) == [(can_run(offered, requires),)]


def test_racing_dispatchers_and_workers_end_each_task_once(site):
    me = site.visitor()
    job = me.submit(me.upload(reversal_study(30)), models=["one-state"])
    waiting = me.read(job)["counts"]["pending"]

    def hand_out(pool):
        return Turns(site.database).hand_out(pool, installed_versions(), capacity=7)

    def claim(task_id):
        return leases.claim(site.database, task_id, worker())

    def fail(task):
        leases.fail(site.database, task, "on purpose")

    with ThreadPoolExecutor(6) as racers:
        shares = list(racers.map(hand_out, map(str, range(waiting))))
        sent = [task_id for share in shares for task_id in share]
        assert max(map(len, shares)) == 7 and len(sent) == len(set(sent)) == waiting
        claimed = [task for task in racers.map(claim, sorted(2 * sent)) if task]
        assert sorted(task.id for task in claimed) == sorted(sent)
        list(racers.map(fail, 2 * claimed))
    assert me.read(job)["counts"]["failed"] == waiting
    assert me.read(job)["status"] == "failed"
