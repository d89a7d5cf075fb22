"""Draws as a file that ArviZ opens."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote


class Variable(NamedTuple):
    axes: tuple[str, ...]
    """For draws: those after the chain and the draw."""
    values: Any


def to_netcdf(
    posterior: Mapping[str, Variable],
    coordinates: Mapping[str, Variable],
    **groups: Mapping[str, Variable],
) -> bytes:
    """Each group gets the coordinates of its own axes."""
    # With xarray, it takes a second to import.
    from arviz_base import dict_to_dataset
    from xarray import DataTree

    tree = {}
    for group, variables in {"posterior": posterior, **groups}.items():
        axes = {axis for each in variables.values() for axis in each.axes}
        own = {name: each for name, each in coordinates.items() if axes.issuperset(each.axes)}
        tree[group] = draws = dict_to_dataset(
            {_name(name): each.values for name, each in variables.items()},
            dims={_name(name): list(map(_name, each.axes)) for name, each in variables.items()},
            sample_dims=["chain", "draw"],
            check_conventions=False,  # It would warn of more chains than draws.
        ).assign_coords(
            {_label(name, x): (list(map(_name, x.axes)), x.values) for name, x in own.items()}
        )
        # Without the time of writing, the same draws give the same file.
        draws.attrs.pop("created_at", None)
        draws.attrs["inference_library"] = "latentfit"
    return bytes(DataTree.from_dict(tree).to_netcdf(engine="h5netcdf"))


def _label(name: str, coordinate: Variable) -> str:
    """With a space in its name, one that is not its own axis would be read back as draws."""
    return _name(name) if coordinate.axes == (name,) else _name(name).replace(" ", "%20")


def _name(text: str) -> str:
    """A model's label may hold what a name in the file may not, such as a slash."""
    return quote(text, safe=" :[](),=+*")
