"""Heavy requests and the ledger, each under the release and under today's code, on PostgreSQL.

`python -m benchmarks.heavy NAME...` runs some of the cases.
"""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pandas as pd
import psutil
import psycopg
from psycopg.types.json import Json

import latentfit
from benchmarks._released import ROOT, released
from benchmarks._study import reversal_cue, tiny_study
from latentfit.data.series import Series
from latentfit.inference import procedure
from latentfit.inference.records import Estimate
from latentfit.inference.request import FitRequest
from latentfit_infra.settings import Settings
from tests.support.lab import Lab
from tests.support.servers import postgres_server

LOCK_SECONDS = 8
MOVED = 4000


class Server:
    """An API without workers, and two members."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.url = lab, str(lab.settings["database_url"])
        self.ann, self.bob = (self._member(name) for name in ("ann", "bob"))
        self.process = psutil.Process(lab.serve("--workers", 0).pid)
        self.bobs_job = submit(self.bob, upload(self.bob, tiny_study(2)))

    def _member(self, name: str) -> httpx.Client:
        signed = {"Authorization": f"Bearer {self.lab.add_user(name)}"}
        return httpx.Client(base_url=f"{self.lab.url}/api/v1", headers=signed, timeout=3600)

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def memory(self) -> float:
        """In MB, with the pages that its processes share counted once."""
        return sum(process.memory_full_info().pss for process in self.processes) / 1e6

    @contextmanager
    def timed(self, said: list[str]) -> Iterator[None]:
        began, used = time.perf_counter(), cpu(self.processes)
        yield
        said.append(f"{time.perf_counter() - began:.2f} s ({cpu(self.processes) - used:.2f} CPU s)")

    def poll(self) -> float:
        return self.bob.get(self.bobs_job).raise_for_status().elapsed.total_seconds()


def cpu(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def upload(member: httpx.Client, table: pd.DataFrame) -> str:
    file = {"file": ("study.csv", table.to_csv(index=False).encode())}
    return member.post("/datasets", files=file).raise_for_status().json()["id"]


def submit(member: httpx.Client, dataset_id: str) -> str:
    answer = member.post("/jobs", json={"dataset_id": dataset_id, "restarts": 0})
    return f"/jobs/{answer.raise_for_status().json()['id']}"


@contextmanager
def watching(probe: Callable[[], float], pause: float = 0.1) -> Iterator[list[float]]:
    """The probe's values while the block runs."""
    values, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(pause):
            values.append(probe())

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield values
        finally:
            done.set()
        watcher.result()


def estimate(model: str = "n-state") -> Estimate:
    series = Series.of_one_cue([1, 0, 1], [0.4, 0.6, 0.5])
    return procedure.search(FitRequest(series, model, "beta", effort=0.01)).estimate


def submitting(server: Server) -> Iterator[str]:
    """Submitting 100,000 fits; then the ledger, with their tasks waiting"""
    dataset_id, said = upload(server.ann, tiny_study(50_000)), []
    with server.timed(said):
        job = submit(server.ann, dataset_id)
    with server.timed(said):
        assert server.ann.get(f"{job}/fits").json()["total"] == 100_000
    yield f"answered in {said[0]}, listed after another {said[1]}"
    yield from _ledger(server)


