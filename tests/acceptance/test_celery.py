"""The lab's set-up as real processes: the API, two Celery workers, Redis and PostgreSQL."""

import io
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import httpx
import pandas as pd
import psutil
import psycopg
import pytest
import redis

import latentfit
from latentfit.models.registry import get_model
from latentfit_api.service.operations import list_workers
from latentfit_infra.settings import Settings
from latentfit_worker.celery_app import broker_answers
from tests.support.servers import tls_proxy
from tests.support.studies import INPUTS, QUICK, assert_same, read_fits, reversal_study
from tests.support.waiting import free_port, until
from tests.support.warm import WarmLab

ENDLESS = {"task": "reversal", "model": "held"}
"""A simulation that goes on while `hold` is on."""


@pytest.fixture(scope="module")
def service(tmp_path_factory, postgres, redis_url, plugins):
    settings = {"database_url": postgres.new_database(), "broker_url": redis_url}
    with WarmLab(tmp_path_factory.mktemp("service"), **settings) as lab:
        for module in ("latentfit_api", "tests.support.spawning"):
            lab.start("worker", "--concurrency", 1, module=module)
        lab.token = lab.add_user("ann")
        lab.server = lab.serve()
        yield lab


@contextmanager
def holding(service):
    (hold := Path(service.environment["TEST_SWITCHES"]) / "hold").touch()
    try:
        yield
    finally:
        hold.unlink()


@contextmanager
def stuck(service, client, **settings):
    """A job of two tasks, which go on when the block ends."""
    with holding(service):
        dataset = client.upload(INPUTS / "clean.csv")
        yield dataset, client.submit(dataset.id, models=["held"], **QUICK, **settings)


def copy_of(service, postgres):
    """Back up and restore by the commands of docs/operations.md. Returns the copy's URL."""
    source, empty = service.settings["database_url"], postgres.new_database()
    dump = postgres.run_tool("pg_dump", "--format=custom", source.rpartition("/")[2])
    postgres.run_tool("pg_restore", "--no-owner", "-d", empty.rpartition("/")[2], input=dump)
    return empty


def test_real_ratings_go_in_by_curl_and_beat_the_published_bics(service, real_data, installed):
    def curl(path, *arguments):
        signed = ["-H", f"Authorization: Bearer {service.token}", "-sS", "--fail-with-body"]
        url = f"{service.url}/api/v1{path}"
        return subprocess.check_output([installed("curl"), *signed, *arguments, url])

    dataset = json.loads(curl("/datasets", "-F", f"file=@{real_data / 'reversal/trials.csv'}"))
    assert (dataset["participants"], dataset["rows"]) == (20, 6018)
    body = {
        "dataset_id": dataset["id"],
        "participants": ["f04", "m14", "m29"],
        "cues": ["reversal"],
        "models": [{"name": "one-state", "restarts": 2}, {"name": "n-state", "restarts": 0}],
        "weigh_evidence": False,
    }
    posted = curl("/jobs", "-H", "Content-Type: application/json", "-d", json.dumps(body))
    job = f"/jobs/{json.loads(posted)['id']}"
    until(lambda: json.loads(curl(job))["status"] == "succeeded", seconds=300, pause=0.5)

    fits = read_fits(io.BytesIO(curl(f"{job}/fits.csv")))
    assert fits["status"].tolist() == ["final"] * 6
    published = pd.read_csv(real_data / "reversal/published_fits.csv")
    both = fits.query("model == 'one-state'").merge(
        published, on=["participant", "model"], suffixes=("", "_published")
    )
    assert (both["bic"] <= both["bic_published"] + 0.01).tolist() == [True] * 3


def test_a_plugged_in_kind_and_response_give_the_librarys_numbers(service):
    settings = {"models": ["rescorla-wagner"], "response": "laplace", **QUICK}
    client = service.client(service.token)
    job = client.submit(client.upload(INPUTS / "clean.csv").id, kind="split-half", **settings)
    client.wait(job.id, progress=False)
    here = latentfit.run("split-half", INPUTS / "clean.csv", **settings)
    assert_same(client.table(job.id, "half_gaps"), here.table("half_gaps"))


