"""The stored files that imported labels are matched against."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from camtrap.db.schema import files, media, sources
from camtrap.domain.media import EXCLUDED_CAMERA, FILE_MODIFIED


class LabelTarget(NamedTuple):
    """One file of an image or video. `path` is relative to the directory `source`."""

    source: str
    path: str
    media_id: str
    camera: str
    captured_at: str | None
    raw_captured_at: str | None
    time_source: str | None
    duration_seconds: float | None

    @property
    def capture_times(self) -> list[datetime]:
        """The corrected and the raw time. Empty if unknown or only the file's modification time."""
        if self.time_source == FILE_MODIFIED:
            return []
        texts = dict.fromkeys((self.captured_at, self.raw_captured_at))
        return [datetime.fromisoformat(text) for text in texts if text]


def read_label_targets(connection: Connection) -> list[LabelTarget]:
    """Return one target for each copy of each image and video that is not excluded."""
    columns = media.c["id", "camera", "captured_at", "raw_captured_at", "time_source", "seconds"]
    query = select(sources.c.root_directory, files.c.path, *columns).join_from(files, sources)
    query = query.join(media, media.c.id == files.c.media_id).where(
        media.c.camera != EXCLUDED_CAMERA
    )
    return list(map(LabelTarget._make, connection.execute(query)))
