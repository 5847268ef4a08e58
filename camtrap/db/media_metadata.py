"""Resolves the camera and capture time of an image or video from its files and corrections."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Executable, Row, bindparam, delete, select, update

from camtrap.db.exclusions import Exclusions
from camtrap.db.schema import TAG_COLUMNS, corrected, corrections, files, media, sources
from camtrap.domain.media import EXCLUDED_CAMERA, FILE_MODIFIED

_SELECT_FILES = (
    select(files, sources.c.root_directory, (media.c.file_id == files.c.id).label("is_primary"))
    .join_from(files, sources)
    .outerjoin(media, media.c.id == files.c.media_id)
    .where(files.c.media_id.in_(bindparam("ids")))
)
_SELECT_CORRECTIONS = (
    select(corrections, corrected.c.media_id)
    .join(corrected)
    .where(corrected.c.media_id.in_(bindparam("ids")))
    .order_by(corrections.c.id)
)

# By `is_copy`: known originals, then files that were not compared yet, then known copies.
_COPY_ORDER = {False: 0, None: 1, True: 2}


@dataclass(frozen=True)
class ResolvedMetadata:
    """The primary file, camera and corrected capture time of one image or video."""

    file_id: int
    camera: str
    captured_at: str | None
    tags: dict[str, Any]
    """The values of `schema.TAG_COLUMNS`."""
    superseded_file_ids: frozenset[int] = frozenset()
    """The absent files that the primary file replaces, as after a rename."""
    inherits_original: bool = False
    """Whether the primary file is new and takes over the role of the original."""


def resolve_metadata(connection: Connection, media_ids: Sequence[str]) -> list[ResolvedMetadata]:
    """Return the metadata of each of `media_ids`, in order.

    A caller that stores the result also passes it to `delete_superseded_files`.
    """
    exclusions = Exclusions.from_database(connection)
    file_rows = _group_by_media(connection, _SELECT_FILES, media_ids)
    correction_rows = _group_by_media(connection, _SELECT_CORRECTIONS, media_ids)
    return [
        _resolve_media(file_rows[media_id], correction_rows[media_id], exclusions)
        for media_id in media_ids
    ]


def delete_superseded_files(connection: Connection, resolved: Iterable[ResolvedMetadata]) -> None:
    """Delete the rows of files that were renamed, so that exported paths follow the rename."""
    for metadata in resolved:
        if metadata.inherits_original:
            connection.execute(update(files).filter_by(id=metadata.file_id).values(is_copy=False))
        if metadata.superseded_file_ids:
            connection.execute(
                delete(files).filter_by(id=bindparam("file_id")),
                [{"file_id": file_id} for file_id in metadata.superseded_file_ids],
            )


def _group_by_media(
    connection: Connection, query: Executable, media_ids: Sequence[str]
) -> dict[str, list[Row[Any]]]:
    rows = defaultdict(list)
    for row in connection.execute(query, {"ids": media_ids}):
        rows[row.media_id].append(row)
    return rows


def _resolve_media(
    file_rows: list[Row[Any]], correction_rows: list[Row[Any]], exclusions: Exclusions
) -> ResolvedMetadata:
    """Take the camera from the original, and the time from the file with the best time source."""
    included = [
        row for row in file_rows if not exclusions.contains_path(row.root_directory, row.directory)
    ]
    candidates = _sort_original_first(included or file_rows)
    original = candidates[0]
    superseded_ids = frozenset[int]()
    if included and original.present:
        superseded_ids = frozenset(
            row.id for row in candidates if row.camera == original.camera and not row.present
        )
    inherits_original = (
        bool(superseded_ids)
        and original.is_copy is None
        and any(row.is_copy is False for row in candidates)
    )
    remaining = (row for row in candidates if row.id not in superseded_ids)
    tags = max(map(_get_tags, remaining), key=_rank_time_source)
    camera = original.camera
    captured_at = tags["raw_captured_at"]
    for correction in correction_rows:
        camera = correction.camera or camera
        if captured_at:
            captured_at = _shift_time(captured_at, correction.shift_seconds)
    return ResolvedMetadata(
        file_id=original.id,
        camera=camera if included else EXCLUDED_CAMERA,
        captured_at=captured_at,
        tags=tags,
        superseded_file_ids=superseded_ids,
        inherits_original=inherits_original,
    )


def _sort_original_first(file_rows: list[Row[Any]]) -> list[Row[Any]]:
    """Keep the media with its current camera until a new file has been compared with the others."""
    file_rows = sorted(
        file_rows, key=lambda row: (f"{row.root_directory}/{row.path}", row.root_directory)
    )
    original = min(file_rows, key=lambda row: (_COPY_ORDER[row.is_copy], not row.is_primary))
    return sorted(file_rows, key=lambda row: (row.camera != original.camera, not row.present))


def _get_tags(file_row: Row[Any]) -> dict[str, Any]:
    """Return the file's tags. A time from its path overrides them; its modification time not."""
    tags = {name: getattr(file_row, name) for name in TAG_COLUMNS}
    is_overridden = file_row.listed_time_source == FILE_MODIFIED and file_row.raw_captured_at
    if file_row.listed_time and not is_overridden:
        tags["raw_captured_at"] = file_row.listed_time
        tags["time_source"] = file_row.listed_time_source
    return tags


def _rank_time_source(tags: dict[str, Any]) -> tuple[bool, bool]:
    return bool(tags["raw_captured_at"]), tags["time_source"] != FILE_MODIFIED


def _shift_time(timestamp: str, shift_seconds: int) -> str:
    try:
        return (datetime.fromisoformat(timestamp) + timedelta(seconds=shift_seconds)).isoformat()
    except OverflowError:  # An invalid time near the year 1 or 9999 stays as it is.
        return timestamp
