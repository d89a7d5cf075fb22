"""How a contract is stated."""

from collections.abc import Iterator
from contextlib import contextmanager


class _BreachError(AssertionError):
    """A rule, without whose it is."""


@contextmanager
def contract_of(noun: str) -> Iterator[None]:
    try:
        yield
    except _BreachError as rule:
        raise AssertionError(f"The {noun} breaks its contract: {rule}.") from None


def require(holds: object, rule: str) -> None:
    if not holds:
        raise _BreachError(rule)
