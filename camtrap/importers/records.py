"""The rows that every label importer returns, and parsers for their values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from camtrap.domain.boxes import Box
from camtrap.domain.detections import BY_MODEL, BY_PERSON
from camtrap.domain.labels import Label
from camtrap.utils.spreadsheets import parse_number

MAX_COUNT = 1_000_000

# Detectors write boxes that extend slightly past the image.
_MIN_COORDINATE = -0.1
_MAX_COORDINATE = 1.1
_MANUAL_LABEL_SOURCES = ("", BY_PERSON, "human", "manual")


@dataclass(frozen=True, slots=True)
class LabelRow:
    """A label, and whatever its file says about which image or video it belongs to."""

    location: str
    """The row's position in its file, such as `line 3`, for messages."""
    label: Label
    file: str = ""
    """A path, possibly from another computer."""
    media_id: str = ""
    camera: str = ""
    station: str = ""
    capture_time: str = ""
    """As it was written. A row whose time contradicts the image is not applied."""
    scientific_name: str | None = None
    name_is_path: bool = False
    """Whether the label's name is a path, of which one directory is the species."""
    root_directory: str = ""
    """The name of the directory that `file` is relative to, if the format records it."""


class ParsedLabels(NamedTuple):
    """The result of reading one file or directory of labels."""

    rows: list[LabelRow]
    errors: list[str]
    """One message for each row that could not be parsed."""
    warnings: Sequence[str] = ()
    """Values that are not stored, although their rows are."""


def parse_label_source(text: str) -> str:
    """Return BY_MODEL for camtrap, BY_PERSON for a manual label, or else `text` as a tool name."""
    if text.casefold() == BY_MODEL or text.startswith("camtrap "):
        return BY_MODEL
    return BY_PERSON if text.casefold() in _MANUAL_LABEL_SOURCES else text


def parse_count(text: str) -> int | None:
    """Parse an individual count. Return None for "" or 0, which Timelapse writes when unset.

    Raises:
        ValueError: If `text` is ambiguous, or is not an integer from 0 to MAX_COUNT.
    """
    if not text:
        return None
    if match := re.fullmatch(r"([1-9]\d{0,2})[.,]000", text):
        raise ValueError(f"the count {text} is ambiguous; write {match[1]} or {match[1]}000")
    has_thousands_separators = re.fullmatch(r"[1-9]\d{0,2}([.,'\s]\d{3})+", text)
    count = parse_number(re.sub(r"\D", "", text) if has_thousands_separators else text)
    if not count.is_integer() or not 0 <= count <= MAX_COUNT:
        raise ValueError(f"the count must be a whole number from 0 to {MAX_COUNT:,}, got {text!r}")
    return int(count) or None


def parse_box(coordinates: Sequence[float]) -> Box:
    """Convert normalized x, y, width and height to a box that is clipped to the image.

    Raises:
        ValueError: If the coordinates are not normalized, or the clipped box is empty.
    """
    x, y, width, height = coordinates
    corners = (x, y, x + width, y + height)
    left, top, right, bottom = (min(max(corner, 0.0), 1.0) for corner in corners)
    is_normalized = all(_MIN_COORDINATE <= value <= _MAX_COORDINATE for value in coordinates)
    if not (is_normalized and right > left and bottom > top):
        raise ValueError(
            "its box must be left, top, width and height, as fractions of the picture, "
            f"got {list(coordinates)}"
        )
    return Box(left, top, round(right - left, 6), round(bottom - top, 6))


def parse_confidence(text: str) -> float | None:
    """Parse a fraction or a percentage. Return None for "".

    Raises:
        ValueError: If `text` is not a number from 0 to 1, or from 0% to 100%.
    """
    if not text:
        return None
    confidence = parse_number(text.rstrip("% "))
    if text.endswith("%"):
        confidence /= 100
    if not 0 <= confidence <= 1:
        raise ValueError(f"the confidence must be from 0 to 1, got {text!r}")
    return confidence
