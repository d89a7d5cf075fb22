"""How quickly input past each default limit is refused, by a server whose memory is capped."""

import io
import json
import resource
import subprocess
import tempfile
import zipfile

import httpx
import psutil

from benchmarks._study import reversal_cue
from latentfit_infra.settings import MEGABYTE, Settings
from tests.support.lab import Lab

HEADROOM = 1024 * MEGABYTE


def main() -> None:
    limits = Settings()
    with tempfile.TemporaryDirectory() as folder, Lab(folder, max_requests_per_minute=50) as lab:
        server = psutil.Process(lab.serve("--workers", 0).pid)
        job = {"dataset_id": lab.client().upload(reversal_cue()).id}
        cap = server.memory_info().data + HEADROOM
        server.rlimit(resource.RLIMIT_DATA, (cap, cap))
        header = b"participant,outcome,rating\n"
        wide = b"," * 9_999 + b"\n"
        files = {
            "max_upload_mb": ("a.csv", b"0" * round(limits.max_upload_mb * MEGABYTE + 1)),
            "max_rows": ("a.csv", header + b"p,1,50\n" * (limits.max_rows + 1)),
            "max_cells": ("a.csv", header[:-1] + wide + (b"p,1,50" + wide) * 10_001),
            "max_unpacked_bytes": ("a.zip", _zip_of(limits.max_unpacked_bytes + MEGABYTE)),
        }
        api = f"{lab.url}/api/v1"
        for limit, (name, content) in files.items():
            (lab.folder / name).write_bytes(content)
            _refuse(limit, f"{api}/datasets", "--form", f"file=@{lab.folder / name}")
        jobs = {
            "max_restarts": {**job, "restarts": limits.max_restarts + 1},
            "max_fits": {**job, "kind": "recovery", "simulations": 100_000},
        }
        for limit, body in jobs.items():
            _refuse(limit, f"{api}/jobs", "--json", json.dumps(body))
        for _ in range(50):
            httpx.get(f"{api}/models")
        _refuse("max_requests_per_minute", f"{api}/jobs", "--json", json.dumps(job))


def _refuse(limit: str, *request: str) -> None:
    """By curl, which asks before it sends a large body."""
    command = ["curl", "--silent", "--write-out", r"\n%{http_code}\n%{time_total}", *request]
    answer, status, seconds = subprocess.check_output(command, text=True).splitlines()
    assert limit in json.loads(answer)["detail"].lower(), answer
    print(f"| `{limit}` | {status} | {float(seconds):.2f} s |")


def _zip_of(size: int) -> bytes:
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.csv", "w") as member,
    ):
        for _ in range(size // MEGABYTE + 1):
            member.write(b"0" * MEGABYTE)
    return buffer.getvalue()
