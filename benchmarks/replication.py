"""Enlarges a state for `benchmarks.season` by copying its rows."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from hashlib import md5
from math import ceil
from pathlib import Path

from camtrap.db.connection import DATABASE_FILE_NAME, open_for_writing
from camtrap.db.sequences import rebuild_sequences
from memory_store import SECONDS_PER_DAY

_REPLICATED_TABLES = (
    "files",
    "media",
    "frames",
    "proposals",
    "predictions",
    "label_matches",
    "embeddings",
    "detections",
    "memory",
    "days",
)
_YEAR_DAYS = 364
# Exceeds every original rank, so that each copy of a frame's detections has unique keys.
_RANK_STRIDE = 2000
_CONFIDENT_DETECTIONS = "detections WHERE confidence >= 0.2"


def replicate_camera(state_directory: Path, *, frame_count: int, camera_count: int) -> None:
    """Copy the images of a state with one source and one camera until it has `frame_count`.

    Each copy goes to the next of `camera_count` cameras. After the last camera, the copies continue
    one year earlier. Their files belong to a source directory that does not exist.
    """
    with closing(sqlite3.connect(state_directory / DATABASE_FILE_NAME)) as database, database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("PRAGMA cache_size = -1000000")
        database.create_function("derive_id", 2, _derive_id)
        for table in _REPLICATED_TABLES:
            database.execute(f"CREATE TEMP TABLE seed_{table} AS SELECT * FROM {table}")
        [(file_count, max_file_id)] = database.execute("SELECT count(*), max(id) FROM files")
        for copy_index in range(1, ceil(frame_count / file_count)):
            for table in _REPLICATED_TABLES:
                overrides = _build_overrides(
                    table, copy_index, camera_count=camera_count, max_file_id=max_file_id
                )
                select_list = _build_select_list(database, table, overrides)
                database.execute(f"INSERT INTO {table} SELECT {select_list} FROM seed_{table}")
        database.execute(
            "INSERT INTO sources (id, root_directory, stream) "
            "SELECT id + 1, CAST('/away' AS BLOB), 0 FROM sources"
        )
    with open_for_writing(state_directory) as connection:
        rebuild_sequences(connection)
        connection.commit()


def replicate_detections(state_directory: Path, *, detection_count: int) -> int:
    """Copy confident detections within their frames up to `detection_count`; return the total."""
    count_query = f"SELECT count(*) FROM {_CONFIDENT_DETECTIONS}"
    with closing(sqlite3.connect(state_directory / DATABASE_FILE_NAME)) as database, database:
        [(original_count,)] = database.execute(count_query)
        for copy_index in range(1, ceil(detection_count / original_count)):
            overrides = {"rank": f"rank + {copy_index * _RANK_STRIDE}"}
            select_list = _build_select_list(database, "detections", overrides)
            limit = min(original_count, detection_count - copy_index * original_count)
            database.execute(
                f"INSERT INTO detections SELECT {select_list} FROM {_CONFIDENT_DETECTIONS} "
                f"AND rank < {_RANK_STRIDE} LIMIT {limit}"
            )
        [(total_count,)] = database.execute(count_query)
    return int(total_count)


def _derive_id(original_id: str, copy_index: int) -> str:
    return md5(f"{original_id}{copy_index}".encode()).hexdigest()


def _build_overrides(
    table: str, copy_index: int, *, camera_count: int, max_file_id: int
) -> dict[str, str]:
    """Return an SQL expression for each column that differs in a copy. `table` may lack some."""
    year_index, camera_index = divmod(copy_index, camera_count)
    shift_days = year_index * _YEAR_DAYS
    file_id_offset = copy_index * max_file_id
    overrides = {
        "media_id": f"derive_id(media_id, {copy_index})",
        "file_id": f"file_id + {file_id_offset}",
        "path": f"CAST('{copy_index}/' || CAST(path AS TEXT) AS BLOB)",
        "source_id": "source_id + 1",
        "captured_at": f"strftime('%Y-%m-%dT%H:%M:%S', captured_at, '-{shift_days} days')",
        "day": f"day - {shift_days}",
        "time": f"time - {shift_days * SECONDS_PER_DAY}",
    }
    if camera_index > 0:
        overrides["camera"] = f"'copy {camera_index}'"
    match table:
        case "files":
            overrides["id"] = f"id + {file_id_offset}"
        case "media":
            overrides["id"] = f"derive_id(id, {copy_index})"
        case "memory":
            overrides["frame"] = f"derive_id(frame, {copy_index})"
    return overrides


def _build_select_list(
    database: sqlite3.Connection, table: str, overrides: Mapping[str, str]
) -> str:
    rows = database.execute("SELECT name FROM pragma_table_info(?) ORDER BY cid", (table,))
    return ", ".join(overrides.get(column, column) for (column,) in rows)
