"""Field types and models that several routers share."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field

from camtrap.domain.boxes import Box
from camtrap.importers.records import parse_box
from camtrap.services.detection_refs import DetectionRef

_BOX_DECIMALS = 4
_BOX_DESCRIPTION = "Left, top, width and height, as fractions of the image."

MediaId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
FrameNumber = Annotated[int, Field(ge=0, le=10**9)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
BoxInput = Annotated[
    list[float],
    Field(min_length=4, max_length=4, description=_BOX_DESCRIPTION),
    AfterValidator(lambda values: list(parse_box(values))),
]
BoxOutput = Annotated[list[float], Field(description=f"{_BOX_DESCRIPTION} Empty for no box.")]
Revisions = Annotated[
    dict[str, str], Field(description="The label revision by media id, to send with a correction.")
]
Ready = Annotated[
    bool, Field(description="False until the response includes the latest correction: ask again.")
]


def format_box(box: Box | None) -> list[float]:
    """Convert `box` to a `BoxOutput`."""
    return [round(value, _BOX_DECIMALS) for value in box] if box else []


class ErrorResponse(BaseModel):
    """The body of every 4XX response."""

    detail: str


class HealthResponse(BaseModel):
    """The body of `/healthz`."""

    status: str = Field(description="`ok`, or why the daemon is not healthy.")


class CachedResponse(BaseModel):
    """A response from an index that is refreshed in the background."""

    ready: Ready
    stale: bool = Field(description="True if the database has changed since the index was built.")


class DetectionPosition(BaseModel):
    """Identifies a detection."""

    media_id: str
    frame: int
    box: BoxOutput

    @classmethod
    def from_ref(cls, ref: DetectionRef) -> Self:
        """Format `ref`."""
        return cls(media_id=ref.media_id, frame=ref.frame, box=format_box(ref.box))
