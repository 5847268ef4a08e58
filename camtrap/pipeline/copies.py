"""Tells copies from originals and from moved files, so that a copy never changes a camera.

All file-system calls and comparisons run outside the writer's transactions.
"""

import logging
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, partial
from itertools import batched
from pathlib import Path
from queue import Empty, SimpleQueue

from camtrap.analysis.originals import OriginalSelector
from camtrap.db.connection import open_for_reading
from camtrap.db.copies import (
    FileRecord,
    delete_files,
    needs_comparison,
    read_camera_files,
    read_duplicate_groups,
    update_files,
)
from camtrap.db.deployments import read_deployment_specs
from camtrap.db.sources import delete_source_without_media, list_sources_without_media
from camtrap.db.writer import DatabaseWriter

logger = logging.getLogger(__name__)

STAT_TIMEOUT_SECONDS = 10

_BATCH_SIZE = 500

# A directory that is gone counts as moved once this fraction of its media is found elsewhere.
_MOVED_FRACTION = 0.9

type Group = list[FileRecord]
"""The files of one image or video."""


def resolve_copies(
    state_directory: Path, writer: DatabaseWriter, cameras: Container[str] | None = None
) -> None:
    """Flag copies, drop the old paths of moved files, and mark the affected media as stale.

    Args:
        state_directory: Its database is read on a separate connection.
        writer: Stores the changes, in batches.
        cameras: Limits which earlier decisions are reviewed. New files are always compared.
    """
    with open_for_reading(state_directory) as connection:
        assert connection
        if cameras is not None and not needs_comparison(connection, cameras):
            return
        stored_groups = read_duplicate_groups(connection)
        deployment_specs = read_deployment_specs(connection)
        groups = _refresh_presence(stored_groups)
        read_files = cache(partial(read_camera_files, connection))
        replacements = _find_replacements(groups, read_files)
        groups = [_drop_replaced(group, replacements) for group in groups]
        current = {file.id: file for group in groups for file in group}
        selector = OriginalSelector(
            read_files=lambda camera: [
                current.get(file.id, file)
                for file in read_files(camera)
                if file.id not in replacements
            ],
            shared_media_ids={group[0].media_id for group in groups if _spans_cameras(group)},
            is_declared=lambda camera: bool(deployment_specs.get_deployments(camera)),
        )
        stored = {file.id: file for group in stored_groups for file in group}
        affected = {file.camera for group in stored_groups if _has_new(group) for file in group}
        changed = [
            file
            for group in groups
            if cameras is None
            or any(file.camera in cameras or file.camera in affected for file in group)
            for file in _flag_copies(group, selector)
            if file != stored[file.id]
        ]
    if changed or replacements:
        logger.info(
            "Comparing copies changed %d files and removed %d", len(changed), len(replacements)
        )
    for batch in batched(changed, _BATCH_SIZE, strict=False):
        writer.run_with_connection(update_files, batch)
    deleted = ((stored[file_id], new.id) for file_id, new in replacements.items())
    for deleted_batch in batched(deleted, _BATCH_SIZE, strict=False):
        writer.run_with_connection(delete_files, deleted_batch)


def delete_missing_sources(writer: DatabaseWriter, in_use: Container[Path]) -> None:
    """Drop each source that no longer exists, once all of its media are found elsewhere."""
    for source_directory in writer.run_with_connection(list_sources_without_media):
        if source_directory not in in_use and _find_missing([source_directory]):
            logger.info("Removing the source %s, which no longer exists", source_directory)
            writer.run_with_connection(delete_source_without_media, source_directory)


def _has_new(group: Group) -> bool:
    return any(file.is_copy is None for file in group)


def _spans_cameras(group: Group) -> bool:
    return any(file.camera != group[0].camera for file in group)


def _refresh_presence(groups: list[Group]) -> list[Group]:
    """Check on disk the groups with a new file: no scanner reports on a renamed source."""
    paths_by_source = defaultdict(list)
    for file in (file for group in filter(_has_new, groups) for file in group if file.present):
        paths_by_source[file.source_directory].append(file.full_path)
    missing = {path for paths in paths_by_source.values() for path in _find_missing(paths)}
    if not missing:
        return groups
    return [
        [file._replace(present=False) if file.full_path in missing else file for file in group]
        for group in groups
    ]


