"""How long a million rows take to read, and how much memory."""

import multiprocessing
import resource
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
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
    "zip that unpacks to 1.1 GB": ("oversized.zip", write_oversized),
}


def measure(path: Path) -> str:
    started, cpu_started = time.perf_counter(), time.process_time()
    try:
        result = f"{len(read_trials(path).table):,} rows"
    except LimitError:
        result = "refused"
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    return f"{result} | {seconds:.2f} | {cpu_seconds:.2f} | {peak:.0f}"


def main() -> None:
    print("| File | MB | Result | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|---|---|")
    # Every step has a fresh process, so that a peak belongs to one reading alone.
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        for label, (name, write) in CASES.items():
            path = Path(folder) / name
            pool.submit(write, path).result()
            figures = pool.submit(measure, path).result()
            print(f"| {label} | {path.stat().st_size / 1e6:.0f} | {figures} |", flush=True)
