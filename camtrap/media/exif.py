"""Reads an image's capture time, burst position and temperature from its metadata."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any

from PIL import ExifTags, Image

from camtrap.domain.media import STATION_CLOCK, CaptureTime, Tags

_Tag = ExifTags.Base

# Written into the JPEGs saved from streams, where it also selects their content hash.
_STREAM_SOFTWARE = "camtrap stream"

_MAX_ABSOLUTE_CELSIUS = 90

# The plain DateTime tag is omitted: photo editors overwrite it with the time of the edit.
_EXIF_TIME_TAGS = (
    ("exif_original", _Tag.DateTimeOriginal, _Tag.OffsetTimeOriginal),
    ("exif_digitized", _Tag.DateTimeDigitized, _Tag.OffsetTimeDigitized),
)

_DATE_TIME = re.compile(
    r"\s*(\d{4})\D(\d\d?)\D(\d\d?)\D+(\d\d?)\D(\d\d?)\D(\d\d?)(?:\s*(?P<meridiem>[AP])M)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class _ReconyxLayout:
    """The `struct` formats and offsets of one camera family's maker note.

    Attributes:
        time_indexes: The indexes of year, month, day, hour, minute and second in the unpacked time.
        firmware_offsets: The offsets of the firmware's century, year, month and day, each a byte of
            binary-coded decimal.
    """

    signature: bytes
    time_format: str
    time_indexes: tuple[int, ...]
    sequence_format: str
    celsius_format: str
    firmware_offsets: tuple[int, ...]


_RECONYX_LAYOUTS = (
    _ReconyxLayout(
        signature=b"\x01\xf1",
        time_format="<22x6H",
        time_indexes=(5, 3, 4, 2, 1, 0),
        sequence_format="<14x2H",
        celsius_format="<40xh",
        firmware_offsets=(9, 8, 11, 10),
    ),
    _ReconyxLayout(
        signature=b"RECONYXH2",
        time_format="<62x6H",
        time_indexes=(5, 3, 4, 2, 1, 0),
        sequence_format="<54x2H",
        celsius_format="<80xh",
        firmware_offsets=(49, 48, 51, 50),
    ),
    _ReconyxLayout(
        signature=b"RECONYXUF",
        time_format="<59x5BH",
        time_indexes=(5, 4, 3, 2, 1, 0),
        sequence_format="<53x2B",
        celsius_format="<70xh",
        firmware_offsets=(27, 26, 28, 29),
    ),
)


def read_tags(exif: Image.Exif, comment: bytes = b"") -> Tags:
    """Take each value from the first of EXIF, the maker note and the JPEG comment that has it."""
    values = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    candidates = [
        *_parse_standard_tags(values),
        *_parse_maker_note(values.get(_Tag.MakerNote)),
        *_parse_comment(comment),
    ]
    return Tags(
        capture_time=_find_first(tags.capture_time for tags in candidates),
        sequence_number=_find_first(tags.sequence_number for tags in candidates),
        sequence_length=_find_first(tags.sequence_length for tags in candidates),
        temperature_c=_find_first(tags.temperature_c for tags in candidates),
        firmware_date=_find_first(tags.firmware_date for tags in candidates),
    )


def build_stream_exif(captured_at: datetime, nonce: str) -> Image.Exif:
    """Build the tags of a frame saved from a stream. `captured_at` must have a UTC offset."""
    exif = Image.Exif()
    exif[_Tag.Software] = _STREAM_SOFTWARE
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {
            _Tag.DateTimeOriginal: f"{captured_at:%Y:%m:%d %H:%M:%S}",
            _Tag.OffsetTimeOriginal: captured_at.isoformat()[-6:],
            _Tag.ImageUniqueID: nonce,
        }
    )
    return exif


def read_frame_nonce(exif: Image.Exif) -> bytes:
    """Return what distinguishes stream frames with identical pixels, or b"" for other images."""
    if exif.get(_Tag.Software) != _STREAM_SOFTWARE:
        return b""
    return str(exif.get_ifd(ExifTags.IFD.Exif).get(_Tag.ImageUniqueID)).encode()


def parse_exif_datetime(text: object) -> datetime | None:
    """Parse a year-first time with any punctuation. The zeros of an unset clock give None."""
    match = _DATE_TIME.match(str(text))
    if match is None:
        return None
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    if meridiem := match["meridiem"]:
        hour %= 12
        if meridiem.upper() == "P":
            hour += 12
    return build_valid_datetime([year, month, day, hour, minute, second])


def build_valid_datetime(components: list[int]) -> datetime | None:
    """Build a time from year, month, day, hour, minute and second, or None if it is invalid."""
    year, month, day, hour, minute, second = components
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None


def parse_exif_offset(text: object) -> tzinfo | None:
    """Parse a UTC offset such as `+08:00`, or return None if `text` is not one."""
    try:
        return datetime.strptime(str(text).strip("\0 "), "%z").tzinfo
    except ValueError:
        return None


def _find_first[T](values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def _parse_standard_tags(values: Mapping[int, Any]) -> Iterator[Tags]:
    is_stream_frame = values.get(_Tag.Software) == _STREAM_SOFTWARE
    for source, time_tag, offset_tag in _EXIF_TIME_TAGS:
        if timestamp := parse_exif_datetime(values.get(time_tag)):
            timestamp = timestamp.replace(tzinfo=parse_exif_offset(values.get(offset_tag)))
            yield Tags(CaptureTime(timestamp, STATION_CLOCK if is_stream_frame else source))
    with suppress(KeyError, TypeError, ValueError):  # The tag is optional, and often malformed.
        yield _build_temperature_tags(float(values[_Tag.AmbientTemperature]))


def _parse_maker_note(note: object) -> Iterator[Tags]:
    for layout in _RECONYX_LAYOUTS:
        if not (isinstance(note, bytes) and note.startswith(layout.signature)):
            continue
        with suppress(ValueError, IndexError, struct.error):  # A short note gives what it has.
            components = struct.unpack_from(layout.time_format, note)
            if timestamp := build_valid_datetime([components[i] for i in layout.time_indexes]):
                yield Tags(CaptureTime(timestamp, "maker_note"))
            number, length = struct.unpack_from(layout.sequence_format, note)
            yield Tags(sequence_number=number, sequence_length=length)
            [celsius] = struct.unpack_from(layout.celsius_format, note)
            yield _build_temperature_tags(celsius)
            firmware_digits = bytes(note[offset] for offset in layout.firmware_offsets).hex()
            yield Tags(firmware_date=date.fromisoformat(firmware_digits).isoformat())


def _parse_comment(comment: bytes) -> Iterator[Tags]:
    """Parse the `Key: value` lines that Reconyx's RapidFire cameras write."""
    values = dict(re.findall(r"(\w{3}): *([^\r\n]*)", comment.decode("latin-1")))
    if timestamp := parse_exif_datetime(values.get("Dat")):
        yield Tags(CaptureTime(timestamp, "jpeg_comment"))
    if trigger := re.search(r"(?P<number>\d{1,3})/(?P<length>\d{1,3})", values.get("Trg", "")):
        yield Tags(sequence_number=int(trigger["number"]), sequence_length=int(trigger["length"]))
    if temperature := re.match(r"(?P<degrees>-?\d{1,3}) *(?P<unit>[CF])", values.get("Tmp", "")):
        degrees = int(temperature["degrees"])
        celsius = degrees if temperature["unit"] == "C" else (degrees - 32) / 1.8
        yield _build_temperature_tags(celsius)


def _build_temperature_tags(celsius: float) -> Tags:
    return Tags(temperature_c=round(celsius, 1) if abs(celsius) < _MAX_ABSOLUTE_CELSIUS else None)
