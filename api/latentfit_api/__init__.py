"""The ways in: HTTP routes, web pages, the command line and the HTTP client.

Of the Python names in this package, only `Client` is public.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentfit_api.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `latentfit --help` stays quick.
    if name != "Client":
        raise AttributeError(f"module 'latentfit_api' has no attribute {name!r}")
    from latentfit_api.client import Client

    return Client
