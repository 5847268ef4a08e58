"""The error that commands report to the user in one line, and the formatting of its causes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Importing pydantic would slow down `--help`.
    from pydantic import ValidationError


class CamtrapError(Exception):
    """An error that the user can correct. The message is one line that names the cause."""


def format_validation_error(error: ValidationError | UnicodeDecodeError) -> str:
    """Return the first error in a validated file as `dotted.key: reason`.

    The invalid value is omitted, because it may be a secret or an entire document.
    """
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 text: save it again with the encoding UTF-8"
    details = error.errors()[0]
    reason = details["msg"].removeprefix("Value error, ")
    if details["type"] == "extra_forbidden":
        reason = "no such setting"
    key = ".".join(map(str, details["loc"]))
    return f"{key}: {reason}" if key else reason
