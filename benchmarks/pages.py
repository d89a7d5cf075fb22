"""The results page and the report of a study with 1,000 participants."""

import tempfile

import httpx

from benchmarks._study import reversal_cue
from tests.support.lab import Lab

PARTICIPANTS, VISITS = 1000, 5


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        lab.serve()
        client = lab.client()
        job = client.submit(client.upload(reversal_cue(PARTICIPANTS)).id, restarts=0, effort=0.01)
        client.wait(job.id, progress=False)
        visits = [_get(f"{lab.url}/jobs/{job.id}") for _ in range(VISITS)]
        seconds = ", ".join(f"{visit.elapsed.total_seconds():.2f}" for visit in visits)
        print(f"The results page, {VISITS} visits: {seconds} s")
        report = _get(f"{lab.url}/api/v1/jobs/{job.id}/report")
        print(f"The report: {len(report.content) / 1e6:.1f} MB in {report.elapsed.seconds} s")


def _get(url: str) -> httpx.Response:
    return httpx.get(url, timeout=300).raise_for_status()
