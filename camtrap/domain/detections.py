"""Detections, their categories and their thresholds."""

from enum import StrEnum
from typing import NamedTuple

from camtrap.domain.boxes import Box
from camtrap.domain.imported_boxes import ImportedBox

CATEGORIES = ("animal", "person", "vehicle")

MIN_CONFIDENCE = 0.01
"""Boxes with a lower confidence are never exported."""

DEFAULT_THRESHOLD = 0.2
"""Confidence is calibrated, so here a missed animal costs as much as four false positives."""

type ImportedBoxes = list[ImportedBox]
"""All boxes that another detector found in one image or video."""

BY_MODEL = "model"
"""The label source of camtrap's own output."""

BY_PERSON = "person"
"""The label source of every human reviewer. Any other label source is the name of a tool."""


class ProposalSource(StrEnum):
    """The detector that proposed a box. The values are stored."""

    CAMTRAP = "camtrap"
    IMPORTED = "imported"


class Detection(NamedTuple):
    """One object in one frame. It is a tuple because an export creates millions."""

    category: str
    """One of CATEGORIES, or `blank` if a label says so."""
    confidence: float
    single_frame_confidence: float
    """The confidence without memory."""
    box: Box | None
    species: str | None = None
    species_confidence: float | None = None
    labelled_by: str = BY_MODEL
    individuals: int | None = None
    """How many of its species a person counted in the frame."""
    rank: int = 0
    """Unique within the frame. For the model's detections, the index of the stage-1 proposal."""

    @property
    def name(self) -> str:
        """The species, or else the category."""
        return self.species or self.category
