"""Opens and copies a SQLite file without modifying it, even during concurrent writes."""

import logging
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

logger = logging.getLogger(__name__)

BUSY_TIMEOUT_SECONDS = 30
_WAL_HEADER_SIZE = 32
_WAL_FRAME_HEADER_SIZE = 24


def get_wal_path(file: Path) -> Path:
    """Return the path of the write-ahead log of the database `file`."""
    return file.with_name(f"{file.name}-wal")


def is_read_only(file: Path) -> bool:
    """Return whether this process lacks write access to the existing `file` or its directory."""
    return file.exists() and not (os.access(file, os.W_OK) and os.access(file.parent, os.W_OK))


def connect_for_reading(file: Path) -> sqlite3.Connection:
    """Open `file` so that it is not modified and no new file remains beside it."""
    has_wal = get_wal_path(file).exists()
    if not is_read_only(file):
        # Closing a read-write connection checkpoints an existing WAL into the database, whereas
        # closing a read-only connection leaves behind the WAL that it created.
        return connect_uri(file, "mode=ro" if has_wal else "mode=rw")
    if not has_wal:
        return connect_uri(file, "mode=ro&immutable=1")
    if file.with_name(f"{file.name}-shm").exists():
        return connect_uri(file, "mode=ro&readonly_shm=1")
    # Only in exclusive mode does SQLite index the WAL in private memory.
    connection = connect_uri(file, f"mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none")
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def connect_uri(file: Path, parameters: str = "mode=rwc") -> sqlite3.Connection:
    # With any other isolation_level, reads and schema changes run outside the transaction.
    """Open `file` in autocommit mode, with `parameters` as the query of its URI."""
    return sqlite3.connect(
        f"{file.absolute().as_uri()}?{parameters}",
        uri=True,
        timeout=BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


def copy_pages(file: Path, destination: Path) -> None:
    """Copy every page of `file`, with its WAL applied. Damaged pages are copied as they are."""
    try:
        with (
            closing(connect_for_reading(file)) as source,
            closing(connect_uri(destination)) as target,
        ):
            target.execute("PRAGMA journal_mode = OFF")
            source.backup(target)
    except sqlite3.DatabaseError as error:  # SQLite refuses a truncated file or a damaged header.
        logger.warning("Copying the bytes of %s, since SQLite cannot open it: %s", file, error)
        shutil.copyfile(file, destination)
        if get_wal_path(file).exists():
            _apply_wal(get_wal_path(file), destination)


def _apply_wal(wal_path: Path, file: Path) -> None:
    """Write the committed frames of a WAL into `file`: https://sqlite.org/fileformat.html."""
    with wal_path.open("rb") as wal, file.open("rb+") as target:
        header = wal.read(_WAL_HEADER_SIZE)
        page_size = int.from_bytes(header[8:12])
        salt = header[16:24]
        frame_size = _WAL_FRAME_HEADER_SIZE + page_size
        uncommitted_pages = {}
        while len(frame := wal.read(frame_size)) == frame_size and frame[8:16] == salt:
            uncommitted_pages[int.from_bytes(frame[:4])] = frame[_WAL_FRAME_HEADER_SIZE:]
            if any(frame[4:8]):  # Only the last frame of a transaction gives the page count.
                for number, page in uncommitted_pages.items():
                    target.seek((number - 1) * page_size)
                    target.write(page)
                uncommitted_pages.clear()


def copy_without_memory_bank(source: sqlite3.Connection, destination: Path) -> None:
    """Copy the schema, and the rows of all tables but `memory`, which is most of the file."""
    with closing(connect_uri(destination)) as target:
        target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        query = "SELECT type, name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%'"
        for kind, name, sql in source.execute(f"{query} ORDER BY type = 'index'").fetchall():
            target.execute(sql)
            if kind == "table" and name != "memory":
                rows = source.execute(f'SELECT * FROM "{name}"')
                placeholders = ", ".join("?" * len(rows.description))
                target.executemany(f'INSERT INTO "{name}" VALUES ({placeholders})', rows)
        target.commit()
