import gc
import os
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import structlog
from click.testing import CliRunner
from hypothesis import settings

from latentfit.report import analysed, page
from latentfit_api.cli import main
from tests.support import odd_models
from tests.support.lab import Lab
from tests.support.plugins import EXAMPLE, declare, example_entry_points, forget_registries
from tests.support.servers import NotInstalledError, postgres_server, program, redis_server
from tests.support.site import Site
from tests.support.warm import WarmLab, warm_context

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# The default takes seconds to colour the traceback of a task that fails on purpose.
structlog.configure([structlog.processors.format_exc_info, structlog.processors.JSONRenderer()])

ROOT = Path(__file__).parent.parent


def pytest_collection_finish():
    gc.freeze()  # Or each full collection walks every library that any test imports.
    gc.set_threshold(10_000)  # As the command does.


@pytest.fixture(scope="session")
def real_data():
    """The folder of real participants' data, which cannot be part of the project."""
    folder = Path(os.environ.get("LATENTFIT_REAL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"No real data in {folder}. Set LATENTFIT_REAL_DATA to their folder.")
    return folder


@contextmanager
def needing_programs():
    """A missing server or browser skips a test, except in CI."""
    try:
        yield
    except NotInstalledError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def installed():
    """Finds a program by name."""

    def find(name):
        with needing_programs():
            return program(name)

    return find


@pytest.fixture(scope="session")
def postgres():
    with needing_programs(), postgres_server() as server:
        yield server


@pytest.fixture(scope="module")
def broker():
    with needing_programs(), redis_server() as server:
        yield server


@pytest.fixture(scope="module")
def redis_url(broker):
    return broker.url


@pytest.fixture
def lab(tmp_path):
    """An installation with SQLite and embedded workers. Nothing runs yet."""
    with WarmLab(tmp_path) as installation:
        yield installation


@pytest.fixture
def fresh_lab(tmp_path):
    """The same, but each command starts a new interpreter."""
    with Lab(tmp_path) as installation:
        yield installation


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    """Runs a command in this process, on `lab`'s store. Its workers are warm forks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("latentfit_infra.logs.configure_logs", lambda service: None)
    forks = SimpleNamespace(get_context=lambda _: warm_context())
    monkeypatch.setattr("latentfit_worker.embedded.multiprocessing", forks)
    runner = CliRunner(env={"LATENTFIT_HOME": str(tmp_path / "home")}, catch_exceptions=False)
    return lambda *arguments: runner.invoke(main, list(map(str, arguments)))


@pytest.fixture
def undrawn(monkeypatch):
    """Reports and folders made in this process get blank figures. Drawing takes seconds."""
    monkeypatch.setattr(page, "_picture", lambda each: page.Picture(each.title, each.caption, ""))
    monkeypatch.setattr(analysed, "_rendered", lambda draw, format: b"")


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """Installs some models, a response and a job kind, here and in child processes.

    Yields the folder of the odd models' switches.
    """
    folder = tmp_path_factory.mktemp("plugins")
    declare(
        folder,
        example_entry_points() | odd_models.ENTRY_POINTS,
        responses={"laplace": "tests.support.laplace:Laplace"},
        kinds={"split-half": "tests.support.split_half:SplitHalf"},
    )
    paths = [str(folder), str(EXAMPLE), str(ROOT)]
    with pytest.MonkeyPatch.context() as patch:
        for path in paths:
            patch.syspath_prepend(path)
        patch.setenv("PYTHONPATH", os.pathsep.join(paths))
        patch.setenv("TEST_SWITCHES", str(folder))
        forget_registries()
        yield folder
    forget_registries()


@pytest.fixture
def site(request, tmp_path):
    """The application in this process: on SQLite, unless the test is marked `on_both_databases`."""
    on_postgres = getattr(request, "param", None) == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with Site(home=tmp_path, database_url=url) as made:
        yield made
