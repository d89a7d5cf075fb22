"""Stata: dta."""

import pyreadstat

from latentfit.reading.formats.readstat import read_with
from latentfit.reading.grid import Grid, Source

TITLE = "a Stata file"


def read(source: Source) -> Grid:
    return read_with(pyreadstat.read_dta, source)
