"""JSON that may hold NumPy arrays, as bytes. Unpacking runs no code."""

import json
import zlib
from typing import Any

import numpy as np
import pandas as pd

_ARRAY = "__array__"


def serialised(content: Any) -> bytes:
    """A line of JSON, and then the arrays' bytes. Equal content gives equal bytes."""
    buffers: list[bytes] = []
    size = 0

    def set_aside(value: Any) -> Any:
        nonlocal size
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"A {type(value).__name__} is neither JSON nor an array of numbers.")
        buffers.append(value.tobytes())
        start, size = size, size + value.nbytes
        return {_ARRAY: [value.dtype.str, value.shape, start]}

    line = json.dumps(content, default=set_aside).encode()
    return b"".join([line, b"\n", *buffers])


def pack(content: Any) -> bytes:
    plain = serialised(content)
    # Draws shrink by a sixth, which would take a fifth of a population fit's time.
    mostly_arrays = plain.index(b"\n") < len(plain) / 4
    return zlib.compress(plain, level=0 if mostly_arrays else 1)


def unpack(packed: bytes) -> Any:
    line, _, data = zlib.decompress(packed).partition(b"\n")

    def restored(entry: dict[str, Any]) -> Any:
        if not isinstance(entry.get(_ARRAY), list):
            return entry
        kind, shape, start = entry[_ARRAY]
        return np.frombuffer(data, kind, int(np.prod(shape)), start).reshape(shape).copy()

    return json.loads(line, object_hook=restored if _ARRAY.encode() in line else None)


def to_columns(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table as JSON that keeps its types."""
    return [
        {
            "name": label,
            "dtype": str(values.dtype),
            "values": values.astype(object).where(values.notna(), None).tolist(),
        }
        for label, values in table.items()
    ]


def from_columns(columns: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame({c["name"]: _column(c["values"], c["dtype"]) for c in columns}, copy=False)


def _column(values: list[Any], dtype: Any) -> Any:
    """An array needs no aligning, but only a Series keeps pandas from guessing an object's type."""
    return pd.Series(values, dtype=dtype) if dtype == "object" else pd.array(values, dtype=dtype)
