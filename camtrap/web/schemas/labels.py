"""The bodies of corrections and of their responses."""

from typing import Annotated, Self

from pydantic import BaseModel, Field

from camtrap.domain.boxes import Box
from camtrap.services.detection_refs import DetectionRef
from camtrap.services.review import StoredCorrection
from camtrap.web.schemas.common import BoxInput, FrameNumber, MediaId, Name, Ready, Revisions

_MAX_ITEMS = 50_000

_Fraction = Annotated[float, Field(ge=0, le=1)]
_Polygon = Annotated[list[tuple[_Fraction, _Fraction]], Field(min_length=3, max_length=200)]
_RevisionsInput = dict[MediaId, Annotated[str, Field(max_length=64)]]


class BoxPosition(BaseModel):
    """A box in one frame, which need not be a detection."""

    media_id: MediaId
    frame: FrameNumber = 0
    box: BoxInput

    def to_ref(self) -> DetectionRef:
        """Convert to the services' type."""
        return DetectionRef(self.media_id, self.frame, Box(*self.box))


class EventLabelRequest(BaseModel):
    """A species, a category or `blank` for one event."""

    pictures: Annotated[list[MediaId], Field(min_length=1, max_length=_MAX_ITEMS)]
    boxes: list[BoxPosition] = []
    revisions: _RevisionsInput = {}
    was: Name = "animal"
    name: Name
    count: Annotated[int, Field(ge=1, le=1_000_000)] | None = None


class BoxLabelRequest(BaseModel):
    """A species, a category or `blank` for single boxes."""

    boxes: Annotated[list[BoxPosition], Field(min_length=1, max_length=_MAX_ITEMS)]
    revisions: _RevisionsInput = {}
    name: Name


class RelationLabelRequest(BaseModel):
    """A predicate between a box and another box or a zone of the same frame."""

    subject: BoxPosition
    predicate: Name
    object: BoxInput
    zone: Name | None = None
    pair_revision: Annotated[int, Field(ge=0, le=10**12)] = 0


class ZoneRequest(BaseModel):
    """A named polygon in one camera's view. Null stands for a zone that does not exist."""

    camera: Name
    name: Name
    corners: _Polygon | None
    previous_corners: _Polygon | None = None


class ActionResponse(BaseModel):
    """The action that a correction created."""

    action: int | None = Field(description="The number to undo it by. Null if nothing changed.")


class CorrectionResponse(ActionResponse):
    """The outcome of labelling an event or boxes."""

    name: str = Field(description="The name as exports show it.")
    revisions: Revisions

    @classmethod
    def from_correction(cls, stored: StoredCorrection) -> Self:
        """Format `stored`."""
        return cls(action=stored.action, name=stored.name, revisions=stored.revisions)


class PropagationResponse(BaseModel):
    """The effect of a blank label on other frames with the same static object."""

    frame_count: int
    ready: Ready
