"""How long a million rows take to read, and how much memory."""

import multiprocessing
import os
import resource
import tempfile
import zipfile
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyreadstat
import xlsxwriter

from latentfit.data.errors import LimitError
from latentfit.reading import read_trials

PARTICIPANTS = 5000
TRIALS = 200


def study() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rows = PARTICIPANTS * TRIALS
    return pd.DataFrame(
        {
            "participant": np.repeat([f"{number:04}" for number in range(PARTICIPANTS)], TRIALS),
            "cue": rng.choice(["CS+", "CS-"], rows),
            "trial": np.tile(np.arange(1, TRIALS + 1), PARTICIPANTS),
            "outcome": rng.integers(0, 2, rows),
            "rating": rng.integers(0, 101, rows),
            "anxiety": np.repeat(rng.integers(20, 81, PARTICIPANTS), TRIALS),
        }
    )


def write_plain(path: Path) -> None:
    study().to_csv(path, index=False)


def write_awkward(path: Path) -> None:
    """Shuffled UTF-16 with decimal commas, in which no two ratings or reaction times are equal."""
    table, rng = study(), np.random.default_rng(1)
    table = table.assign(rating=rng.random(len(table)), rt=rng.random(len(table)))
    shuffled = table.sample(frac=1, random_state=rng)
    shuffled.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16")


def write_zip(path: Path) -> None:
    header, *lines = study().to_csv(index=False).splitlines(keepends=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for start in range(0, len(lines), TRIALS):
            archive.writestr(f"{start}.csv", "".join([header, *lines[start : start + TRIALS]]))


def write_json(path: Path) -> None:
    study().to_json(path, orient="records")


def write_xlsx(path: Path) -> None:
    table = study()
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, table.columns)
        for number, row in enumerate(table.itertuples(index=False), start=1):
            sheet.write_row(number, 0, row)


def write_spss(path: Path) -> None:
    pyreadstat.write_sav(study(), path)


def write_parquet(path: Path) -> None:
    study().to_parquet(path)


def write_too_long(path: Path) -> None:
    header, _, rows = study().to_csv(index=False).partition("\n")
    path.write_text(f"{header}\n{rows * 5}0001,CS+,1,1,50,20\n")


def write_oversized(path: Path) -> None:
    block = b"p,1,50\n" * 100_000
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("trials.csv", "w") as stream,
    ):
        for _ in range(1_100_000_000 // len(block)):
            stream.write(block)


CASES: dict[str, tuple[str, Callable[[Path], None]]] = {
    "CSV": ("plain.csv", write_plain),
    "CSV, awkward": ("awkward.csv", write_awkward),
    "zip, a file per participant": ("files.zip", write_zip),
    "JSON records": ("records.json", write_json),
    "xlsx": ("sheet.xlsx", write_xlsx),
    "SPSS": ("trials.sav", write_spss),
    "Parquet": ("trials.parquet", write_parquet),
    "CSV of 5,000,001 rows": ("long.csv", write_too_long),
    "zip that unpacks to 1.1 GB": ("oversized.zip", write_oversized),
}


def _cpu_seconds() -> float:
    """With those of the child process that parses a binary format."""
    own, child = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in (own, child))


def measure(path: Path) -> tuple[str, float]:
    before = _cpu_seconds()
    try:
        result = f"{len(read_trials(path).table):,} rows"
    except LimitError:
        result = "refused"
    return result, _cpu_seconds() - before


def _peak_megabytes(worker: psutil.Process, reading: Future[Any]) -> float:
    """Of the reading process and its child together, sampled until the reading ends."""
    peak = 0
    while wait([reading], timeout=0.01).not_done:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (worker, *worker.children())))
    return peak / 1e6


def main() -> None:
    print("| File | MB | Result | CPU seconds | Times the CSV's | Peak MB |")
    print("|---|---|---|---|---|---|")
    # Every step has a fresh process, so that a peak belongs to one reading alone.
    context = multiprocessing.get_context("spawn")
    plain = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for label, (name, write) in CASES.items():
            path = Path(folder) / name
            with ProcessPoolExecutor(1, context) as pool:
                pool.submit(write, path).result()
            with ProcessPoolExecutor(1, context) as pool:
                worker = psutil.Process(pool.submit(os.getpid).result())
                reading = pool.submit(measure, path)
                peak = _peak_megabytes(worker, reading)
            result, seconds = reading.result()
            plain = plain or seconds
            figures = f"{result} | {seconds:.2f} | {seconds / plain:.1f} | {peak:.0f}"
            print(f"| {label} | {path.stat().st_size / 1e6:.0f} | {figures} |", flush=True)
