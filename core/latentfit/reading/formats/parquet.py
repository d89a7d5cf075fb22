"""Parquet."""

import io

import pandas as pd
from pyarrow import parquet

from latentfit.reading.formats.frames import grid_of_frame
from latentfit.reading.grid import Grid, Source, check_bytes, check_size

TITLE = "a Parquet file"


def read(source: Source) -> Grid:
    about = parquet.read_metadata(io.BytesIO(source.content))
    check_size(about.num_rows, about.num_columns, source.limits)
    unpacked = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
    check_bytes(unpacked, source.name, source.limits)
    table = parquet.ParquetFile(io.BytesIO(source.content)).read(use_threads=False)
    # Whole numbers beside a gap would become floats, and long ids lose their last digits.
    columns = {
        name: column.to_pandas(
            strings_to_categorical=True, integer_object_nulls=True, use_threads=False
        )
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    }
    return grid_of_frame(pd.DataFrame(columns), source.name, source)
