"""The released code, to be measured beside today's."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RELEASE = "a134bb8"
ROOT = Path(__file__).parents[1]
PACKAGES = ("core", "infra", "worker", "api")


@contextmanager
def released(commit: str = RELEASE) -> Iterator[dict[str, str]]:
    """The environment in which a child process imports the release in place of this checkout."""
    archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield {"PYTHONPATH": os.pathsep.join(f"{folder}/{package}" for package in PACKAGES)}
