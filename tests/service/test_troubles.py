"""A database's error is named for its cause, and only one that may pass is waited out."""

import errno
import json
import random
import shutil
import sqlite3
import string
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import psycopg
import pytest

from latentfit.data.errors import StoreError
from latentfit_api.service import jobs
from latentfit_infra.database import TRUSTED_SECONDS
from latentfit_infra.ledger.turns import Turns
from latentfit_worker.runner import Runner
from tests.support.site import Site, on_both_databases
from tests.support.studies import INPUTS, QUICK

READY = "http://127.0.0.1/ready"


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("This account cannot mount a small disk.")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    with (disk / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(2**16))
    assert full.value.errno == errno.ENOSPC
    try:
        yield
    finally:
        (disk / "filler").unlink()


@contextmanager
def database_on(disk, postgres):
    if postgres.owner is None:
        pytest.skip("A container cannot see this disk.")
    shutil.chown(disk, postgres.owner)
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
        connection.execute("CREATE DATABASE small TABLESPACE small")
        try:
            yield f"{postgres.url}/small"
        finally:
            connection.execute("DROP DATABASE small WITH (FORCE)")
            connection.execute("DROP TABLESPACE small")


def large_table():
    rng = random.Random(0)
    rows = [(n // 500, n % 2, rng.random()) for n in range(5000)]
    return pd.DataFrame(rows, columns=["participant", "outcome", "rating"]).to_csv(index=False)


def assert_says_that_it_is_full(site, disk):
    me = site.visitor()
    dataset_id = me.upload()
    assert me.get(READY).status_code == 200
    with filled(disk):
        unready = me.get(READY)
        assert (unready.status_code, "disk is full" in unready.text) == (503, True)
        refused = me.post("/datasets", files={"file": ("table.csv", large_table())})
        assert (refused.status_code, "disk is full" in refused.text) == (507, True)
        assert me.get(f"/datasets/{dataset_id}").status_code == 200
        deleted = me.delete(f"/datasets/{dataset_id}")
        assert deleted.status_code == 204 or "first free some space" in deleted.text
    assert me.get(READY).status_code == 200


def test_a_full_disk_under_sqlite_is_named_and_a_task_waits_it_out(small_disk):
    with Site(home=small_disk) as site, ThreadPoolExecutor() as elsewhere:
        assert_says_that_it_is_full(site, small_disk)
        me, runner = site.visitor(), Runner(site.database, "test")
        job = me.submit(me.upload(), models=["constant"], participants=["7"])
        (task_id,) = Turns(site.database).hand_out("test", runner.worker.offers)
        with filled(small_disk):
            working = elsewhere.submit(runner.run, task_id)
            assert not wait([working], timeout=1).done
        working.result()
        runner.close()
        assert me.read(job)["counts"]["final"] == 1


def test_a_full_disk_under_postgresql_is_named(small_disk, postgres, tmp_path):
    with database_on(small_disk, postgres) as url, Site(home=tmp_path, database_url=url) as site:
        assert_says_that_it_is_full(site, small_disk)


def test_an_id_too_long_for_postgresql_is_named_at_once(postgres, tmp_path, monkeypatch):
    name = "".join(random.Random(0).choices(string.ascii_letters, k=3000))
    table = pd.read_csv(INPUTS / "clean.csv", dtype=str).replace({"participant": {"7": name}})
    with Site(home=tmp_path, database_url=postgres.new_database()) as site:
        me = site.visitor()
        dataset_id = me.upload(table)
        refused = me.post("/jobs", json={"dataset_id": dataset_id, **QUICK})
        assert (refused.status_code, "too long" in refused.text) == (413, True)

        monkeypatch.setattr(jobs, "SMALL_JOB_FITS", 0)
        job = me.submit(dataset_id)
        site.work()
        assert (me.read(job)["status"], "too long" in me.read(job)["error"]) == ("failed", True)


@pytest.mark.parametrize(
    ("kind", "journal"),
    [("ext4", "wal"), ("NTFS", "wal"), ("nfs4", "truncate"), ("fuse.unheard-of", "truncate")],
)
def test_only_a_local_disk_gets_a_write_ahead_log(tmp_path, monkeypatch, kind, journal):
    drive, link = tmp_path / "drive", tmp_path / "link"
    drive.mkdir()
    link.symlink_to(drive)
    with Site(home=link) as site:
        dataset_id = site.visitor().upload()
    mounts = {"/": "ext4", str(drive): kind, f"{drive}/late": "ext4"}
    listed = [SimpleNamespace(mountpoint=at, fstype=its) for at, its in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    with Site(home=link) as site:
        with site.database.engine.connect() as connection:
            assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == journal
        me = site.visitor()
        job = me.submit(dataset_id, models=["constant"], participants=["7"])
        site.work()
        assert me.read(job)["status"] == "succeeded"
        assert (drive / "latentfit.sqlite3-shm").exists() == (journal == "wal")


def test_an_old_sqlite_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"needs 3\.35"):
        Site(home=tmp_path)


@on_both_databases
def test_half_a_character_is_refused_wherever_it_stands(site):
    me, half = site.visitor(), "\ud800"
    dataset_id = me.upload()
    jobs = [
        {"models": [{"name": "n-state", "fixed": {half: 1}}]},
        {"models": [{"name": "n-state", "label": half}]},
        {"models": [half]},
        {"exclude": {"7": half}},
        {"kind": half},
        {"response": half},
        {"dataset_id": half},
        {half: 1},
    ]
    requests = [
        *(("POST", "/jobs", {"dataset_id": dataset_id} | job) for job in jobs),
        ("PUT", f"/datasets/{dataset_id}/exclusions", {"7": half}),
        ("PUT", f"/datasets/{dataset_id}/exclusions", {half: "asleep"}),
        ("PATCH", f"/datasets/{dataset_id}", {half: True}),
        ("POST", "/simulations", {"task": "reversal", "model": "n-state", "parameters": {half: 1}}),
    ]
    for method, path, body in requests:
        sent = {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
        assert me.request(method, path, **sent).status_code == 422, body


def test_a_connection_that_died_at_rest_is_replaced_unnoticed(postgres, tmp_path):
    with Site(home=tmp_path, database_url=(url := postgres.new_database())) as site:
        me = site.visitor()
        me.upload()
        with psycopg.connect(url) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        time.sleep(TRUSTED_SECONDS)
        assert len(me.read("/datasets")) == 1
