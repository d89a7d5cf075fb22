"""The ways in: HTTP routes, web pages, the command line and the HTTP client.

Of the Python names in this package, only `Client` is public.
"""

import lazy_loader

# Loaded on first use, so that `latentfit --help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
