"""Reading a lab's files into the trial table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentfit.reading.archive import pack_folder
    from latentfit.reading.reader import (
        add_covariates,
        header_of,
        read_for_prediction,
        read_trials,
        read_upload,
    )

__all__ = [
    "add_covariates",
    "header_of",
    "pack_folder",
    "read_for_prediction",
    "read_trials",
    "read_upload",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing the options does not import pandas.
    if name in __all__:
        return getattr(import_module("latentfit.reading.reader"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
