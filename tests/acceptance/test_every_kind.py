"""A job of each kind in the registry meets every fault, and then every route."""

import json
import re
import subprocess
from itertools import product
from types import SimpleNamespace

import psutil
import pytest
import redis

import latentfit
from latentfit.kinds.registry import all_kinds, get_kind
from latentfit_api.service.operations import list_workers
from latentfit_worker.celery_app import RUN_TASK, celery_app, own_queue
from tests.acceptance.test_faults import tasks
from tests.support.kinds import EVERY_KIND, small_study
from tests.support.lab import kill
from tests.support.site import Site
from tests.support.studies import assert_same
from tests.support.waiting import until
from tests.support.warm import WarmLab

HOLDING = {"module": "tests.support.holding"}
PATIENCE = 300
WITHOUT_OWN_FITS = {"study", "plan"}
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
def survivors(tmp_path_factory, plugins, postgres, redis_url, study, undisturbed):
    """Each fault strikes while every job has a result that is computed and not yet stored.

    The undisturbed run comes first, or every worker would compile the kernels for itself.
    """
    urls = {"database_url": postgres.new_database(), "broker_url": redis_url}
    with WarmLab(tmp_path_factory.mktemp("kinds"), lease_seconds=6, max_attempts=20, **urls) as lab:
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


@pytest.mark.usefixtures("undrawn")
def test_a_written_study_file_gives_the_librarys_tables_through_a_killed_run(
    lab, invoke, plugins, study, undisturbed
):
    (spec := lab.folder / "spec.json").write_text(json.dumps(EVERY_KIND["study"]))
    planned = invoke("study", study, f"--spec={spec}", "--dry-run")
    assert (planned.exit_code, "study.toml" in planned.output) == (0, True), planned.output
    assert not tasks(lab.database(), "done") and not tasks(lab.database(), "waiting")

    command = ["study", "study.toml", "--workers=1", "--out=out"]
    earlier = set(plugins.glob("held-*"))
    (plugins / "hold").touch()
    process = lab.start(*command, **HOLDING)
    until(lambda: set(plugins.glob("held-*")) - earlier, PATIENCE)
    kill(process)
    (plugins / "hold").unlink()
    done = invoke(*command)
    assert done.exit_code == 0, done.output
    assert len(done.output.splitlines()) <= 25, done.output
    assert max(task.attempt for task in tasks(lab.database(), "done")) == 2

    undisturbed["study"].save(lab.folder / "library")
    ours, librarys = (
        {file.relative_to(folder): file.read_text() for file in folder.rglob("*.csv")}
        for folder in (lab.folder / "out", lab.folder / "library")
    )
    assert len(ours) > 10 and ours == librarys


@pytest.fixture(scope="module")
def owner(survivors):
    with Site(**survivors.lab.settings) as site:
        yield site.visitor(survivors.token)


@pytest.mark.parametrize("form", [str, lambda path: {"file": str(path)}], ids=["path", "table"])
def test_a_study_sent_over_http_names_no_path(survivors, owner, study, form):
    dataset_id, jobs = (
        owner.read(f"/jobs/{survivors.jobs['study']}")["dataset_id"],
        owner.read("/jobs"),
    )
    for route, source in product(["/jobs", "/jobs/dry-run"], [{}, {"dataset_id": dataset_id}]):
        body = {"kind": "study", **EVERY_KIND["study"], **source, "data": form(study)}
        answer = owner.post(route, json=body)
        assert answer.status_code == 422 and re.search(r"\bdata\b", answer.json()["detail"])
    assert len(owner.read("/jobs")) == len(jobs)


def right_status(route, kind):
    """Of a finished job that has no follow-up."""
    if route[1:] in all_kinds():
        return 200 if route[1:] == kind else 409
    needs_own_fits = route == "/figures/relation.{format}"
    return 422 if needs_own_fits and kind in WITHOUT_OWN_FITS else 200


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_route_answers_for_a_finished_job(kind, survivors, owner, undisturbed):
    job, prefix = f"/jobs/{survivors.jobs[kind]}", "/api/v1/jobs/{job_id}"
    files = list(undisturbed[kind].other_files)
    names = {
        "tables": owner.read(f"{job}/tables")[-1],
        "figures": owner.read(f"{job}/figures")[-1]["name"],
        "files": files[0] if files else "none",
    }
    related = {"result": "bic_difference", "covariate": "true_rate_shock"}
    found, right = {}, {}
    for path, methods in owner.app.openapi()["paths"].items():
        if "get" in methods and path.startswith(prefix):
            route = path.removeprefix(prefix)
            name = names.get(route[1:].partition("/")[0])
            address = job + route.format(number=0, name=name, format="svg")
            query = related if route.startswith("/figures/relation") else None
            found[route] = owner.get(address, params=query).status_code
            right[route] = 422 if name == "none" else right_status(route, kind)
    assert len(found) > 20 and found == right


def test_schemathesis_finds_no_server_error(survivors, owner, tmp_path, installed):
    """Last, since it deletes. The workers are gone, so the jobs that it submits cost nothing."""
    kinds = {
        kind: {
            "job_id": job_id,
            "tables": owner.read(f"/jobs/{job_id}/tables"),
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
