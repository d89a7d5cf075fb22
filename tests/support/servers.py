"""Redis and PostgreSQL: in containers where a Docker engine answers, else from local binaries."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import psycopg

from tests.support.waiting import free_port, listens, until

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


class NotInstalledError(Exception):
    pass


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = os.pathsep.join(
        map(str, [TOOLS, Path(sys.executable).parent, *debian, os.environ["PATH"]])
    )
    if found := shutil.which(name, path=folders):
        return found
    raise NotInstalledError(f"{name} is not installed. scripts/test installs it.")


@cache
def docker_answers():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def container(image, inner_port, port, **environment):
    from testcontainers.core.container import DockerContainer

    made = DockerContainer(image).with_envs(**environment)
    # It has no password, so on loopback alone. A fixed port, so that it survives a restart.
    made.ports[f"{inner_port}/tcp"] = ("127.0.0.1", port)
    with made as running:
        yield running.get_wrapped_container()


def crash(box):
    """Docker's own restart would ask the server to stop cleanly."""
    box.kill("SIGKILL")
    box.wait()
    box.start()


@contextmanager
def redis_server():
    """Yields its URL."""
    port = free_port()
    if docker_answers():
        with container("redis:7-alpine", 6379, port):
            until(lambda: listens(port))
            yield f"redis://127.0.0.1:{port}/0"
        return
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            until(lambda: listens(port))
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.terminate()


class Postgres:
    def __init__(self, port, restart, run_tool, owner=None):
        self.owner = owner
        """Its user's id. None in a container, which sees no file of this machine."""
        self.url = f"postgresql://postgres@127.0.0.1:{port}"
        self._restart, self.run_tool = restart, run_tool
        until(self._answers)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"

    def restart(self):
        self._restart()
        until(self._answers)

    def _answers(self):
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True


def _run(command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


@contextmanager
def postgres_server():
    port = free_port()
    if docker_answers():
        with container("postgres:17-alpine", 5432, port, POSTGRES_HOST_AUTH_METHOD="trust") as box:

            def in_container(name, *arguments, **options):
                command = ["docker", "exec", "-i", box.id, name, "-U", "postgres", *arguments]
                return _run(command, **options)

            yield Postgres(port, lambda: crash(box), in_container)
        return

    def locally(name, *arguments, **options):
        address = ["-h", "127.0.0.1", "-p", str(port), "-U", "postgres"]
        return _run([program(name), *address, *arguments], **options)

    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        account = {"user": "nobody"} if os.geteuid() == 0 else {}
        if account:
            shutil.chown(folder, "nobody")

        def as_owner(name, *arguments):
            _run([program(name), "-D", f"{folder}/data", *arguments], cwd=folder, **account)

        as_owner("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        options = ["-l", f"{folder}/log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}"]
        as_owner("pg_ctl", *options, "start")
        try:
            # "immediate" is a crash: no checkpoint, and recovery on the way up.
            restart = partial(as_owner, "pg_ctl", *options, "-m", "immediate", "restart")
            yield Postgres(port, restart, locally, Path(folder).stat().st_uid)
        finally:
            as_owner("pg_ctl", "-m", "immediate", "stop")
