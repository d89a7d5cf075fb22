"""Reading a lab's files into the trial table."""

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
