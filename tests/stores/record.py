"""Records a release's stores, with jobs stopped in every phase, and what its routes answered.

Run it from a checkout of that release: `PYTHONPATH=. python record.py FOLDER`.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from latentfit_infra import accounts
from latentfit_infra.ledger.turns import Turns
from latentfit_worker.runner import Runner
from tests.support.kinds import EVERY_KIND, small_study
from tests.support.servers import postgres_server
from tests.support.site import Site
from tests.support.studies import INPUTS

MODELS = {"models": ["rescorla-wagner", "one-state"], "response": "gaussian"}
FOLLOW_UPS = {
    "calibration": {"simulations": 2, "null_model": "rescorla-wagner", "rival_model": "one-state"},
    "cross-validation": {"folds": 2},
    "recovery": {"simulations": 3},
}
# One person and model: a search, the planning, two folds, and the conclusion.
STOPPED = {"kind": "cross-validation", "folds": 2, "participants": ["7"], "models": ["one-state"]}
STOPPED_TASKS = 5
FEW_DRAWS = {"response": "gaussian"}
# It stops with one group of chains a stretch ahead of the other.
IN_MID_CHAIN, CHAIN_TASKS = {"kind": "population", "models": ["constant"], "effort": 0.01}, 9


def fill(site):
    with site.database.write() as session:
        token = accounts.add_user(session, "ann")
    me = site.visitor(token)
    dataset = f"/datasets/{(dataset_id := me.upload(shared=True))}"
    me.post(f"{dataset}/covariates", files={"file": b"participant,stai\n7,31\n007,52\n"})
    fit = me.submit(dataset_id, restarts=1, shared=True, **MODELS)
    site.work()
    finished = [fit]
    for kind, settings in FOLLOW_UPS.items():
        finished.append(me.submit(None, kind=kind, fit_job_id=fit.rpartition("/")[2], **settings))
    study = me.upload(small_study())
    for kind, own in EVERY_KIND.items():
        few = {"models": ["constant"]} if kind in ("posterior", "population") else {}
        finished.append(me.submit(study, kind=kind, **own | FEW_DRAWS | few))
    site.work()
    me.put(f"{dataset}/exclusions", json={"007": "fell asleep"})
    cancelled = me.submit(dataset_id, seed=9, **MODELS)
    site.work(tasks=1)
    me.post(f"{cancelled}/cancel")

    runner, turns, stopped = Runner(site.database, "test"), Turns(site.database), []
    for done in range(STOPPED_TASKS):
        stopped.append(job := me.submit(dataset_id, seed=1 + done, **STOPPED))
        for _ in range(done):
            only = {"only_job_id": job.rpartition("/")[2]}
            runner.run(*turns.hand_out("test", runner.worker.offers, **only))
        assert me.read(job)["status"] in ("queued", "running")
    sampling = me.submit(study, **IN_MID_CHAIN, **FEW_DRAWS)
    for _ in range(CHAIN_TASKS):
        only = {"only_job_id": sampling.rpartition("/")[2]}
        runner.run(*turns.hand_out("test", runner.worker.offers, **only))
    runner.close()

    paths = [dataset, f"{fit}/fits/0", cancelled, f"{cancelled}/fits"]
    for job in finished:
        paths += [job, f"{job}/fits", *(f"{job}/tables/{n}" for n in me.read(f"{job}/tables"))]
    file = {"file": ("table.csv", (INPUTS / "clean.csv").read_bytes())}
    draft = me.post("http://127.0.0.1/uploads", files=file).url.path
    answers = {path: me.read(path) for path in paths}
    jobs = {
        "finished": finished,
        "cancelled": cancelled,
        "stopped": stopped,
        "sampling": [sampling],
    }
    return {"token": token, "draft": draft, "answers": answers, **jobs}


def finish(site, record):
    """What the release made of the stopped jobs, once the store had been copied."""
    site.work()
    me = site.visitor(record["token"])
    record["stopped"] = {j: me.read(f"{j}/tables/cross_validation") for j in record["stopped"]}
    return gzip.compress(json.dumps(record).encode())


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home, postgres_server() as postgres:
        with Site(home=home) as site:
            record, copy = fill(site), Path(home) / "copy"
            site.database.back_up(copy)
            (folder / "sqlite.store.gz").write_bytes(gzip.compress(copy.read_bytes()))
            (folder / "sqlite.json.gz").write_bytes(finish(site, record))
        with Site(home=home, database_url=(url := postgres.new_database())) as site:
            record = fill(site)
            dump = postgres.run_tool("pg_dump", "--no-owner", url.rpartition("/")[2])
            (folder / "postgresql.store.gz").write_bytes(gzip.compress(dump))
            (folder / "postgresql.json.gz").write_bytes(finish(site, record))
