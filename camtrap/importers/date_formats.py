"""The date formats of spreadsheets and cameras, which occur in label files and field sheets."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from camtrap.utils.spreadsheets import parse_number

SPREADSHEET_EPOCH = datetime(1899, 12, 30)
DATE_FIELDS = ("year", "month", "day")
TIME_FIELDS = ("hour", "minute", "second")
MAX_DATE_LENGTH = 100

# A field is missing from a text if parsing with these two defaults gives different values.
_PROBE_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3, 1))


class PartialDatetime(NamedTuple):
    """A date, a time or both. The missing fields of `value` are arbitrary."""

    value: datetime
    missing_fields: tuple[str, ...] = ()


def normalize_date_separators(text: str) -> str:
    """Rewrite EXIF's `2024:05:31` and the East Asian `2024年5月31日` with hyphens."""
    return re.sub(r"^(\d{4})[:年](\d\d?)[:月](\d\d?)日?", r"\1-\2-\3", text)


def parse_serial_days(text: str) -> float | None:
    """Return the days since SPREADSHEET_EPOCH if `text` is a serial date from 1982 to 2091."""
    return parse_number(text) if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text) else None


def parse_partial_datetime(
    text: str,
    *,
    day_first: bool,
    year_first: bool = False,
    resolve_zone: Callable[[str | None, int | None], int | None],
) -> PartialDatetime:
    """Parse any format that dateutil recognizes.

    Args:
        text: A date, a time or both.
        day_first: Whether the day precedes the month in an ambiguous date.
        year_first: Whether the year is first in an ambiguous date.
        resolve_zone: Returns the UTC offset in seconds for the zone name and offset in `text`.

    Raises:
        ValueError: If `text` cannot be parsed.
        OverflowError: If a number in `text` is too large.
    """
    from dateutil import parser  # Commands that read no dates start faster without it.

    value, probe = (
        parser.parse(
            text, default=default, dayfirst=day_first, yearfirst=year_first, tzinfos=resolve_zone
        )
        for default in _PROBE_DEFAULTS
    )
    missing_fields = tuple(
        field for field in DATE_FIELDS if getattr(value, field) != getattr(probe, field)
    )
    if value.hour != probe.hour:
        missing_fields += TIME_FIELDS
    return PartialDatetime(value, missing_fields)
