"""The values that options and settings can have."""

from dataclasses import dataclass
from enum import StrEnum


class Context(StrEnum):
    """Which of a camera's other frames a frame is scored against."""

    NONE = "none"
    PAST = "past"
    FULL = "full"


class ExportKind(StrEnum):
    """The formats of `camtrap export`."""

    DETECTIONS = "detections"
    MEGADETECTOR = "megadetector"
    EVENTS = "events"
    CAMTRAP_DP = "camtrap-dp"
    CAMTRAPR = "camtrapr"
    RELATIONS = "relations"
    ZONES = "zones"
    TOGETHER = "together"
    EFFORT = "effort"
    IMAGES = "images"
    REPORT = "report"
    LABELS = "labels"
    SPECIES = "species"
    MODEL = "model"


class Independence(StrEnum):
    """What the gap before a new event is measured from."""

    LAST_RECORD = "last-record"
    LAST_INDEPENDENT = "last-independent"


class DateOrder(StrEnum):
    """How a date such as 01/02/2024 is parsed."""

    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


class Device(StrEnum):
    """The runtime of the backbone. REFERENCE is unoptimized float32 PyTorch on the CPU."""

    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    REFERENCE = "reference"


@dataclass(frozen=True)
class AlertRule:
    """Which detections raise an alert."""

    subjects: frozenset[str]
    """Categories, species and relations, as `normalize_name` returns them."""
    min_confidence: float
    gap_seconds: float
    """Detections closer together than this are one event."""
    word_model: str | None
    """The text encoder for relation names, as in the settings."""
