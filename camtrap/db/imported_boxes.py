"""Attaches the boxes of `run --boxes` to media that are already stored, and removes them."""

from collections.abc import Iterable, Mapping
from itertools import batched
from pathlib import Path

from sqlalchemy import Connection, bindparam, select, update

from camtrap.db.invalidation import mark_media_for_extraction
from camtrap.db.schema import files, media, sources
from camtrap.domain.imported_boxes import ImportedBox

_BATCH_SIZE = 500


def attach_imported_boxes(
    connection: Connection, boxes_by_file: Mapping[tuple[Path, str], list[ImportedBox]]
) -> int:
    """Store boxes for media that have other boxes or none, and mark those to be read again.

    Args:
        connection: A connection in a write transaction.
        boxes_by_file: By source directory and relative path. An empty list withdraws the boxes of
            an earlier import, unless a copy of the file has boxes.

    Returns:
        The number of media that have changed.
    """
    query = select(sources.c.root_directory, files.c.path, media.c.id, media.c.imported_boxes)
    query = query.join_from(files, sources).join(media, media.c.id == files.c.media_id)
    query = query.where(files.c.present).order_by(files.c.path.desc())
    new_boxes: dict[str, list[ImportedBox] | None] = {}
    stored_boxes = {}
    for row in connection.execute(query):
        boxes = boxes_by_file.get((Path(row.root_directory), row.path))
        if boxes is not None:
            new_boxes[row.id] = boxes or new_boxes.get(row.id)
            stored_boxes[row.id] = row.imported_boxes
    changed_ids = [key for key, boxes in new_boxes.items() if boxes != stored_boxes[key]]
    if changed_ids:
        rows = [{"media_id": key, "imported_boxes": new_boxes[key]} for key in changed_ids]
        connection.execute(update(media).filter_by(id=bindparam("media_id")), rows)
        mark_media_for_extraction(connection, changed_ids)
    return len(changed_ids)


def clear_imported_boxes(connection: Connection, directories: Iterable[Path]) -> list[Path]:
    """Clear the boxes of the media under `directories`, and mark those media to be read again.

    Returns:
        For each of those media, the path of one file, a present one if there is any.
    """
    roots = list(directories)
    query = select(media.c.id, sources.c.root_directory, files.c.path).join_from(files, sources)
    query = query.join(media, media.c.id == files.c.media_id)
    query = query.where(media.c.imported_boxes.is_not(None)).order_by(files.c.present)
    paths = {}
    for media_id, source, relative_path in connection.execute(query):
        path = Path(source, relative_path)
        if any(map(path.is_relative_to, roots)):
            paths[media_id] = path
    for media_ids in batched(paths, _BATCH_SIZE, strict=False):
        statement = update(media).where(media.c.id.in_(media_ids))
        connection.execute(statement.values(imported_boxes=None))
    mark_media_for_extraction(connection, paths)
    return list(paths.values())
