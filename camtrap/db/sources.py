"""Queries for the source directories of a state."""

from pathlib import Path

from sqlalchemy import Connection, ScalarSelect, delete, exists, select, update
from sqlalchemy.dialects.sqlite import insert

from camtrap.db.schema import files, sources
from camtrap.domain.media import Source

_HAS_MEDIA = exists().where(files.c.source_id == sources.c.id, files.c.media_id.is_not(None))


def save_source(connection: Connection, source: Source) -> None:
    """Insert `source`, or update the row that has its directory."""
    values = {"camera": source.camera, "stream": source.is_stream}
    statement = insert(sources).values(root_directory=str(source.directory), **values)
    connection.execute(statement.on_conflict_do_update(["root_directory"], set_=values))


def list_sources(connection: Connection) -> list[Source]:
    """Return all sources, ordered by their stored path."""
    rows = connection.execute(select(sources).order_by(sources.c.root_directory))
    return [Source(Path(row.root_directory), row.camera, is_stream=row.stream) for row in rows]


def select_source_id(source_directory: Path) -> ScalarSelect[int]:
    """Return a subquery for the id of the source at `source_directory`."""
    return (
        select(sources.c.id)
        .where(sources.c.root_directory == str(source_directory))
        .scalar_subquery()
    )


def move_source(connection: Connection, old_directory: Path, new_directory: Path) -> None:
    """Change the path of a source, which keeps its files. Nothing is moved on disk."""
    statement = update(sources).filter_by(root_directory=str(old_directory))
    connection.execute(statement.values(root_directory=str(new_directory)))


def list_sources_without_media(connection: Connection) -> list[Path]:
    """Return the directories of the sources that have no readable file."""
    return list(map(Path, connection.scalars(select(sources.c.root_directory).where(~_HAS_MEDIA))))


def delete_source_without_media(connection: Connection, source_directory: Path) -> None:
    """Delete the source and its unreadable files, unless it has a readable file."""
    query = select(sources.c.id).filter_by(root_directory=str(source_directory)).where(~_HAS_MEDIA)
    if source_id := connection.scalar(query):
        connection.execute(delete(files).filter_by(source_id=source_id))
        connection.execute(delete(sources).filter_by(id=source_id))
