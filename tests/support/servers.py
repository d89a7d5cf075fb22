"""Redis and PostgreSQL: in containers where a Docker engine answers, else from local binaries."""

import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
import uuid
from contextlib import contextmanager
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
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


class Redis:
    def __init__(self, port, start, kill):
        self.url = f"redis://127.0.0.1:{port}/0"
        self._port, self._start, self._kill = port, start, kill
        until(lambda: listens(port))

    @contextmanager
    def outage(self):
        """It is killed, and comes back empty when the block ends."""
        self._kill()
        try:
            yield
        finally:
            self._start()
            until(lambda: listens(self._port))


@contextmanager
def redis_server():
    port = free_port()
    if docker_answers():
        with container("redis:7-alpine", 6379, port) as box:
            yield Redis(port, box.start, lambda: (box.kill("SIGKILL"), box.wait()))
        return
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    started = []

    def start():
        started.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))

    def kill():
        started[-1].kill()
        started[-1].wait()

    start()
    try:
        yield Redis(port, start, kill)
    finally:
        kill()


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


@contextmanager
def tls_proxy(upstream, folder, added_headers):
    """Ends TLS in front of `upstream`, and keeps the Host. Yields its URL and what trusts it."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    files = ["-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    _run([program("openssl"), "req", "-x509", *subject, *files], stderr=subprocess.DEVNULL)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)

    class Forwarding(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            sent = {"headers": dict(self.headers) | added_headers, "content": body}
            answer = httpx.request(self.command, upstream + self.path, timeout=120, **sent)
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.multi_items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST = forward  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Forwarding) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield (
                f"https://localhost:{server.server_port}",
                ssl.create_default_context(cafile=certificate),
            )
        finally:
            server.shutdown()