def _find_missing(paths: Sequence[Path]) -> list[Path]:
    """Return the paths that do not exist. After one check times out, the rest count as existing."""
    results = SimpleQueue[bool]()

    def check_paths() -> None:
        for path in paths:
            results.put(os.path.exists(path))

    # A daemon thread, because a call on an unresponsive network share cannot be cancelled.
    threading.Thread(target=check_paths, name="path check", daemon=True).start()
    missing = []
    for path in paths:
        try:
            if not results.get(timeout=STAT_TIMEOUT_SECONDS):
                missing.append(path)
        except Empty:
            logger.warning("No response for %s within %s s", path, STAT_TIMEOUT_SECONDS)
            break
    return missing


def _find_replacements(
    groups: list[Group], read_files: Callable[[str], list[FileRecord]]
) -> dict[int, FileRecord]:
    """Return, by the id of each file that was renamed or moved, the file that it has become."""
    absent_ids = {file.id for group in groups for file in group if not file.present}
    relocated_counts = Counter(
        directory
        for group in groups
        if _find_successor(group)
        for directory in {file.card_directory for file in group if not file.present}
    )

    @cache
    def find_removed_directories(camera: str) -> set[tuple[str, str, int]]:
        """Return the directories that are absent but have not moved, as after a card swap."""
        files = read_files(camera)
        counts = Counter(
            directory for directory, _ in {(file.card_directory, file.media_id) for file in files}
        )
        existing = {
            file.card_directory for file in files if file.present and file.id not in absent_ids
        }
        return {
            directory
            for directory, media_count in counts.items()
            if directory not in existing
            and relocated_counts[directory] < _MOVED_FRACTION * media_count
        }

    replacements = {}
    for group in groups:
        present_by_camera = {file.camera: file for file in group if file.present}
        original = next((file for file in group if file.present and file.is_copy is False), None)
        new_by_signature = {file.stat_signature: file for file in _find_new_files(group)}
        successor = _find_successor(group)
        for file in (file for file in group if not file.present):
            # Renaming a directory keeps the change times of its files, and copying does not.
            replacement = new_by_signature.get(file.stat_signature) or present_by_camera.get(
                file.camera
            )
            if file.is_copy:
                replacement = replacement or original
            elif not replacement and successor:
                is_removed = file.card_directory in find_removed_directories(file.camera)
                replacement = None if is_removed else successor
            if replacement:
                replacements[file.id] = replacement
    return replacements


def _find_new_files(group: Group) -> Group:
    """Return the present files that were never compared, outside directories of known copies."""
    copy_cameras = {file.camera for file in group if file.is_copy}
    return [
        file
        for file in group
        if file.present and file.is_copy is None and file.camera not in copy_cameras
    ]


def _find_successor(group: Group) -> FileRecord | None:
    """Return a new file that an absent original may have become, and that is no renamed copy."""
    copy_signatures = {file.stat_signature for file in group if file.is_copy}
    return next(
        (file for file in _find_new_files(group) if file.stat_signature not in copy_signatures),
        None,
    )


def _drop_replaced(group: Group, replacements: dict[int, FileRecord]) -> Group:
    """Return the files that remain. A renamed or modified file inherits `is_copy`."""
    inherited = {
        replacements[file.id].id: file.is_copy for file in group if file.id in replacements
    }
    return [
        file._replace(is_copy=inherited.get(file.id)) if file.is_copy is None else file
        for file in group
        if file.id not in replacements
    ]


def _flag_copies(group: Group, selector: OriginalSelector) -> Iterable[FileRecord]:
    camera = selector.select_camera({file.camera for file in group})
    is_original_present = any(file.present and file.camera == camera for file in group)
    for file in group:
        if file.camera == camera:
            yield file._replace(is_copy=False)
        elif is_original_present or file.is_copy is not None:
            yield file._replace(is_copy=True)
        else:  # It stays undecided, since the rest of a move may be yet to arrive.
            yield file
