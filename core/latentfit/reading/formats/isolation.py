"""Binary formats are parsed in a child process with capped memory.

Their libraries allocate whatever a file declares, and some crash on a damaged one. The child is a
plain subprocess because multiprocessing would run the user's script again, and has no children
inside a pool.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

import psutil

from latentfit.data.errors import InputError, LimitError, TableError
from latentfit.reading.findings import Findings
from latentfit.reading.grid import Grid, Source

Answer = tuple[Grid, Findings] | InputError

_MEMORY_PER_UNPACKED_BYTE = 3
_LEAST_MEMORY = 1 << 29
_SMALL_FILE = 1 << 20
"""After a larger one the child ends, which gives its memory back."""
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "RUST_BACKTRACE": "0",
}


class _Child:
    def __init__(self) -> None:
        self.parent = os.getpid()
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        paths = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TMPDIR": self._folder.name}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **_ENVIRONMENT, **paths},
        )

    @property
    def usable(self) -> bool:
        return self._process.poll() is None

    def ask(self, module: str, source: Source) -> Answer:
        assert self._process.stdin and self._process.stdout
        pickle.dump((module, source), self._process.stdin)
        self._process.stdin.flush()
        answer: Answer = pickle.load(self._process.stdout)
        return answer

    def end(self) -> None:
        with suppress(OSError), self._folder, self._process:
            self._process.kill()


_idle: list[_Child] = []


def read_in_child(module: str, source: Source) -> Grid:
    child, reusable = _idle_child() or _Child(), False
    try:
        answer = child.ask(module, replace(source, findings=Findings()))
        reusable = len(source.content) < _SMALL_FILE and not isinstance(answer, LimitError)
    except (EOFError, OSError, pickle.UnpicklingError) as error:
        raise _too_large(source, "is damaged, or unpacks") from error
    finally:
        if reusable and not _idle:
            _idle.append(child)
        else:
            child.end()
    if isinstance(answer, InputError):
        raise answer
    grid, findings = answer
    source.findings.include(findings)
    return grid


def _idle_child() -> _Child | None:
    with suppress(IndexError):
        # A forked process inherits the list, but the children in it are not its own.
        if (child := _idle.pop()).parent == os.getpid():
            if child.usable:
                return child
            child.end()
    return None


@atexit.register
def _end_idle_children() -> None:
    while child := _idle_child():
        child.end()


def _too_large(source: Source, how: str) -> LimitError:
    return LimitError(
        f"{source.name} {how} past the limit of {source.limits.max_unpacked_bytes:,} bytes "
        "(max_unpacked_bytes). Delete stray cells and unneeded variables, or save it as CSV."
    )


def serve() -> None:
    """The child's loop."""
    warnings.simplefilter("ignore")
    # What a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError):
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


def _answer(module: str, source: Source) -> Answer:
    try:
        _cap_memory(None)
        reader = import_module(module)
        _cap_memory(_MEMORY_PER_UNPACKED_BYTE * source.limits.max_unpacked_bytes + _LEAST_MEMORY)
    except ImportError as error:
        return TableError(f"{source.name} needs a library that cannot be loaded: {error}.")
    try:
        grid = reader.read(source)
        return replace(grid, body=grid.table()), source.findings
    except InputError as error:
        return error
    except MemoryError:
        return _too_large(source, "unpacks")
    # A panic in a library's Rust arrives as a BaseException whose class cannot be imported.
    except BaseException:
        return TableError(
            f"{source.name} looks like {reader.TITLE}, but cannot be read. It may be damaged or "
            "locked by a password. Save it again."
        )


def _cap_memory(more_bytes: int | None) -> None:
    if sys.platform == "linux":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        cap = hard if more_bytes is None else psutil.Process().memory_info().data + more_bytes
        with suppress(ValueError, OverflowError):
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
