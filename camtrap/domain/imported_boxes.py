"""Boxes from another detector, which `run --boxes` stores with each image or video."""

from typing import NamedTuple

from camtrap.domain.boxes import Box


class ImportedBox(NamedTuple):
    """One detection by another detector.

    It is stored as a JSON array, so the order of the fields is a released format.
    """

    frame_number: int
    category: str
    confidence: float
    x: float
    y: float
    width: float
    height: float

    @property
    def box(self) -> Box:
        """The four coordinates as a `Box`."""
        return Box(self.x, self.y, self.width, self.height)
