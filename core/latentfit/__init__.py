"""Fit learning models to trial-by-trial expectancy ratings.

The names in `__init__.pyi`, `latentfit.figures` and `latentfit.testing` are the public interface.
"""

import lazy_loader

# Loaded on first use, so that a worker or `latentfit --help` pays only for what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
