"""What tests/support/warm.py loads once for all its processes."""

import gc
from importlib import import_module

import latentfit
from latentfit_api.http.server import _load_ahead
from tests.support.studies import INPUTS, QUICK

OF_COMMANDS = ("latentfit_api.cli", "latentfit_api.cli.local", "alembic.command", "psycopg")
OF_STEPS = ("arviz_stats.base", "formulaic", "pybads")

_load_ahead()
for name in (*OF_COMMANDS, *OF_STEPS):
    import_module(name)
# The first fit and the first figure set up numba and the fonts.
_fitted = latentfit.fit(INPUTS / "clean.csv", ["rescorla-wagner"], participants=["7"], **QUICK)
_fitted.report()
gc.freeze()
