"""The JSON form of a `Status`: the keys of `status --json`, which `/api/overview` extends.

The field names here are a released format. Those of `Status` and its parts are not.
"""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from camtrap.db.statistics import CameraSummary
from camtrap.db.stream_sessions import StreamSummary
from camtrap.services.status import Status


class DiskReport(BaseModel):
    """The disk of the state directory."""

    free_bytes: int
    days_left: float | None = Field(description="Null unless the disk is known to be filling.")
    warning: str | None


class RefusedAlertsReport(BaseModel):
    """The alerts of one camera that the webhook refused permanently, for one reason."""

    camera: str
    reason: str
    alert_count: int


class DeletionReport(BaseModel):
    """The stream images of one camera that retention has deleted."""

    camera: str
    image_count: int
    detection_count: int
    byte_count: int
    last_deleted_at: str


class OutageReport(BaseModel):
    """An interval in which a stream was not received."""

    start: str
    end: str
    reason: str


class StreamReport(BaseModel):
    """The totals of one camera's stream."""

    last_seen: str
    watched_seconds: float
    frames: int
    saved: int
    dropped: int
    outage_seconds: float
    outages: list[OutageReport]


class CameraReport(BaseModel):
    """The counts and health warnings of one camera."""

    camera: str
    frames: int = Field(description="Images and videos.")
    animal_frames: int
    blank_frames: int
    provisional: int
    first: str | None
    last: str | None
    last_read: float | None = Field(description="Unix time.")
    unreadable: int
    backlog: int
    stream: StreamReport | None
    notices: dict[str, str] = Field(description="A message for each kind of health warning.")


class StatusReport(BaseModel):
    """The daemon's activity and the contents of the state."""

    state: str
    running: bool
    disk: DiskReport
    context: str
    runtime: str | None
    backlog: int = Field(description="Files that were discovered but are not read yet.")
    files_a_minute: int
    frames: int
    provisional: int
    unreadable: int
    objects_to_confirm: int
    alerts_waiting: int
    refused_alerts: list[RefusedAlertsReport]
    deletions: list[DeletionReport]
    problems: list[str]
    sources: list[str]
    excluded: list[str]
    cameras: Sequence[CameraReport]
    damaged_tables: list[str]
    is_fully_checked: bool


def build_status_report(status: Status) -> StatusReport:
    """Map `status` to its released JSON keys."""
    return StatusReport(
        state=status.state,
        running=status.running,
        disk=DiskReport(
            free_bytes=status.disk.free_bytes,
            days_left=status.disk.days_left,
            warning=status.disk.warning,
        ),
        context=status.context,
        runtime=status.runtime,
        backlog=status.backlog,
        files_a_minute=status.files_per_minute,
        frames=status.media_count,
        provisional=status.provisional_count,
        unreadable=status.unreadable_count,
        objects_to_confirm=status.objects_to_confirm,
        alerts_waiting=status.alerts_waiting,
        refused_alerts=[
            RefusedAlertsReport(
                camera=refusal.camera, reason=refusal.reason, alert_count=refusal.alert_count
            )
            for refusal in status.refused_alerts
        ],
        deletions=[
            DeletionReport(
                camera=totals.camera,
                image_count=totals.image_count,
                detection_count=totals.detection_count,
                byte_count=totals.byte_count,
                last_deleted_at=totals.last_deleted_at,
            )
            for totals in status.deletions
        ],
        problems=status.problems,
        sources=status.sources,
        excluded=status.excluded,
        cameras=[_build_camera_report(summary) for summary in status.cameras],
        damaged_tables=status.damaged_tables,
        is_fully_checked=status.is_fully_checked,
    )


def _build_camera_report(summary: CameraSummary) -> CameraReport:
    return CameraReport(
        camera=summary.camera,
        frames=summary.frames,
        animal_frames=summary.animal_frames,
        blank_frames=summary.blank_frames,
        provisional=summary.provisional,
        first=summary.first,
        last=summary.last,
        last_read=summary.last_read,
        unreadable=summary.unreadable,
        backlog=summary.backlog,
        stream=_build_stream_report(summary.stream) if summary.stream else None,
        notices=summary.notices,
    )


def _build_stream_report(stream: StreamSummary) -> StreamReport:
    return StreamReport(
        last_seen=stream.last_seen,
        watched_seconds=stream.watched_seconds,
        frames=stream.frames,
        saved=stream.saved,
        dropped=stream.dropped,
        outage_seconds=stream.outage_seconds,
        outages=[
            OutageReport(start=outage.start, end=outage.end, reason=outage.reason)
            for outage in stream.outages
        ],
    )
