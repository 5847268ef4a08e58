"""Excluded directories. Their media stay stored, but are in no export and no memory bank."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, delete, func, select

from camtrap.db.invalidation import mark_media_stale
from camtrap.db.schema import files, media, sources
from camtrap.db.settings import EXCLUDED_DIRECTORIES
from camtrap.db.state_paths import decode_path, encode_path


@dataclass(frozen=True)
class Exclusions:
    """A snapshot of the excluded directories, as absolute paths."""

    directories: frozenset[Path]

    @staticmethod
    def from_database(connection: Connection) -> Exclusions:
        """Read the directories that `set_excluded` has stored."""
        stored_paths = EXCLUDED_DIRECTORIES.read_value(connection)
        paths = (Path(decode_path(path, connection.dialect)) for path in stored_paths)
        return Exclusions(frozenset(paths))

    def contains_path(self, *parts: str | Path) -> bool:
        """Return whether the path joined from `parts` is in an excluded directory, or is one."""
        return any(Path(*parts).is_relative_to(directory) for directory in self.directories)


def set_excluded(connection: Connection, directory: Path, *, excluded: bool) -> int:
    """Exclude or include `directory`, mark its media as stale, and return its file count."""
    directories = Exclusions.from_database(connection).directories - {directory}
    if excluded:
        directories |= {directory}
    stored_paths = sorted(encode_path(path, connection.dialect) for path in directories)
    EXCLUDED_DIRECTORIES.write_value(connection, stored_paths)
    query = select(sources.c.id, sources.c.root_directory, files.c.directory).join(files).distinct()
    file_count = 0
    for row in connection.execute(query).all():
        if not Path(row.root_directory, row.directory).is_relative_to(directory):
            continue
        in_directory = (files.c.source_id == row.id) & (files.c.directory == row.directory)
        file_count += connection.scalars(select(func.count()).where(in_directory)).one()
        mark_media_stale(connection, media.c.id.in_(select(files.c.media_id).where(in_directory)))
        connection.execute(delete(files).where(in_directory, files.c.media_id.is_(None)))
    return file_count
