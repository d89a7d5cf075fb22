"""Real processes that start at once, as forks of one that has the libraries loaded.

A fresh interpreter needs about 4 s for that. Tests of starting up use the plain `Lab`.
"""

import multiprocessing
import os
import runpy
import signal
import sys
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

from tests.support.lab import Lab
from tests.support.plugins import forget_registries
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


@cache
def warm_context():
    forkserver.set_forkserver_preload(["tests.support.preloaded"])
    with patch.dict(os.environ, PYTHONPATH=str(ROOT)):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


class WarmLab(Lab):
    def launch(self, module, arguments, environment, stdout, stderr):
        return _Fork(module, arguments, environment, self.folder, stdout, stderr)


class _Fork:
    """As much of `subprocess.Popen` as a lab uses."""

    def __init__(self, *command):
        self._process = warm_context().Process(target=_run, args=command)
        self._process.start()
        self.pid = self._process.pid
        until(lambda: self.poll() is not None or _leads_a_group(self.pid), pause=0.01)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, f"It still runs after {timeout} s."
        return self.poll()


def _leads_a_group(pid):
    try:
        return os.getpgid(pid) == pid
    except ProcessLookupError:
        return False


def _run(module, arguments, environment, folder, stdout, stderr):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in ((1, stdout), (2, stderr)):
        with path.open("a") as file:
            os.dup2(file.fileno(), number)
    forget_registries()
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)
