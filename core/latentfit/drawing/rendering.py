"""Figures as files."""

import io
import re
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
_SALTED_ID = re.compile(rb'(id="|href="#|url\(#)(\w*[0-9a-f]{10})(?=[")])')


def render(figure: "Figure", format: Format) -> bytes:
    """Equal figures give equal bytes."""
    require_known([format], MEDIA_TYPES, "format", "format")
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, dpi=DOTS_PER_INCH, metadata=_UNDATED[format])
    return _renumbered(buffer.getvalue()) if format == "svg" else buffer.getvalue()


def _renumbered(svg: bytes) -> bytes:
    """matplotlib salts an SVG's ids at random, unless a global setting is changed."""
    numbers: dict[bytes, int] = {}
    return _SALTED_ID.sub(
        lambda found: b"%si%d" % (found[1], numbers.setdefault(found[2], len(numbers))), svg
    )
