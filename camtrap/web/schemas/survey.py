"""The responses about the whole survey."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from camtrap.analysis.activity import ActivitySummary
from camtrap.services.detection_refs import unpack_detection_refs
from camtrap.services.event_index import EventSummary, SuppressedBox
from camtrap.services.similarity import Visit
from camtrap.services.status import Status
from camtrap.services.status_report import CameraReport, StatusReport, build_status_report
from camtrap.services.survey_queries import Cached, Overview, SimilarVisit
from camtrap.utils.text import escape_undecodable
from camtrap.utils.time import seconds_to_iso
from camtrap.web.schemas.common import (
    CachedResponse,
    DetectionPosition,
    Ready,
    Revisions,
    format_box,
)


class EventItem(BaseModel):
    """An independent event, with the fields to correct it by."""

    id: str
    name: str = Field(description="Its species, or else its category.")
    category: str
    station: str | None = Field(description="Null outside every deployment, which exports omit.")
    camera: str
    start: str | None
    individuals: int
    confidence: float
    sureness: float = Field(description="The detector's confidence times the classifier's.")
    checked: bool = Field(description="Whether a person has labelled any of its pictures.")
    best: DetectionPosition
    pictures: list[str]
    revisions: Revisions
    boxes: list[DetectionPosition]

    @classmethod
    def from_summary(cls, event: EventSummary) -> Self:
        """Format `event`."""
        revisions = event.revisions
        refs = unpack_detection_refs(event.packed_boxes)
        return cls(
            id=event.id,
            name=event.name,
            category=event.category,
            station=event.station,
            camera=event.camera,
            start=seconds_to_iso(event.start) if event.start else None,
            individuals=event.individual_count,
            confidence=event.confidence,
            sureness=event.review_score,
            checked=event.checked,
            best=DetectionPosition.from_ref(event.best),
            pictures=list(revisions),
            revisions=revisions,
            boxes=[DetectionPosition.from_ref(ref) for ref in refs],
        )


class EventsResponse(CachedResponse):
    """One page of events."""

    total: int
    events: list[EventItem]


class CameraOverview(CameraReport):
    """A camera of `status --json` with its latest animal. `stream` is always null."""

    latest: EventItem | None


class OverviewResponse(StatusReport):
    """The keys of `status --json`, without the check for damage."""

    cameras: Sequence[CameraOverview]
    ready: Ready

    @classmethod
    def from_status(cls, status: Status, overview: Overview) -> Self:
        """Format `overview`, whose status is `status`."""
        report = build_status_report(status)
        cameras = []
        for camera in report.cameras:
            event = overview.latest_animal_by_camera.get(camera.camera)
            latest = EventItem.from_summary(event) if event else None
            fields = {**dict(camera), "stream": None, "latest": latest}
            cameras.append(CameraOverview.model_validate(fields))
        overrides = {
            "state": escape_undecodable(report.state),
            "sources": [escape_undecodable(path) for path in report.sources],
            "excluded": [escape_undecodable(path) for path in report.excluded],
            "problems": [escape_undecodable(message) for message in report.problems],
            "cameras": cameras,
            "ready": overview.is_ready,
        }
        return cls.model_validate(dict(report) | overrides)


class PendingOverviewResponse(BaseModel):
    """The overview until the status has been computed for the first time."""

    ready: Literal[False] = False
    cameras: list[CameraOverview] = []
    sources: list[str] = []


class ActionItem(BaseModel):
    """A correction or label import that can be undone."""

    number: int
    description: str


class NamesResponse(BaseModel):
    """The values that forms and filters offer."""

    species: list[str]
    cameras: list[str]
    actions: list[ActionItem]


class VisitItem(DetectionPosition):
    """A visit, located by its representative box."""

    camera: str
    name: str
    unnamed: list[DetectionPosition] = Field(description="Its boxes without a species or label.")
    revisions: Revisions

    @classmethod
    def from_visit(cls, visit: Visit) -> Self:
        """Format `visit`."""
        return cls(**_get_visit_fields(visit))


class SimilarVisitItem(VisitItem):
    """A result of the similarity search."""

    likeness: float = Field(description="The cosine similarity of the embeddings.")

    @classmethod
    def from_neighbor(cls, neighbor: SimilarVisit) -> Self:
        """Format `neighbor`."""
        return cls(**_get_visit_fields(neighbor.visit), likeness=round(neighbor.similarity, 3))


def _get_visit_fields(visit: Visit) -> dict[str, Any]:
    ref = visit.representative
    return {
        "media_id": ref.media_id,
        "frame": ref.frame,
        "box": format_box(ref.box),
        "camera": visit.camera,
        "name": visit.name,
        "unnamed": list(
            map(DetectionPosition.from_ref, unpack_detection_refs(visit.unclassified_refs))
        ),
        "revisions": {ref.media_id: visit.revision},
    }


class GroupsResponse(CachedResponse):
    """One page of clusters of unclassified visits."""

    total: int
    groups: list[list[VisitItem]]
    unnamed_pictures: int = Field(
        description="The images and videos with an animal that has no species, grouped or not."
    )


class SimilarVisitsResponse(CachedResponse):
    """The nearest visits, the most similar first."""

    visits: list[SimilarVisitItem]


class SuppressedItem(DetectionPosition):
    """A box that would be exported if there were no memory."""

    captured_at: str = Field(description="Empty if the picture has no time.")
    camera: str
    category: str

    @classmethod
    def from_detection(cls, detection: SuppressedBox) -> Self:
        """Format `detection`."""
        return cls(
            media_id=detection.ref.media_id,
            frame=detection.ref.frame,
            box=format_box(detection.ref.box),
            captured_at=detection.captured_at,
            camera=detection.camera,
            category=detection.category,
        )


class SuppressedResponse(CachedResponse):
    """One page of suppressed boxes."""

    total: int
    boxes: list[SuppressedItem]


class AuditResponse(BaseModel):
    """The progress of the blank audit."""

    ready: Ready
    checked: int
    missed: int
    blanks: int
    miss_rate: list[float] | None = Field(description="The estimate, and its 95% interval.")
    next: str | None = Field(description="The media id of the next blank to label.")


class SpeciesActivityItem(BaseModel):
    """The events of one species."""

    name: str
    events: int
    stations: int
    rate: float | None = Field(description="Events per 100 camera-days.")
    density: list[float] = Field(description="From midnight to midnight, with its peak at 1.")


class TimelineItem(BaseModel):
    """One camera's effort and events. Positions are fractions of the survey's duration."""

    camera: str
    camera_days: float
    surveyed: list[tuple[float, float]] = Field(description="The start and end of each interval.")
    events: list[tuple[float, int]] = Field(description="The position and count of each bin.")


class PlotsResponse(CachedResponse):
    """Rates, daily activity and timelines."""

    camera_days: float
    first: str | None
    last: str | None
    species: list[SpeciesActivityItem]
    cameras: list[TimelineItem]

    @classmethod
    def from_summary(cls, cached: Cached[ActivitySummary]) -> Self:
        """Format `cached`."""
        summary = cached.value
        return cls(
            ready=cached.is_ready,
            stale=cached.is_stale,
            camera_days=summary.camera_days,
            first=summary.first,
            last=summary.last,
            species=[
                SpeciesActivityItem(
                    name=activity.name,
                    events=activity.events,
                    stations=activity.stations,
                    rate=activity.rate,
                    density=activity.density,
                )
                for activity in summary.species
            ],
            cameras=[
                TimelineItem(
                    camera=timeline.camera,
                    camera_days=timeline.camera_days,
                    surveyed=timeline.surveyed,
                    events=timeline.events,
                )
                for timeline in summary.cameras
            ],
        )
