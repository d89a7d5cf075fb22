"""Draws as a file that ArviZ opens."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote


class Variable(NamedTuple):
    axes: tuple[str, ...]
    """For draws: those after the chain and the draw."""
    values: Any


def to_netcdf(posterior: Mapping[str, Variable], coordinates: Mapping[str, Variable]) -> bytes:
    # With xarray, it takes a second to import.
    from arviz_base import dict_to_dataset
    from xarray import DataTree

    draws = dict_to_dataset(
        {_name(name): each.values for name, each in posterior.items()},
        dims={_name(name): list(map(_name, each.axes)) for name, each in posterior.items()},
        sample_dims=["chain", "draw"],
    ).assign_coords(
        {_name(name): (list(map(_name, x.axes)), x.values) for name, x in coordinates.items()}
    )
    # Without the time of writing, the same draws give the same file.
    draws.attrs.pop("created_at", None)
    draws.attrs["inference_library"] = "latentfit"
    return bytes(DataTree.from_dict({"posterior": draws}).to_netcdf(engine="h5netcdf"))


def _name(text: str) -> str:
    """A model's label may hold what a name in the file may not, such as a slash."""
    return quote(text, safe=" :[](),=+*")
