"""Figures as files."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from latentfit.data.selection import require_known

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Format = Literal["svg", "pdf", "png"]
MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf", "png": "image/png"}
DOTS_PER_INCH = 200

_UNDATED: dict[str, dict[str, Any]] = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
    "png": {},
}
# Text stays text, which publishers ask for, and an SVG's ids are not salted at random.
_SAVING: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "0"}
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def saving() -> Iterator[None]:
    """matplotlib takes these settings only from its global ones, so threads must take turns."""
    from matplotlib import rc_context

    with _ONE_AT_A_TIME, rc_context(_SAVING):
        yield


def render(figure: "Figure", format: Format) -> bytes:
    """Equal figures give equal bytes."""
    require_known([format], MEDIA_TYPES, "format", "format")
    buffer = io.BytesIO()
    with saving():
        figure.savefig(buffer, format=format, dpi=DOTS_PER_INCH, metadata=_UNDATED[format])
    return buffer.getvalue()