def test_shared_models_face_the_latent_cause_models_on_real_people(service, real_data, lab):
    roles = {"participant": "subject", "cue": "threat", "outcome": "shock"}
    file = real_data / "conditioning/ratings.csv"
    trials = latentfit.read_trials(file, columns=roles, rating_scale=(1, 5))
    people = list(trials.table["participant"].unique()[:2])
    # Or both workers would compile the filter.
    latentfit.predict("updating", get_model("updating").preset, trials)
    lab.run(
        *("fit", file, "--participants", ",".join(people), "--share=cues", "--restarts=0"),
        *("--models=rescorla-wagner,constant,updating,forgetting,remembering", "--effort=0.01"),
        *("--tie=rate_noshock=rate_shock", "--server", service.url, "--out=out"),
        *(f"--column={role}={name}" for role, name in roles.items()),
        "--rating-scale=1,5",
        LATENTFIT_TOKEN=service.token,
    )
    fits = read_fits(lab.folder / "out/fits.csv")
    assert set(fits["cue"]) == {"(all)"} and set(fits["status"]) == {"final"}
    comparison = pd.read_csv(lab.folder / "out/comparison.csv")
    assert comparison.query("group == 'overall'")["n_participants"].tolist() == [2] * 5
    for _, fit in fits.query("model == 'rescorla-wagner'").iterrows():
        rows = latentfit.predict("rescorla-wagner", fit, trials)
        own = rows[
            (rows["participant"] == fit["participant"]) & (rows["session"] == fit["session"])
        ]
        assert (fit["n_parameters"], fit["rate_shock"]) == (3, fit["rate_noshock"])
        assert -own["log_likelihood"].sum() == pytest.approx(fit["nll"], abs=1e-9)


@pytest.mark.usefixtures("undrawn")
def test_recovery_on_celery_gives_the_matrices_of_the_command_line(service, lab, invoke):
    reversal_study(2).to_csv(lab.folder / "study.csv", index=False)
    flags = ["study.csv", "--cues=reversal", "--restarts=0", "--effort=0.01", "--simulations=3"]
    assert invoke("recover", *flags, "--workers=1", "--out=here").exit_code == 0
    lab.run(
        "recover", *flags, "--server", service.url, "--out=there", LATENTFIT_TOKEN=service.token
    )
    for name in ("model_recovery.csv", "parameter_recovery.csv", "fits.csv"):
        assert (lab.folder / "there" / name).read_text() == (lab.folder / "here" / name).read_text()
    assert pd.read_csv(lab.folder / "there" / "model_recovery.csv")["wins"].sum() == 6


def test_a_backup_restored_into_an_empty_database_serves_the_same(service, postgres, tmp_path):
    client = service.client(service.token)
    job = client.submit(client.upload(INPUTS / "clean.csv").id, kind="cross-validation", **QUICK)
    client.wait(job.id, progress=False)

    with WarmLab(tmp_path, database_url=copy_of(service, postgres)) as restored:
        restored.serve("--workers", 0)
        for name in ("fits", "cross_validation", "trajectories"):
            assert (
                restored.client(service.token)
                .table(job.id, name)
                .equals(client.table(job.id, name))
            )


def test_a_spawned_celery_worker_runs_tasks(service):
    """As on macOS. With the forked worker stuck on one task, it must take the other."""
    client, database = service.client(service.token), service.database()
    with stuck(service, client) as (_, job):
        until(lambda: sum(worker.busy for worker in list_workers(database)) == 2)
        commands = [psutil.Process(worker.pid).cmdline() for worker in list_workers(database)]
        assert sum("billiard.spawn" in " ".join(command) for command in commands) == 1
    assert client.wait(job.id, progress=False).counts.final == 2


def task_ends(service, job):
    """What the log says of a stuck job's two tasks, once both have ended."""

    def ends():
        lines = [line for line in service.log.read_text().splitlines() if job.id in line]
        events = [json.loads(line)["event"] for line in lines if '"task"' in line]
        return len(events) == 2 and events

    return until(ends)


def test_a_dataset_is_deleted_while_celery_workers_hold_its_job(service):
    client, database = service.client(service.token), service.database()
    with stuck(service, client, seed=1) as (dataset, job):
        until(lambda: sum(worker.busy for worker in list_workers(database)) == 2)
        client.delete_dataset(dataset.id)
    assert task_ends(service, job) == ["task dropped"] * 2
    following = client.submit(
        client.upload(INPUTS / "clean.csv").id, models=["held"], seed=1, **QUICK
    )
    assert client.wait(following.id, progress=False).counts.reused == 0


@pytest.mark.parametrize("withdrawal", ["unshare", "delete the job"])
def test_a_colleagues_job_is_withdrawn_while_celery_workers_hold_it(service, withdrawal):
    tokens = {"ann": service.token, "bob": service.add_user(f"bob-{withdrawal[0]}")}
    ann, bob = map(service.client, tokens.values())
    dataset, database = ann.upload(INPUTS / "clean.csv"), service.database()

    def ask(who, method, path, **parts):
        signed = {"Authorization": f"Bearer {tokens[who]}"}
        return httpx.request(method, f"{service.url}/api/v1{path}", headers=signed, **parts)

    def share(shared):
        ask("ann", "PATCH", f"/datasets/{dataset.id}", json={"shared": shared}).raise_for_status()

    share(True)
    with holding(service):
        job = bob.submit(dataset.id, models=["held"], **QUICK)
        until(lambda: sum(worker.busy for worker in list_workers(database)) == 2)
        share(False) if withdrawal == "unshare" else ask("bob", "DELETE", f"/jobs/{job.id}")
    assert task_ends(service, job) == ["task dropped"] * 2
    assert ask("bob", "GET", f"/jobs/{job.id}/fits.csv").status_code == 404
    if withdrawal == "unshare":
        share(True)
        assert (bob.job(job.id).status, bob.job(job.id).counts.done) == ("cancelled", 0)
        assert bob.wait(bob.retry(job.id).id, progress=False).counts.final == 2


