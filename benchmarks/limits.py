"""How quickly input past each default limit is refused, by a server whose memory is capped."""

import io
import resource
import tempfile
import time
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
            "max_rows": ("a.csv", header + b"p,1,50\n" * (limits.max_rows + 2000)),
            "max_cells": ("a.csv", header[:-1] + wide + (b"p,1,50" + wide) * 10_001),
            "max_unpacked_bytes": ("a.zip", _zip_of(limits.max_unpacked_bytes + MEGABYTE)),
        }
        with httpx.Client(base_url=f"{lab.url}/api/v1", timeout=120) as http:

            def refuse(limit: str, path: str, **parts: object) -> None:
                began = time.perf_counter()
                answer = http.post(path, **parts)
                seconds, detail = time.perf_counter() - began, answer.json()["detail"]
                assert limit in detail.lower(), detail
                print(f"| `{limit}` | {answer.status_code} | {seconds:.2f} s |")

            for limit, file in files.items():
                refuse(limit, "/datasets", files={"file": file})
            refuse("max_restarts", "/jobs", json={**job, "restarts": limits.max_restarts + 1})
            refuse("max_fits", "/jobs", json={**job, "kind": "recovery", "simulations": 100_000})
            for _ in range(50):
                http.get("/models")
            refuse("max_requests_per_minute", "/jobs", json=job)


def _zip_of(size: int) -> bytes:
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.csv", "w") as member,
    ):
        for _ in range(size // MEGABYTE + 1):
            member.write(b"0" * MEGABYTE)
    return buffer.getvalue()
