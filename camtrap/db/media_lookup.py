"""Tells extraction what is stored about an image or video, without waiting for the writer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from camtrap.db.connection import open_for_reading
from camtrap.db.media import get_media
from camtrap.domain.imported_boxes import ImportedBox


@dataclass(frozen=True)
class StoredMedia:
    """The inputs from which a media's stored proposals were computed."""

    embedding_version: str
    orientation: int
    imported_boxes: list[ImportedBox] | None


type MediaLookup = Callable[[str], StoredMedia | None]


@contextmanager
def open_media_lookup(state_directory: Path) -> Iterator[MediaLookup]:
    """Yield a thread-safe lookup by media id, on a connection of its own."""
    lock = threading.Lock()
    with open_for_reading(state_directory) as connection:
        assert connection is not None
        connection.rollback()

        def lookup_media(media_id: str) -> StoredMedia | None:
            # One transaction per lookup: an open snapshot would keep the WAL from being reused.
            with lock, connection.begin():
                row = get_media(connection, media_id)
            if row is None:
                return None
            return StoredMedia(row.first_stage, row.orientation, row.imported_boxes)

        yield lookup_media
