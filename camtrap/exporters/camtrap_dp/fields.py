"""The formats of the identifiers and timestamps that the package's tables share."""

from camtrap.analysis.effort import Deployment
from camtrap.db.results import MediaResult
from camtrap.utils.spreadsheets import escape_formula
from camtrap.utils.time import seconds_to_iso

_MISSING_VALUE_MARKERS = ("NA", "NaN", "nan")


def format_id(name: str) -> str:
    """Escape `name`, so that it is read neither as a missing value nor as a formula."""
    return f"{name}_" if name in _MISSING_VALUE_MARKERS else escape_formula(name)


def format_time(seconds: int, deployment: Deployment) -> str:
    """Return ISO 8601 with the UTC offset of `deployment`."""
    return f"{seconds_to_iso(seconds)}{deployment.spec.utc_offset}"


def format_capture_time(result: MediaResult, deployment: Deployment) -> str:
    """Return `captured_at` with the UTC offset of the file, or else that of `deployment`."""
    captured_at = result.captured_at or ""
    return captured_at if captured_at[19:] else f"{captured_at}{deployment.spec.utc_offset}"
