import gc
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from latentfit.kinds.registry import all_kinds
from latentfit.models.registry import all_models
from latentfit.responses.registry import all_responses
from tests.support import odd_models
from tests.support.lab import Lab
from tests.support.plugins import EXAMPLE, declare, example_entry_points
from tests.support.servers import NotInstalledError, postgres_server, program, redis_server
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


def pytest_collection_finish():
    gc.freeze()  # Or each full collection walks every library that any test imports.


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
    with Lab(tmp_path) as installation:
        yield installation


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
        _forget_registries()
        yield folder
    _forget_registries()


def _forget_registries():
    for registry in (all_models, all_responses, all_kinds):
        registry.cache_clear()


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path):
    """The application in this process, on each kind of database."""
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    with Site(home=tmp_path, database_url=url) as made:
        yield made
