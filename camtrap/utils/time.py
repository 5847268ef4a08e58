"""Parsing of the times, durations and UTC offsets that users type, and conversion to seconds."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Literal

from camtrap.errors import CamtrapError

SECONDS_PER_DAY = 86_400

_EPOCH = datetime(1970, 1, 1)
_USER_TIME = re.compile(
    r"(?P<year>\d{4})\D(?P<month>\d\d?)\D(?P<day>\d\d?)"
    r"(?:[T ,]+(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
    r"\s*(?P<meridiem>[AP]M)?)?"
    r"(?:Z|[-+]\d\d:?\d\d)?",
    re.IGNORECASE,
)
# By the keyword of `timedelta`.
_UNIT_PATTERNS = {
    "days": "d(ays?)?",
    "hours": "h((ou)?rs?)?",
    "minutes": "m(in(ute)?s?)?",
    "seconds": "s(ec(ond)?s?)?",
}
_DURATION = re.compile(
    "".join(
        rf"(?:(?P<{unit}>\d{{1,9}}(?:\.\d+)?) *{pattern},? *)?"
        for unit, pattern in _UNIT_PATTERNS.items()
    ),
    re.IGNORECASE,
)
_MINUS_SIGNS = ("-", "\N{MINUS SIGN}", "\N{EN DASH}")
_UTC_OFFSET = re.compile(
    r"(?P<sign>[-+]?)(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d)(?::00)?|[.,](?P<fraction>\d\d?))?"
)


def parse_user_time(text: str, whole_day: Literal["start", "end"] | None) -> datetime:
    """Parse a year-first date and time as a camera's local time, ignoring any UTC offset.

    Args:
        text: Such as `2024-05-31 14:30`.
        whole_day: Which end of its day a date without a time denotes. If None, a time is required.

    Raises:
        CamtrapError: If `text` is not such a time.
    """
    match = _USER_TIME.fullmatch(text.strip())
    if not (match and (match["hour"] or whole_day)):
        raise CamtrapError(f"write the time {text} with its year first, as 2024-05-31 14:30:00")
    default = time.max if whole_day == "end" else time.min
    hour = int(match["hour"] or default.hour)
    if match["meridiem"]:
        hour %= 12
        if match["meridiem"].upper() == "PM":
            hour += 12
    minute = int(match["minute"] or default.minute)
    second = int(match["second"] or default.second)
    year, month, day = map(int, match.group("year", "month", "day"))
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError as error:
        raise CamtrapError(f"{text}: {error}") from None


def parse_time_shift(text: str) -> timedelta:
    """Parse a signed duration such as `+12h`, `-1d 30m` or `1:30`, or raise CamtrapError."""
    duration = text.strip()
    is_negative = duration.startswith(_MINUS_SIGNS)
    if is_negative or duration.startswith("+"):
        duration = duration[1:].strip()
    duration = re.sub(
        r"(\d+):(\d\d)(?::(\d\d))?$",
        lambda match: f"{match[1]}h{match[2]}m{match[3] or 0}s",
        duration,
    )
    if not (duration and (match := _DURATION.fullmatch(duration))):
        raise CamtrapError(
            f"write the shift {text} as +12h or '-1d 2h 30m'; for a wrong year, use --starts-at"
        )
    shift = timedelta(**{unit: float(match[unit] or 0) for unit in _UNIT_PATTERNS})
    return -shift if is_negative else shift


def parse_utc_offset(value: object) -> str:
    """Convert an offset such as `-08:00`, `0200`, `5.5` or `UTC+2` to the form `+HH:MM`.

    Raises:
        ValueError: If `value` is no such offset. The caller's message names it.
    """
    text = str(value).strip().lower().replace("\N{MINUS SIGN}", "-")
    match = _UTC_OFFSET.fullmatch(re.sub(r"^(utc|gmt|z)|\s", "", text) or "0")
    if not (text and match) or int(match["hours"]) > 23:
        raise ValueError('write the offset as "-08:00" or "+05:30"')
    minutes = int(match["minutes"] or 60 * float(f"0.{match['fraction'] or 0}"))
    return f"{match['sign'] or '+'}{int(match['hours']):02}:{minutes:02}"


def datetime_to_seconds(local_time: datetime | None) -> int | None:
    """Return the seconds from 1970 to `local_time`, ignoring its UTC offset, or None for None."""
    return None if local_time is None else int(local_time.replace(tzinfo=UTC).timestamp())


def seconds_to_iso(seconds: float) -> str:
    """Format seconds since 1970 as ISO 8601 without a UTC offset."""
    return (_EPOCH + timedelta(seconds=int(seconds))).isoformat()


def iso_to_seconds(text: str) -> int:
    """Return the seconds from 1970 to an ISO 8601 date or time, ignoring its UTC offset."""
    return int((datetime.fromisoformat(text[:19]) - _EPOCH).total_seconds())
