"""SPSS and Stata files. A value that they declare missing is read as empty."""

import io

import pyreadstat

from latentfit.reading.formats.frames import grid_of_frame
from latentfit.reading.grid import Grid, Source, check_size

TITLE = "an SPSS or Stata file"


def read(source: Source) -> Grid:
    reader = pyreadstat.read_sav if source.content.startswith(b"$FL") else pyreadstat.read_dta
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
