"""Real processes, Redis and PostgreSQL. Whatever happens, a job ends with the same numbers."""

import os
import signal
from types import SimpleNamespace

import httpx
import psutil
import pytest
import redis
from sqlmodel import select

import latentfit
from latentfit_api.service.operations import list_workers
from latentfit_infra.tables import Task
from latentfit_worker.celery_app import RUN_TASK, celery_app, own_queue
from tests.support.lab import kill
from tests.support.outages import SHORT_TASKS, run_through_outages
from tests.support.studies import INPUTS, assert_same, reversal_study
from tests.support.waiting import until
from tests.support.warm import WarmLab

CLEAN = INPUTS / "clean.csv"
SETTINGS = {
    "models": [{"name": "held", "restarts": 0}, "n-state"],
    "response": "gaussian",
    "restarts": 1,
    "weigh_evidence": False,
    "effort": 0.05,
}
LEASE_SECONDS = 4


@pytest.fixture(scope="module")
def undisturbed(plugins):
    return latentfit.fit(CLEAN, **SETTINGS)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, plugins, postgres, redis_url):
    settings = {"database_url": postgres.new_database(), "broker_url": redis_url}
    with WarmLab(
        tmp_path_factory.mktemp("cluster"), lease_seconds=LEASE_SECONDS, **settings
    ) as lab:
        yield SimpleNamespace(
            lab=lab,
            database=lab.database(),
            workers=[lab.start("worker", "--concurrency", 1) for _ in range(2)],
            dispatcher=lab.start("dispatcher"),
            api=lab.serve("--no-dispatcher"),
            client=lab.client(),
        )


def tasks(database, state):
    with database.read() as session:
        return session.exec(select(Task).where(Task.state == state)).all()


def held_tasks(database):
    """Both searches of the held model, once they run."""

    def running():
        found = [task for task in tasks(database, "running") if task.fit_number in (0, 2)]
        return len(found) == 2 and found

    return until(running)


def assert_ends_undisturbed(client, job_id, undisturbed):
    until(lambda: not client.job(job_id).active, pause=0.4)
    for name in ("fits", "restarts"):
        assert_same(client.table(job_id, name), undisturbed.table(name))


@pytest.fixture
def job(cluster, plugins):
    """A job on which both workers are stuck, until `release`."""
    (plugins / "hold").touch()
    dataset = cluster.client.upload(CLEAN)
    submitted = cluster.client.submit(dataset.id, **SETTINGS)
    running = held_tasks(cluster.database)
    yield SimpleNamespace(id=submitted.id, running=running, release=(plugins / "hold").unlink)
    (plugins / "hold").unlink(missing_ok=True)
    # Or the next test would reuse these fits.
    cluster.client.delete_dataset(dataset.id)


def process_of(cluster, task):
    (worker,) = (w for w in list_workers(cluster.database) if w.id == task.worker_id)
    return psutil.Process(worker.pid)


def kill_a_worker(cluster, job, **_):
    kill(cluster.workers.pop(0))
    cluster.workers.append(cluster.lab.start("worker", "--concurrency", 1))


def freeze_a_worker_past_its_lease(cluster, job, **_):
    task = job.running[0]
    frozen = process_of(cluster, task)
    frozen.suspend()
    job.release()
    until(lambda: any(t.id == task.id and t.attempt > 1 for t in tasks(cluster.database, "done")))
    frozen.resume()
    until(lambda: "task dropped" in cluster.lab.log.read_text())


def kill_the_api(cluster, job, **_):
    kill(cluster.api)
    job.release()
    cluster.api = cluster.lab.start("serve", "--port", cluster.lab.port, "--no-dispatcher")
    cluster.client.job(job.id)  # The client rides the restart out.


def kill_the_dispatcher(cluster, **_):
    kill(cluster.dispatcher)
    cluster.dispatcher = cluster.lab.start("dispatcher")


def empty_redis(redis_url, **_):
    with redis.Redis.from_url(redis_url) as broker:
        until(lambda: broker.llen(own_queue()))
        broker.flushall()


def restart_postgresql(postgres, **_):
    postgres.restart()


def deliver_messages_twice(cluster, job, **_):
    with celery_app(cluster.database.settings) as app:
        for task in job.running + until(lambda: tasks(cluster.database, "sent")):
            app.send_task(RUN_TASK, [task.id], queue=own_queue())


