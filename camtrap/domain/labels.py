"""Labels, which take precedence over every model's output."""

from dataclasses import dataclass
from enum import StrEnum

from camtrap.domain.boxes import Box
from camtrap.domain.detections import BY_PERSON, CATEGORIES

NOT_SPECIES = (*CATEGORIES, "blank")
"""The label names that denote no species."""

NOT_ANIMALS = ("person", "vehicle", "blank")
"""The label names that denote no animal."""


class LabelScope(StrEnum):
    """What a label applies to. The values are stored."""

    BOX = "box"
    IMAGE = "image"
    """A whole image or video."""


@dataclass(frozen=True)
class Label:
    """A statement by a person or a tool on what a box, an image or a video shows."""

    name: str
    """A species, or one of NOT_SPECIES."""
    source: str = BY_PERSON
    """The label source: BY_PERSON, or the name of a tool."""
    count: int | None = None
    """The number of individuals."""
    confidence: float | None = None
    """Set only by tools."""
    frame: int = 0
    box: Box | None = None
    """None if the label applies to the whole image or video."""
