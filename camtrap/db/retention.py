"""Queries for the retention of stream images, and the record of what it has deleted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, case, exists, func, select, update

from camtrap.db.schema import IS_ACTIVE_LABEL, files, labels, media, relation_labels, sources
from camtrap.db.settings import DELETION_TOTALS, StoredDeletionTotals

_IS_STREAM_FILE = files.c.present & files.c.source_id.in_(
    select(sources.c.id).where(sources.c.stream)
)
_IS_LABELLED = exists().where(labels.c.media_id == media.c.id, IS_ACTIVE_LABEL) | media.c.id.in_(
    select(relation_labels.c.media_id)
)


class RetentionCandidate(NamedTuple):
    """A stream image that retention may delete."""

    file_id: int
    path: str
    size: int
    peak_confidence: float


@dataclass(frozen=True)
class DeletionTotals:
    """What retention has deleted from one camera. The field names are keys of the status JSON."""

    camera: str
    image_count: int
    detection_count: int
    """How many of the images had a detection at some time."""
    byte_count: int
    last_deleted_at: str

    @property
    def message(self) -> str:
        """The totals as one line for `camtrap status`."""
        return (
            f"{self.camera}: retention has deleted {self.image_count:,} saved images "
            f"({self.byte_count / 1e6:,.1f} MB), {self.detection_count:,} of them with detections, "
            f"most recently at {self.last_deleted_at}."
        )


def get_stream_usage(connection: Connection) -> dict[str, int]:
    """Return the bytes that each stream camera's stored images occupy."""
    query = select(files.c.camera, func.sum(files.c.size)).where(_IS_STREAM_FILE)
    return dict(connection.execute(query.group_by(files.c.camera)).all())


def list_retention_candidates(
    connection: Connection, camera: str, sample_rank: float, limit: int
) -> list[RetentionCandidate]:
    """Return up to `limit` unlabelled images of `camera`, the lowest peak confidence first.

    One image in sixteen ranks at least `sample_rank`, so that a sample of blanks is kept longer.
    """
    peak = media.c.peak_confidence
    rank = case((media.c.id < "1", func.max(peak, sample_rank)), else_=peak)
    query = (
        select(files.c.id, files.c.path, files.c.size, peak)
        .join(media, media.c.id == files.c.media_id)
        .where(_IS_STREAM_FILE, files.c.camera == camera, ~_IS_LABELLED)
        .order_by(rank, files.c.id)
        .limit(limit)
    )
    return list(map(RetentionCandidate._make, connection.execute(query)))


def record_deletions(
    connection: Connection, camera: str, deleted: Sequence[RetentionCandidate], threshold: float
) -> None:
    """Mark the `deleted` files as absent, and add them to the totals of `camera`."""
    connection.execute(
        update(files).filter_by(id=bindparam("file_id")).values(present=False),
        [{"file_id": image.file_id} for image in deleted],
    )
    totals = {entry["camera"]: entry for entry in DELETION_TOTALS.read_value(connection)}
    entry = totals.setdefault(
        camera,
        StoredDeletionTotals(
            camera=camera, image_count=0, detection_count=0, byte_count=0, last_deleted_at=""
        ),
    )
    entry["image_count"] += len(deleted)
    entry["detection_count"] += sum(image.peak_confidence >= threshold for image in deleted)
    entry["byte_count"] += sum(image.size for image in deleted)
    entry["last_deleted_at"] = datetime.now().astimezone().isoformat(timespec="seconds")
    DELETION_TOTALS.write_value(connection, [totals[name] for name in sorted(totals)])


def read_deletion_totals(connection: Connection) -> list[DeletionTotals]:
    """Return the totals of each camera that has lost images, sorted by camera."""
    return [DeletionTotals(**entry) for entry in DELETION_TOTALS.read_value(connection)]


def list_retryable_images(connection: Connection) -> list[tuple[str, str, str]]:
    """Return the camera, path and stat signature of each stream image that must be read again."""
    query = select(files.c.camera, files.c.path, files.c.stat_signature)
    return list(connection.execute(query.where(_IS_STREAM_FILE, files.c.retry)))
