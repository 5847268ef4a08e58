"""Compares the capture time in a label or box file with an image's."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from camtrap.importers.date_formats import (
    MAX_DATE_LENGTH,
    SPREADSHEET_EPOCH,
    TIME_FIELDS,
    PartialDatetime,
    normalize_date_separators,
    parse_partial_datetime,
    parse_serial_days,
)
from camtrap.utils.time import seconds_to_iso

# Spreadsheets drop or round the seconds.
_TOLERANCE_SECONDS = 60
_UTC_OFFSETS_SECONDS = range(-12 * 3600, 14 * 3600 + 1, 900)


def compare_times(text: str, image_times: Iterable[datetime], duration_seconds: float = 0) -> bool:
    """Return True if `text` confirms one of `image_times`, and False if it is no evidence.

    A date without a time, or a time without a date, can contradict but cannot confirm.

    Args:
        text: The capture time in the label or box file, in any common format.
        image_times: The image's capture time, before and after clock corrections.
        duration_seconds: A video's duration, because some tools record its end.

    Raises:
        ValueError: If `text` contradicts every one of `image_times`, or cannot be parsed.
    """
    image_times = list(image_times)
    if not (text and image_times):
        return False
    for image_time in image_times:
        for row_time, missing_fields in _parse_time(text):
            defaults = {field: getattr(image_time, field) for field in missing_fields}
            with suppress(ValueError):  # The completed date may not exist.
                if _is_same_time(row_time.replace(**defaults), image_time, duration_seconds):
                    return not missing_fields
    raise ValueError(f"its time is {text}, but the image's is {image_times[0]:%Y-%m-%d %H:%M:%S}")


@lru_cache(64)  # A row is compared with every image of the same name.
def _parse_time(text: str) -> list[PartialDatetime]:
    """Return each possible interpretation of `text`."""
    text = normalize_date_separators(text[:MAX_DATE_LENGTH])
    if serial_days := parse_serial_days(text):
        value = SPREADSHEET_EPOCH + timedelta(days=serial_days)
        return [PartialDatetime(value, TIME_FIELDS if text.isdigit() else ())]
    if re.fullmatch(r"1\d{9}", text):  # Unix time.
        text = f"{seconds_to_iso(int(text))}Z"
    with suppress(ValueError):
        return [PartialDatetime(datetime.combine(date.fromisoformat(text), time()), TIME_FIELDS)]
    with suppress(ValueError):
        return [PartialDatetime(datetime.fromisoformat(text))]
    # The order of day and month is unknown unless the year is first, so either order may match.
    orders = ["ymd"] if re.match(r"\d{4}", text) else ["ymd", "mdy", "dmy"]
    interpretations = []
    for order in orders:
        with suppress(ValueError, OverflowError):
            interpretations.append(
                parse_partial_datetime(
                    text,
                    day_first=order == "dmy",
                    year_first=order == "ymd",
                    resolve_zone=_ignore_zone_name,
                )
            )
    if not interpretations:
        raise ValueError(f"its time {text!r} cannot be parsed; write it as 2024-05-31 14:30:00")
    return interpretations


def _ignore_zone_name(zone_name: str | None, offset_seconds: int | None) -> int | None:
    """Use only an explicit offset, because a zone abbreviation is ambiguous."""
    return offset_seconds


def _is_same_time(row_time: datetime, image_time: datetime, duration_seconds: float) -> bool:
    differences = [row_time.replace(tzinfo=None) - image_time.replace(tzinfo=None)]
    if row_time.tzinfo and image_time.tzinfo:
        differences.append(row_time - image_time)
    elif row_time.tzinfo:
        # The camera's UTC offset is unknown, so any valid offset may explain the difference.
        offset_seconds = (image_time.replace(tzinfo=UTC) - row_time).total_seconds()
        if offset_seconds.is_integer() and int(offset_seconds) in _UTC_OFFSETS_SECONDS:
            return True
    return any(
        -_TOLERANCE_SECONDS < difference.total_seconds() < duration_seconds + _TOLERANCE_SECONDS
        for difference in differences
    )
