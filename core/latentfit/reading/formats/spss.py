"""SPSS: sav and zsav."""

import pyreadstat

from latentfit.reading.formats.readstat import read_with
from latentfit.reading.grid import Grid, Source

TITLE = "an SPSS file"


def read(source: Source) -> Grid:
    return read_with(pyreadstat.read_sav, source)
