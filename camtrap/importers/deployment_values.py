"""Parses the dates and coordinates of deployments, and rejects those that are ambiguous."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from camtrap.domain.options import DateOrder
from camtrap.importers.date_formats import (
    DATE_FIELDS,
    MAX_DATE_LENGTH,
    SPREADSHEET_EPOCH,
    normalize_date_separators,
    parse_partial_datetime,
    parse_serial_days,
)
from camtrap.utils.spreadsheets import parse_number
from camtrap.utils.time import SECONDS_PER_DAY, parse_utc_offset

_YEAR_LAST_DATE = re.compile(
    r"\D*(?P<first>\d\d?)(?P<separator>[-/. ])\s*(?P<second>\d\d?)(?P=separator)"
    r"\s*(?:\d{4}|\d\d)(?!\d)"
)
_MAX_MONTH = 12
_VALID_YEARS = range(1900, 3000)
# Hemisphere letters, and the marks for degrees, minutes and seconds.
_COORDINATE_SEPARATOR = re.compile("[A-Z°º'\"\u2032\u2033\u2019\u201d:]")


class LocalTime(NamedTuple):
    """A time on a camera's clock, and that clock's UTC offset if it is known."""

    iso: str | None
    """An ISO 8601 date, or a date and time without an offset. None if the text was empty."""
    utc_offset: str | None


def parse_local_time(text: str, date_order: DateOrder | None, utc_offset: str | None) -> LocalTime:
    """Parse a date with an optional time.

    Args:
        text: A date in any common format, or a spreadsheet's serial date.
        date_order: Resolves a date such as 01/02/2024.
        utc_offset: The offset of the camera's clock, to which a time with an offset is converted.
            If None, the offset in `text` is taken to be the camera's.

    Raises:
        ValueError: If `text` is invalid, incomplete or ambiguous.
    """
    if not (text := text.strip()):
        return LocalTime(None, utc_offset)
    if serial_days := parse_serial_days(text):
        value = SPREADSHEET_EPOCH + timedelta(seconds=round(SECONDS_PER_DAY * serial_days))
        return LocalTime(value.isoformat().removesuffix("T00:00:00"), utc_offset)
    text = normalize_date_separators(text)
    day_first = _is_day_first(text, date_order)
    try:
        value, missing_fields = parse_partial_datetime(
            text[:MAX_DATE_LENGTH], day_first=day_first, resolve_zone=_reject_zone_name
        )
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{text} is not a date such as 2024-05-31 or 2024-05-31 14:30") from error
    if set(missing_fields) & set(DATE_FIELDS) or value.year not in _VALID_YEARS:
        raise ValueError(f"{text} needs a day, a month and a year")
    if missing_fields:
        return LocalTime(value.date().isoformat(), utc_offset)
    if value.tzinfo:
        utc_offset = utc_offset or parse_utc_offset(f"{value:%z}")
        value = value.astimezone(datetime.strptime(utc_offset, "%z").tzinfo)
    return LocalTime(value.replace(tzinfo=None).isoformat(timespec="seconds"), utc_offset)


def find_date_orders(texts: Iterable[str]) -> dict[DateOrder, str]:
    """Return each order that an unambiguous date such as 25/06/2024 shows, with an example."""
    examples = {}
    for text in texts:
        if not (match := _YEAR_LAST_DATE.match(text)):
            continue
        if int(match["first"]) > _MAX_MONTH:
            examples[DateOrder.DAY_FIRST] = text
        elif int(match["second"]) > _MAX_MONTH:
            examples[DateOrder.MONTH_FIRST] = text
    return examples


def parse_degrees(text: str, *, positive: str, negative: str, max_degrees: int) -> float | None:
    """Parse decimal degrees, or degrees, minutes and seconds. Return None for "".

    Args:
        text: A latitude or longitude, with a sign or a hemisphere letter.
        positive: The letter of the positive hemisphere, `N` or `E`.
        negative: The letter of the negative hemisphere, `S` or `W`.
        max_degrees: The largest valid magnitude.

    Raises:
        ValueError: If `text` is not such a coordinate.
    """
    if not text:
        return None
    if "e" in text.lower():
        with suppress(ValueError):  # The letter is either an exponent or a hemisphere.
            text = f"{parse_number(text):f}"
    hemisphere = "".join(re.findall("[A-Z]", text.upper()))
    parts = _COORDINATE_SEPARATOR.sub(" ", text.upper()).split()
    if hemisphere not in ("", positive, negative) or not 1 <= len(parts) <= 3:
        raise ValueError(f"{text} is not degrees {positive} or {negative}")
    degrees = sum(abs(parse_number(part)) / 60**index for index, part in enumerate(parts))
    if degrees > max_degrees:
        raise ValueError(
            f"{text} is past {max_degrees} degrees: give degrees, not a grid reference"
        )
    is_negative = hemisphere == negative or parts[0].startswith(("-", "\N{MINUS SIGN}"))
    return round(-degrees if is_negative else degrees, 7)


def _is_day_first(text: str, date_order: DateOrder | None) -> bool:
    if not (match := _YEAR_LAST_DATE.match(text)):
        return False
    if date_order:
        return date_order == DateOrder.DAY_FIRST
    if match["separator"] == ".":  # Locales that write dots put the day first.
        return True
    first, second = int(match["first"]), int(match["second"])
    if first != second and max(first, second) <= _MAX_MONTH:
        raise ValueError(
            f"{text} could have its day or its month first: write the year first, or give "
            "--date-order (`date_order` in the settings) as dmy or mdy"
        )
    return False


def _reject_zone_name(zone_name: str | None, offset_seconds: int | None) -> int | None:
    if zone_name and (zone_name not in ("UTC", "GMT", "Z") or offset_seconds):
        raise ValueError(f"the time zone name {zone_name!r} can denote several offsets")
    return offset_seconds