def test_readiness_needs_the_broker_and_does_not_wait_for_a_frozen_one(service, redis_url):
    assert httpx.get(f"{service.url}/ready").status_code == 200
    with redis.Redis.from_url(redis_url) as broker:
        broker.client_pause(8000)
    unready = httpx.get(f"{service.url}/ready", timeout=60)
    assert (unready.status_code, "broker" in unready.text) == (503, True)
    until(lambda: httpx.get(f"{service.url}/ready", timeout=60).is_success)
    assert not broker_answers(Settings(broker_url=f"redis://127.0.0.1:{free_port()}"))


@pytest.mark.parametrize("added", [{"X-Forwarded-Proto": "https"}, {}], ids=["told", "untold"])
def test_signing_in_behind_a_tls_proxy(service, added, tmp_path, installed):
    installed("openssl")
    with (
        tls_proxy(service.url, tmp_path, added) as (url, trust),
        httpx.Client(base_url=url, verify=trust, follow_redirects=True, timeout=120) as browser,
    ):
        browser.headers["Origin"] = url
        assert browser.get("/simulate").url == f"{url}/sign-in?next=%2Fsimulate"
        answer = browser.post("/sign-in", data={"token": service.token, "next": "/simulate"})
        assert (answer.url, answer.status_code) == (f"{url}/simulate", 200)
        cookie, *flags = answer.history[0].headers["set-cookie"].split("; ")
        assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(flags) and service.token not in cookie

        draft = browser.post("/uploads", files={"file": (INPUTS / "clean.csv").read_bytes()})
        assert str(browser.post(draft.url).url).startswith(f"{url}/datasets/")
        browser.post("/sign-out")
        assert browser.get("/", headers={"Cookie": cookie}, follow_redirects=False).is_redirect


def test_cancels_that_wait_on_a_lock_hold_up_nobody_else(service):
    client = service.client(service.token)
    job = client.submit(client.upload(INPUTS / "clean.csv").id, **QUICK)
    client.wait(job.id, progress=False)
    with ThreadPoolExecutor(60) as pool, psycopg.connect(service.settings["database_url"]) as lock:
        lock.execute("SELECT 1 FROM job WHERE id = %s FOR UPDATE", [job.id])
        cancels = [pool.submit(client.cancel, job.id) for _ in range(60)]
        assert not wait(cancels, timeout=1).done
        signed = {"Authorization": f"Bearer {service.token}"}
        assert httpx.get(f"{service.url}/api/v1/jobs/{job.id}", headers=signed).is_success
    assert {cancel.result().status for cancel in cancels} == {"succeeded"}


def test_a_builder_is_ended_once_its_client_has_gone(service):
    builders = psutil.Process(service.server.pid).children()
    signed = {"Authorization": f"Bearer {service.token}"}
    with holding(service):
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(f"{service.url}/simulate", data=ENDLESS, headers=signed, timeout=1)
        until(lambda: not all(builder.is_running() for builder in builders))
    assert sum(builder.is_running() for builder in builders) == len(builders) - 1


def test_a_builder_is_ended_at_its_deadline(plugins, tmp_path):
    with WarmLab(tmp_path, max_build_seconds=1) as lab, holding(lab):
        builders = psutil.Process(lab.serve("--workers", 0).pid).children()
        answer = httpx.post(f"{lab.url}/simulate", data=ENDLESS, timeout=120)
        assert (answer.status_code, "MAX_BUILD_SECONDS" in answer.text) == (413, True)
        assert sum(builder.is_running() for builder in builders) == len(builders) - 1


def test_answers_are_built_again_once_the_builders_have_died(service):
    client = service.client(service.token)
    builders = psutil.Process(service.server.pid).children()
    assert builders
    for builder in builders:
        builder.kill()
    assert client.upload(INPUTS / "clean.csv").participants == 2


def test_logs_are_json_lines_without_secrets(service):
    earlier = len(service.log.read_text())
    service.client(service.token).models()
    text = until(lambda: "/models" in (log := service.log.read_text())[earlier:] and log)
    entries = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    *_, latest = (entry for entry in entries if entry.get("route") == "/models")
    assert {"user": "ann", "status": 200}.items() <= latest.items()
    assert service.token not in text