@pytest.mark.parametrize(
    "fault",
    [
        kill_a_worker,
        freeze_a_worker_past_its_lease,
        kill_the_api,
        kill_the_dispatcher,
        empty_redis,
        restart_postgresql,
        deliver_messages_twice,
    ],
)
def test_a_fault_changes_no_result(fault, cluster, job, undisturbed, plugins, postgres, redis_url):
    fault(cluster=cluster, job=job, postgres=postgres, redis_url=redis_url)
    (plugins / "hold").unlink(missing_ok=True)
    assert_ends_undisturbed(cluster.client, job.id, undisturbed)


def test_short_tasks_survive_redis_kills_on_the_same_workers(cluster, broker):
    client, database, table = cluster.client, cluster.database, reversal_study(20)
    processes = [worker.pid for worker in list_workers(database)]
    job_id = run_through_outages(client, database, broker, table, kills=2)
    assert_same(client.table(job_id), latentfit.fit(table, **SHORT_TASKS).table("fits"))
    assert [worker.pid for worker in list_workers(database)] == processes
    assert "Couldn't ack" not in cluster.lab.log.read_text()


def test_workers_that_take_nothing_are_reported_as_stalled(cluster, undisturbed):
    """Their main processes, which read the queue, are frozen. The children still report in."""
    lab, client = cluster.lab, cluster.client
    frozen = [psutil.Process(worker.pid) for worker in cluster.workers]
    for process in frozen:
        process.suspend()
    try:
        job = client.submit((dataset := client.upload(CLEAN)).id, **SETTINGS)
        until(lambda: "No task reaches the workers" in client.job(job.id).waiting)
        assert lab.run("workers").stdout.count("\tstalled") == 2
        assert "latentfit_stalled_workers 2" in httpx.get(f"{lab.url}/metrics").text
        assert httpx.get(f"{lab.url}/ready").status_code == 503
    finally:
        for process in frozen:
            process.resume()
    assert_ends_undisturbed(client, job.id, undisturbed)
    until(lambda: not any(worker.stalled for worker in list_workers(cluster.database)))
    assert httpx.get(f"{lab.url}/ready").status_code == 200
    client.delete_dataset(dataset.id)


def test_a_task_that_kills_its_worker_fails_alone(cluster, plugins):
    client = cluster.client
    (plugins / "kill").touch()
    models = {"models": ["fatal", "rescorla-wagner"], "participants": ["7"], "restarts": 0}
    job = client.wait(client.submit(client.upload(CLEAN).id, **models).id, progress=False)
    (plugins / "kill").unlink()
    fits = client.table(job.id)
    assert fits["status"].tolist() == ["failed", "final"]
    assert "died" in fits["warnings"][0]
    client.wait(client.retry(job.id).id, progress=False)
    assert client.table(job.id)["status"].tolist() == ["final", "final"]


def test_a_worker_drains_on_sigterm_and_one_worker_gives_the_same(cluster, job, undisturbed):
    leaving = cluster.workers.pop()
    os.kill(leaving.pid, signal.SIGTERM)
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(leaving.pid).wait(1)
    job.release()
    assert leaving.wait(60) == 0
    assert_ends_undisturbed(cluster.client, job.id, undisturbed)
    done = {task.id: task.attempt for task in tasks(cluster.database, "done")}
    assert [done[task.id] for task in job.running] == [1, 1]


def test_a_worker_that_an_outage_has_stalled_reconnects(cluster, broker, plugins, undisturbed):
    while cluster.workers:
        kill(cluster.workers.pop())
    lab, client = cluster.lab, cluster.client
    lab.start("worker", "--concurrency", 2, module="tests.support.outages")
    (plugins / "hold").touch()
    job = client.submit(client.upload(CLEAN).id, **SETTINGS)
    held_tasks(cluster.database)
    with broker.outage():
        (plugins / "hold").unlink()
        until(lambda: "Couldn't ack" in lab.log.read_text())
    assert_ends_undisturbed(client, job.id, undisturbed)
    assert "The worker is idle while its queue waits" in lab.log.read_text()


def test_embedded_mode_killed_and_started_again(plugins, undisturbed, lab):
    (plugins / "hold").touch()
    server, client = lab.serve("--workers", 2), lab.client()
    job = client.submit(client.upload(CLEAN).id, **SETTINGS)
    held_tasks(lab.database())
    kill(server)
    (plugins / "hold").unlink()
    lab.serve("--workers", 1)
    assert_ends_undisturbed(client, job.id, undisturbed)
