"""Each kind of job through the service, for 100 and for 1,000 people.

`python -m benchmarks.growth KIND...` runs some kinds. The effort is low, so that what surrounds the
fits weighs most.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks._population import study
from benchmarks.heavy import cpu, watching
from tests.support.lab import Lab
from tests.support.servers import postgres_server

FEW, MANY, TRIALS = 100, 1000, 30
USUAL = {"models": ["constant", "rescorla-wagner"], "restarts": 0, "effort": 0.05}


def _kinds(people: int) -> dict[str, dict[str, Any]]:
    """What each needs beyond the usual."""
    return {
        "fit": {},
        "posterior": {},
        "membership": {"formula": "arm", "evidence": "bic"},
        "population": {"formula": "arm", "models": ["rescorla-wagner"], "effort": 0.2},
        "relation": {"result": "bic_difference", "covariate": "arm"},
        "plan": {"correlation": {"rate_shock": 0.3}, "estimator": "likelihood", "pool": people},
    }


def main(names: list[str] | None = None) -> None:
    print("| Kind | Stage | CPU s, 100 | 1,000 | Ratio | MB more, 100 | 1,000 |")
    print("|---" * 7 + "|")
    with postgres_server() as postgres:
        for kind in names or _kinds(0):
            # The small study runs before and after the large one, as a machine's speed drifts.
            first, many, last = (
                dict(_stages(postgres.new_database(), kind, size)) for size in (FEW, MANY, FEW)
            )
            for stage in first:
                seconds, memory = np.mean([first[stage], last[stage]], axis=0)
                then, peak = many[stage]
                print(
                    f"| {kind} | {stage} | {seconds:.1f} | {then:.1f} | {then / seconds:.1f} "
                    f"| {memory:.0f} | {peak:.0f} |",
                    flush=True,
                )


def _stages(url: str, kind: str, people: int) -> Iterator[tuple[str, tuple[float, float]]]:
    """On a new server, so that no memory is left over from a larger job."""
    with tempfile.TemporaryDirectory() as folder, Lab(folder, database_url=url) as lab:
        server, client = psutil.Process(lab.serve("--workers", 2).pid), lab.client()

        def run(size: int) -> str:
            settings = USUAL | _kinds(size)[kind]
            job = client.submit(datasets[size], kind=kind, **settings)
            return client.wait(job.id, progress=False).id

        def read(job: str) -> None:
            api = f"{lab.url}/api/v1/jobs/{job}"
            for address in (f"{lab.url}/jobs/{job}", f"{api}/report", f"{api}/results.zip"):
                httpx.get(address, timeout=3600).raise_for_status()

        datasets = {size: client.upload(study(size, size, TRIALS)).id for size in (12, people)}
        read(run(12))  # Loads the kernels and libraries.
        job, cost = _measured(server, lambda: run(people))
        yield "Running", cost
        yield "Page, report and zip", _measured(server, lambda: read(job))[1]


def _measured(server: psutil.Process, work: Callable[[], Any]) -> tuple[Any, tuple[float, float]]:
    """With the CPU seconds, and the peak of memory added, in all the server's processes."""

    def family() -> list[psutil.Process]:
        return [server, *server.children(recursive=True)]

    def memory() -> float:
        return sum(process.memory_full_info().pss for process in family()) / 1e6

    before, used = memory(), cpu(family())
    with watching(memory, pause=0.25) as levels:
        found = work()
    return found, (cpu(family()) - used, max(memory(), *levels, before) - before)


if __name__ == "__main__":
    main(sys.argv[1:])
