"""The error for a user's mistake, and the checks that raise it."""

from collections.abc import Collection
from numbers import Integral


class DataError(ValueError):
    """Something in the user's files or options needs fixing, and the message says what."""


class IdleOption(DataError):
    """An option that would do nothing, given the others or the data."""

    def __init__(self, option: str, reason: str) -> None:
        super().__init__(option, reason)
        self.option, self.reason = option, reason

    def __str__(self) -> str:
        return f"{self.reason} Leave `{self.option}` out."


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise DataError(f"{name}={value!r} is unknown. Use one of: {', '.join(map(str, choices))}.")


def check_whole(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise DataError(f"{name} must be a whole number of {minimum} or more, not {value!r}.")
    return int(value)


def check_version(what: str, found: object, supported: int) -> None:
    if found != supported:
        raise DataError(
            f"This {what} has format version {found}, and this lit_batching reads version "
            f"{supported}. Upgrade lit_batching."
        )
