import ast
import json
import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.servers import NotInstalledError, program

ROOT = Path(__file__).parents[2]
LAYERS = ("core", "infra", "worker", "api")
SECRETS = {"POSTGRES_PASSWORD": "one", "REDIS_PASSWORD": "two"}


@pytest.fixture
def compose(installed):
    try:
        command = [program("docker-compose")]
    except NotInstalledError:
        command = [installed("docker"), "compose"]

    def config(*files, **variables):
        named = [part for file in ("docker-compose.yml", *files) for part in ("--file", file)]
        return subprocess.run(
            [*command, *named, "--env-file", os.devnull, "config", "--format=json"],
            cwd=ROOT,
            env={"PATH": os.environ["PATH"], "HOME": os.environ.get("HOME", ""), **variables},
            capture_output=True,
            text=True,
        )

    return config


def published(answer):
    assert answer.returncode == 0, answer.stderr
    services = json.loads(answer.stdout)["services"]
    assert all("healthcheck" in service for service in services.values())
    return {name: s["ports"][0]["host_ip"] for name, s in services.items() if "ports" in s}


def test_the_compose_file_has_no_default_secret_and_publishes_only_the_api(compose):
    for secret in SECRETS:
        answer = compose(**{**SECRETS, secret: ""})
        assert (answer.returncode != 0, secret in answer.stderr) == (True, True)
    assert published(compose(**SECRETS)) == {"api": "127.0.0.1"}
    remote = compose("infra/compose.remote-workers.yml", **SECRETS, PRIVATE_ADDRESS="127.0.0.2")
    assert published(remote) == {"api": "127.0.0.1", "redis": "127.0.0.2", "postgres": "127.0.0.2"}


def test_the_wheel_holds_every_file_of_the_four_packages(installed, tmp_path):
    subprocess.run(
        [installed("uv"), "build", "-q", "--wheel", "-o", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    sources = {
        path.relative_to(ROOT / layer).as_posix()
        for layer in LAYERS
        for path in (ROOT / layer).glob("latentfit*/**/*.*")
        if "__pycache__" not in path.parts
    }
    assert len(sources) > 100
    assert sources <= packed


def test_the_lock_files_name_no_host():
    for lock in ("requirements.lock", "requirements-dev.lock"):
        assert "://" not in (ROOT / lock).read_text()


def declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {canonicalize_name(r.name): r for r in map(Requirement, project["dependencies"])}


def test_a_worker_starts_without_the_slow_libraries_that_few_steps_need():
    slow = ["scipy.stats", "scipy.optimize", "matplotlib", "pybads", "arviz_stats", "docx"]
    code = f"import sys, latentfit_worker.embedded; print(sys.modules.keys() & {slow})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_whatever_is_imported_is_declared():
    modules = set()
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    others = {m for m in modules - sys.stdlib_module_names if not m.startswith("latentfit")}
    providers, names = packages_distributions(), set(declared())
    assert len(others) > 30
    assert not {m for m in others if names.isdisjoint(map(canonicalize_name, providers[m]))}


@pytest.mark.parametrize("lock", ["requirements.lock", "requirements-dev.lock"])
def test_the_locks_hold_what_is_declared(lock):
    lines = (ROOT / lock).read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    for name, wanted in declared().items():
        versions = [each.version for pin in pins if pin.name == name for each in pin.specifier]
        assert versions and all(version in wanted.specifier for version in versions), name
