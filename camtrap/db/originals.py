"""Queries for the files that hold a stored image or video."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection, select

from camtrap.db.schema import files, media, sources
from camtrap.domain.media import EXCLUDED_CAMERA

_MAX_COPIES = 5


def find_original_paths(connection: Connection, media_id: str) -> list[Path]:
    """Return where the media was read from, present files first. Their content is not verified."""
    query = (
        select(sources.c.root_directory, files.c.path)
        .join_from(files, sources)
        .join(media, media.c.id == files.c.media_id)
        .where(media.c.id == media_id, media.c.camera != EXCLUDED_CAMERA)
        .order_by(files.c.present.desc(), files.c.id != media.c.file_id)
        .limit(_MAX_COPIES)
    )
    return [Path(row.root_directory, row.path) for row in connection.execute(query)]


def find_overwritten(connection: Connection, media_ids: Sequence[str]) -> set[str]:
    """Return those of `media_ids` whose exported path was last seen holding other content."""
    later = files.alias()
    query = (
        select(media.c.id)
        .join(files, files.c.id == media.c.file_id)
        .join(later, (later.c.source_id == files.c.source_id) & (later.c.path == files.c.path))
        .where(
            media.c.id.in_(media_ids), ~files.c.present, later.c.present | (later.c.id > files.c.id)
        )
        .where(later.c.media_id.is_distinct_from(media.c.id))
    )
    return set(connection.scalars(query))


def is_path_reused(connection: Connection, source: str, path: str) -> bool:
    """Return whether a file is present at `path`, given that an earlier file there is absent."""
    query = (
        select(files.c.id)
        .join(sources)
        .where(sources.c.root_directory == source, files.c.path == path)
    )
    return connection.scalar(query.where(files.c.present)) is not None
