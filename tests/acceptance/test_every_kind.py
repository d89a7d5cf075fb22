"""A job of each kind in the registry meets every fault, and then every route."""

import json
import subprocess
from types import SimpleNamespace

import httpx
import psutil
import pytest
import redis

import latentfit
from latentfit.kinds.registry import get_kind
from latentfit_api.service.operations import list_workers
from latentfit_worker.celery_app import RUN_TASK, celery_app, own_queue
from tests.acceptance.test_faults import tasks
from tests.service.test_access import every_route
from tests.support.kinds import EVERY_KIND, small_study
from tests.support.lab import Lab, kill
from tests.support.studies import assert_same
from tests.support.waiting import until

HOLDING = {"module": "tests.support.holding"}
PATIENCE = 300
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    small_study().to_csv(file := tmp_path_factory.mktemp("study") / "study.csv", index=False)
    return file


@pytest.fixture(scope="module")
def undisturbed(study):
    return {kind: latentfit.run(kind, study, **settings) for kind, settings in EVERY_KIND.items()}


def submit_all(client, study):
    dataset_id = client.upload(study).id
    return {kind: client.submit(dataset_id, kind=kind, **s).id for kind, s in EVERY_KIND.items()}


def held(database, switches, job_ids):
    """The task of each of these jobs that is being held, once they all are."""

    def running():
        marks = [switches / f"held-{job_id}" for job_id in job_ids]
        marked = {int(str(mark.readlink())) for mark in marks if mark.is_symlink()}
        found = [task for task in tasks(database, "running") if task.id in marked]
        return len(found) == len(job_ids) and found

    return until(running, PATIENCE, pause=0.3)


def assert_undisturbed(client, job_id, expected):
    until(lambda: not client.job(job_id).active, PATIENCE, pause=0.5)
    assert (client.job(job_id).status, client.job(job_id).counts.failed) == ("succeeded", 0)
    for name in ("fits", *expected.stored.keys() & set(expected.table_names)):
        assert_same(client.table(job_id, name), expected.table(name))


@pytest.fixture(scope="module")
def survivors(tmp_path_factory, plugins, postgres, redis_url, study):
    """Each fault strikes while every job has a result that is computed and not yet stored."""
    urls = {"database_url": postgres.new_database(), "broker_url": redis_url}
    with Lab(tmp_path_factory.mktemp("kinds"), lease_seconds=6, max_attempts=20, **urls) as lab:
        (plugins / "hold").touch()
        database, token = lab.database(), lab.add_user("ann", "--admin")
        start_worker = ("worker", "--concurrency", len(EVERY_KIND) + 1)
        worker, server = lab.start(*start_worker, **HOLDING), lab.serve()
        client = lab.client(token)
        jobs = submit_all(client, study)
        struck = held(database, plugins, jobs.values())

        with celery_app(database.settings) as app:
            for task in struck:
                app.send_task(RUN_TASK, [task.id], queue=own_queue())

        kill(server)  # The API, and with it the dispatcher.
        lab.serve()

        frozen = [psutil.Process(each.pid) for each in list_workers(database)]
        for process in frozen:
            process.suspend()
        until(lambda: not tasks(database, "running"))
        for process in frozen:
            process.resume()
        held(database, plugins, jobs.values())

        kill(worker)
        with celery_app(database.settings) as app, redis.Redis.from_url(redis_url) as broker:
            for task in struck:
                app.send_task(RUN_TASK, [task.id], queue=own_queue())
            broker.flushall()
        until(lambda: not tasks(database, "running"))
        worker = lab.start(*start_worker, **HOLDING)
        struck = held(database, plugins, jobs.values())

        postgres.restart()
        (plugins / "hold").unlink()
        until(lambda: not any(client.job(job).active for job in jobs.values()), PATIENCE, pause=1)
        kill(worker)
        yield SimpleNamespace(lab=lab, token=token, client=client, jobs=jobs, struck=struck)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_faults_under_celery_change_no_result(kind, survivors, undisturbed):
    (task,) = (task for task in survivors.struck if task.job_id == survivors.jobs[kind])
    assert task.attempt >= 3
    assert_undisturbed(survivors.client, task.job_id, undisturbed[kind])


def test_embedded_mode_killed_with_every_kind_under_way(lab, plugins, study, undisturbed):
    (plugins / "hold").touch()
    server, client = lab.serve("--workers", 1, **HOLDING), lab.client()
    jobs = submit_all(client, study)
    until(lambda: any((plugins / f"held-{job}").is_symlink() for job in jobs.values()), PATIENCE)
    kill(server)
    (plugins / "hold").unlink()
    lab.serve("--workers", 1)
    for kind, job_id in jobs.items():
        assert_undisturbed(client, job_id, undisturbed[kind])


@pytest.fixture(scope="module")
def owner(survivors):
    signed = {"Authorization": f"Bearer {survivors.token}"}
    with httpx.Client(base_url=survivors.lab.url, headers=signed, timeout=PATIENCE) as http:
        yield http


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_route_answers_for_a_finished_job(kind, survivors, owner):
    job = f"/jobs/{(job_id := survivors.jobs[kind])}"
    described = owner.get("/openapi.json").json()
    for path, method, url, parts in every_route(described, job_id=job_id, dataset_id=""):
        # The zip holds the report, which draws every figure.
        if method == "GET" and "{job_id}" in path and not path.endswith("/report"):
            answer = owner.get(httpx.URL(url).path, **parts)
            # The route of a relation takes the two names, and is not the kind's own.
            own = path.endswith((kind, "zip", "xlsx", "summary")) and not path.endswith("relation")
            allowed = {200} if own else {200, 409, 422}
            assert answer.status_code in allowed | ({404} if "{number}" in path else set()), path
    assert owner.get(job).status_code == 200


def test_schemathesis_finds_no_server_error(survivors, owner, tmp_path, installed):
    """Last, since it deletes. The workers are gone, so the jobs that it submits cost nothing."""
    kinds = {
        kind: {
            "job_id": job_id,
            "tables": owner.get(f"/api/v1/jobs/{job_id}/tables").json(),
            "settings": EVERY_KIND[kind],
            "own_settings": list(get_kind(kind).settings.own_fields() or EVERY_KIND[kind]),
        }
        for kind, job_id in survivors.jobs.items()
    }
    aims = {"kinds": kinds, "dataset_id": survivors.client.job(kinds["fit"]["job_id"]).dataset_id}
    hooks = {"SCHEMATHESIS_HOOKS": "tests.support.fuzzing", "TEST_AIMS": json.dumps(aims)}
    command = [
        installed("schemathesis"), "run", f"{survivors.lab.url}/openapi.json",
        "--checks=not_a_server_error", "--seed=1", "--max-examples=10", "--phases=fuzzing",
        "--header", f"Authorization: Bearer {survivors.token}", "--generation-database=none",
        f"--request-timeout={PATIENCE}",
    ]  # fmt: skip
    logged = len(survivors.lab.log.read_text())
    for methods in ("--exclude-method=DELETE", "--include-method=DELETE"):
        environment = survivors.lab.environment | hooks
        run = subprocess.run(
            [*command, methods], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout[-6000:]
    log = survivors.lab.log.read_text()[logged:]
    assert '"status": 5' not in log and '"status": 202' in log
