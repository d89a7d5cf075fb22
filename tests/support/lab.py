"""One installation of latentfit, run as real processes."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from latentfit_api import Client
from latentfit_infra.database import Database
from latentfit_infra.settings import Settings
from tests.support.waiting import free_port, listens, until

MODULE = "latentfit_api"


class Lab(contextlib.ExitStack):
    """Keyword arguments are settings. Leaving the `with` block ends every process it started."""

    def __init__(self, folder, **settings):
        super().__init__()
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.settings = {"home": self.folder / "home", **settings}
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("LATENTFIT_")}
        self.environment |= {f"LATENTFIT_{k.upper()}": str(v) for k, v in self.settings.items()}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / "log.txt"

    def run(self, *arguments, check=True, **environment):
        streams = [self.folder / f".{name}" for name in ("stdout", "stderr")]
        for stream in streams:
            stream.write_bytes(b"")
        words = list(map(str, arguments))
        process = self.launch(MODULE, words, self.environment | environment, *streams)
        self.callback(kill, process)
        code = process.wait()
        done = subprocess.CompletedProcess(words, code, *(s.read_text("utf-8") for s in streams))
        assert not check or code == 0, done.stderr
        return done

    def start(self, *arguments, module=MODULE, **environment):
        words = list(map(str, arguments))
        self.log.touch()
        process = self.launch(module, words, self.environment | environment, self.log, self.log)
        self.callback(kill, process)
        return process

    def launch(self, module, arguments, environment, stdout, stderr):
        with stdout.open("a") as out, stderr.open("a") as errors:
            return subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                env=environment,
                cwd=self.folder,
                stdout=out,
                stderr=errors,
                start_new_session=True,
                # A shell's background job ignores Ctrl-C, and its children would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def serve(self, *arguments, **options):
        process = self.start("serve", "--port", self.port, *arguments, **options)

        def has_started():
            assert process.poll() is None, self.log.read_text()
            return listens(self.port)

        until(has_started)
        httpx.get(f"{self.url}/health", timeout=120).raise_for_status()
        return process

    def add_user(self, name, *flags):
        return self.run("user", "add", name, *flags).stdout.strip()

    def client(self, token=None):
        return self.enter_context(Client(self.url, token))

    def database(self):
        database = Database(Settings(**self.settings))
        database.migrate()
        self.callback(database.close)
        return database


def kill(process):
    """SIGKILL for a process that `Lab.start` started, and for its children."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
