"""Stores how many other frames each blank label has changed."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, select

from camtrap.db.invalidation import list_cameras_with_current_labels
from camtrap.db.mappings import read_mappings, resolve_name
from camtrap.db.schema import IS_ACTIVE_LABEL, labels, media
from camtrap.db.settings import BLANK_PROPAGATION_COUNTS
from camtrap.domain.media import EXCLUDED_CAMERA


@dataclass(frozen=True)
class Propagation:
    """The effect of an action's blank labels on other frames."""

    frame_count: int
    """Unlabelled frames in which a box fell below the threshold."""
    ready: bool
    """False until every affected camera has been classified with the current labels."""


def store_frame_counts(connection: Connection, camera: str, counts: Mapping[str, int]) -> None:
    """Replace the counts of `camera`. The keys are the ids of media with a blank label."""
    stored_counts = BLANK_PROPAGATION_COUNTS.read_value(connection)
    if stored_counts.get(camera, {}) != counts:
        BLANK_PROPAGATION_COUNTS.write_value(connection, stored_counts | {camera: dict(counts)})


def get_propagation(connection: Connection, action: int) -> Propagation | None:
    """Return the effect of the blank labels of `action`, or None if it has none."""
    query = (
        select(labels.c.name, media.c.id, media.c.camera)
        .join_from(labels, media, media.c.id == labels.c.media_id)
        .where(labels.c.action_id == action, IS_ACTIVE_LABEL, media.c.camera != EXCLUDED_CAMERA)
    )
    mappings = read_mappings(connection)
    camera_by_media = {
        row.id: row.camera
        for row in connection.execute(query)
        if resolve_name(row.name, mappings) == "blank"
    }
    if not camera_by_media:
        return None
    counts = BLANK_PROPAGATION_COUNTS.read_value(connection)
    return Propagation(
        frame_count=sum(
            counts.get(camera, {}).get(media_id, 0) for media_id, camera in camera_by_media.items()
        ),
        ready=set(camera_by_media.values()) <= list_cameras_with_current_labels(connection),
    )