def _ledger(server: Server) -> Iterator[str]:
    server.process.suspend()  # Its own loop would count as the ledger's work.
    command = [sys.executable, "-m", "benchmarks._mover", estimate().model_dump_json()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    start = {"env": server.lab.environment, "cwd": ROOT, **pipes}
    with subprocess.Popen(command, **start) as one, subprocess.Popen(command, **start) as other:
        assert one.stdout.readline() and other.stdout.readline()
        with psycopg.connect(server.url) as connection:
            pids = connection.execute("SELECT pid FROM pg_stat_activity").fetchall()
            backends = [psutil.Process(pid) for (pid,) in pids]
            for batch in (20, 1):
                began, used = time.perf_counter(), cpu(backends)
                for mover in (one, other):
                    print(MOVED // 2, batch, file=mover.stdin)
                own = sum(float(mover.stdout.readline()) for mover in (one, other))
                rate, theirs = MOVED / (time.perf_counter() - began), cpu(backends) - used
                yield (
                    f"{batch} at a time: {rate:.0f} tasks/s; CPU ms a task: "
                    f"{1000 * own / MOVED:.2f} in Python, {1000 * theirs / MOVED:.2f} in PostgreSQL"
                )
    server.process.resume()


def refusing(server: Server) -> Iterator[str]:
    """Refusing 250,050 fits"""
    body, said = {"dataset_id": upload(server.ann, tiny_study(125_025))}, []
    with server.timed(said):
        assert server.ann.post("/jobs", json=body).status_code == 413
    yield said[0]


def too_many_rows(server: Server) -> Iterator[str]:
    """Refusing 5,000,001 rows"""
    rows = tiny_study(Settings().max_rows // 8 + 1).round(2).head(Settings().max_rows + 1)
    file, said = {"file": ("study.csv", rows.to_csv(index=False).encode())}, []
    with server.timed(said):
        refusal = server.ann.post("/datasets", files=file).json()["detail"]
    assert "max_rows" in refusal.lower(), refusal
    yield f"{len(file['file'][1]) / 1e6:.0f} MB in {said[0]}"


def trajectories(server: Server) -> Iterator[str]:
    """Trajectories as JSON"""
    health = httpx.Client(base_url=server.lab.url, timeout=3600)
    for people in (2, 100, 1000):  # The first loads the kernels.
        job = submit(server.ann, upload(server.ann, reversal_cue(people)))
        server.ann.get(f"{job}/fits").raise_for_status()
        with psycopg.connect(server.url) as connection:
            for model in ("one-state", "n-state"):
                connection.execute(
                    "UPDATE fit SET status = 'final', estimate = %s WHERE model = %s",
                    [Json(estimate(model).model_dump()), model],
                )
        before, said = server.memory(), []
        with (
            watching(lambda: health.get("/health").elapsed.total_seconds()) as stalls,
            watching(server.memory, pause=0.25) as memory,
            server.timed(said),
            server.ann.stream("GET", f"{job}/tables/trajectories") as answer,
        ):
            size = sum(map(len, answer.raise_for_status().iter_bytes())) / 1e6
        if people > 2:
            yield (
                f"{people:,} people: {size:.0f} MB in {said[0]}, {max(memory) - before:.0f} MB "
                f"more memory, /health at worst {max(stalls):.2f} s"
            )


def _beside(server: Server, requests: list[Callable[[], httpx.Response]]) -> str:
    with watching(server.poll) as polls, ThreadPoolExecutor(len(requests)) as pool:
        list(pool.map(lambda request: request().raise_for_status(), requests))
    return f"at worst {max(polls):.2f} s, median {np.median(polls):.2f} s, of {len(polls)} polls"


def measures(server: Server) -> Iterator[str]:
    """Another member's poll, beside 48 requests for measures"""
    study = latentfit.simulate("reversal", "rescorla-wagner", participants=48)
    address = f"/datasets/{upload(server.ann, study)}/measures"
    # Each leaves out someone else, so that no kept answer serves.
    asked = [{"exclude": f"{person}=a check"} for person in study["participant"].unique()]
    yield _beside(server, [lambda q=query: server.ann.get(address, params=q) for query in asked])


def cancels(server: Server) -> Iterator[str]:
    """Another member's poll, beside 16 cancels that wait on a lock"""
    job = submit(server.ann, upload(server.ann, tiny_study(2)))
    with psycopg.connect(server.url) as holder:
        holder.execute("SELECT 1 FROM job WHERE id = %s FOR UPDATE", [job.rpartition("/")[2]])
        threading.Timer(LOCK_SECONDS, holder.rollback).start()
        yield _beside(server, [lambda: server.ann.post(f"{job}/cancel")] * 16)


CASES = {
    each.__name__: each
    for each in (cancels, measures, trajectories, too_many_rows, refusing, submitting)
}


def main(names: list[str] | None = None) -> None:
    with postgres_server() as postgres, released() as then:
        for version, environment in {"today": {}, "release": then}.items():
            url = postgres.new_database()
            with tempfile.TemporaryDirectory() as folder, Lab(folder, database_url=url) as lab:
                lab.environment |= environment
                server = Server(lab)
                for case in map(CASES.get, names or CASES):
                    for line in case(server):
                        load = psutil.getloadavg()[0]
                        print(
                            f"| {case.__doc__} | {version} | {line} | load {load:.1f} |", flush=True
                        )


if __name__ == "__main__":
    main(sys.argv[1:])
