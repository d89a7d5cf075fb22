"""What SPSS and Stata files share. A value that they declare missing is read as empty."""

import io
from collections.abc import Callable
from typing import Any

from latentfit.reading.formats.frames import grid_of_frame
from latentfit.reading.grid import Grid, Source
from latentfit.reading.limits import check_size


def read_with(reader: Callable[..., Any], source: Source) -> Grid:
    limits = source.limits
    _, about = reader(io.BytesIO(source.content), metadataonly=True)
    width = about.number_columns
    check_size(about.number_rows or 0, width, limits)
    # Some files do not declare their length, and are read just far enough to be refused.
    most = 0 if about.number_rows else min(limits.max_rows, limits.max_cells // width) + 1
    frame, about = reader(io.BytesIO(source.content), row_limit=most)
    singles = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    frame = frame.astype(dict.fromkeys(singles, "float32"))
    return grid_of_frame(frame, source.name, source, about.variable_value_labels)
