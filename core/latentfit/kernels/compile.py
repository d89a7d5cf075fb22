"""The one way in which kernels are compiled and cached."""

import hashlib
import inspect
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_OWN_IMPORT = re.compile(rb"^from latentfit\.([\w.]+) import", re.MULTILINE)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile with numba on first use, as `@kernel` or with njit's options: `@kernel(...)`.

    A kernel releases the GIL, and divides by zero as NumPy does. Import its callees and constants
    by `from latentfit.<module> import <name>`, which is how the cache knows to watch them.
    """

    def decorate(plain: Function) -> Function:
        # Left unset, fastmath would be inherited from whichever caller is compiled first.
        defaults = {"nogil": True, "error_model": "numpy", "fastmath": False}
        compiled = numba.njit(**{**defaults, **options})(plain)
        if not numba.config.DISABLE_JIT:
            _cache_on_disk(compiled, Path(inspect.getfile(plain)))
        return cast(Function, compiled)

    return decorate if function is None else decorate(function)


def _cache_on_disk(compiled: Any, source: Path) -> None:
    # numba has no public way to do either of these for some kernels only: a cache locator is set
    # for the whole process, users' own kernels included. Hence the pin on its minor version.
    # It raises where no folder is writable. Each process then compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
        # numba watches only the kernel's own file, and would keep an edited callee's old code.
        compiled._cache._cache_file._source_stamp = _stamp(source)
        # Only this is compared before an old index is unpickled, whose classes may be gone.
        compiled._cache._cache_file._version = numba.__version__, _stamp(source)
        # A folder that passed numba's check can still be full, or hold another user's files.
        compiled._cache._guard_against_spurious_io_errors = partial(suppress, OSError)


@cache
def _stamp(source: Path) -> bytes:
    """A hash of a file and of all that it imports from latentfit, however indirectly."""
    texts: dict[Path, bytes] = {}
    pending = [source]
    while pending:
        path = pending.pop()
        if path not in texts and path.is_file():
            texts[path] = path.read_bytes()
            modules = (name.decode() for name in _OWN_IMPORT.findall(texts[path]))
            pending += [_PACKAGE / f"{module.replace('.', '/')}.py" for module in modules]
    return hashlib.sha256(b"".join(texts.values())).digest()


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause. numba sends this event for a real compilation, not for a cache load."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("latentfit."):
            self.announced = True
            logging.getLogger("latentfit").warning(
                "Compiling the models for this computer. It takes some seconds, and is done once."
            )

    def on_end(self, ended: Any) -> None:
        """There is nothing to add."""


event.register("numba:compile", _Announcer())
