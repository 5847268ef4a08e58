"""Stores extraction results: files, media, memory and provisional detections commit together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Protocol

from camtrap.db.connection import Connection
from camtrap.db.files import (
    defer_if_many_copies,
    find_partial_uploads,
    record_files,
    restore_imported_boxes,
    transfer_corrections,
)
from camtrap.db.invalidation import increment_label_revision, invalidate_days, list_stale_media
from camtrap.db.labels import filter_labelled_media, record_label_changes, transfer_labels
from camtrap.db.media import (
    FrameOffsets,
    NewMedia,
    build_metadata_columns,
    get_frame_offsets,
    get_media,
    get_media_by_ids,
    remove_media,
    store_media,
    update_media,
)
from camtrap.db.media_metadata import ResolvedMetadata, delete_superseded_files, resolve_metadata
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.imported_boxes import ImportedBox
from camtrap.domain.media import EXCLUDED_CAMERA, Media, Unreadable, format_frame_key
from camtrap.media.decoding import FILE_CHANGED
from camtrap.pipeline.change_tracker import ChangeTracker
from camtrap.pipeline.extraction import ExtractionResult
from camtrap.pipeline.scoring import ContextScorer
from camtrap.utils.time import iso_to_seconds
from camtrap.workers.supervisor import ThreadSupervisor
from memory_store import FrameRecord, get_day_number

_STALE_MEDIA_PER_TRANSACTION = 100


class _StoredMedia(Protocol):
    """The columns of a media row that locate its frames in the memory bank."""

    @property
    def id(self) -> str: ...
    @property
    def camera(self) -> str: ...
    @property
    def captured_at(self) -> str | None: ...


class ResultStore:
    """Runs the transactions that keep the database and the memory bank consistent.

    Attributes:
        read_file_count: The number of files whose results this instance has committed.
    """

    def __init__(
        self,
        *,
        writer: DatabaseWriter,
        scorer: ContextScorer,
        changes: ChangeTracker,
        supervisor: ThreadSupervisor,
        warn_once: Callable[[str], None],
        are_alerts_enabled: bool,
    ) -> None:
        self.read_file_count = 0
        self._writer = writer
        self._supervisor = supervisor
        self._warn_once = warn_once
        self._create_update = partial(
            _MediaUpdate, scorer=scorer, changes=changes, are_alerts_enabled=are_alerts_enabled
        )

    def store_extraction_results(self, results: list[ExtractionResult]) -> None:
        """Commit `results` in one transaction, and report the unreadable files."""
        self._writer.run_with_connection(self._store_results, results)
        for result in results:
            if result.content == FILE_CHANGED:
                continue
            self.read_file_count += 1
            if isinstance(result.content, Unreadable):
                path = result.file.source / result.file.path
                self._warn_once(f"Unreadable: {path}: {result.content.reason}")

    def refresh_stale_media(self) -> None:
        """Update the camera and time of the media whose files or corrections have changed."""
        while self._writer.run_with_connection(self._refresh_stale_batch):
            self._supervisor.raise_if_stopping()

    def _store_results(self, connection: Connection, results: list[ExtractionResult]) -> None:
        self._create_update(connection).add_results(results)

    def _refresh_stale_batch(self, connection: Connection) -> bool:
        media_ids = list_stale_media(connection, _STALE_MEDIA_PER_TRANSACTION)
        self._create_update(connection).write_media(media_ids, {})
        return bool(media_ids)


class _MediaUpdate:
    """The work of one transaction. It collects the camera-days that it must invalidate."""

    def __init__(
        self,
        connection: Connection,
        *,
        scorer: ContextScorer,
        changes: ChangeTracker,
        are_alerts_enabled: bool,
    ) -> None:
        self._connection = connection
        self._scorer = scorer
        self._bank = scorer.bank
        self._changes = changes
        self._are_alerts_enabled = are_alerts_enabled
        self._changed_days = defaultdict[str, set[int | None]](set)

    def add_results(self, results: list[ExtractionResult]) -> None:
        connection = self._connection
        complete_ids = {
            partial_id: result.content.id
            for result in results
            if isinstance(result.content, Media)
            for partial_id in find_partial_uploads(connection, result.file, result.content)
        }
        inherited_boxes = self._replace_partial_uploads(complete_ids)

        file_contents = []
        media_ids = set[str]()
        extracted: dict[str, ExtractionResult] = {}
        for result in results:
            content = result.content
            if isinstance(content, Media):
                if content.id in complete_ids:
                    continue
                media_ids.add(content.id)
                if result.frames:
                    extracted[content.id] = result
            if content != FILE_CHANGED:
                file_contents.append((result.file, content))
        record_files(connection, file_contents)

        duplicate_ids = media_ids - extracted.keys()
        deferred_ids = {key for key in duplicate_ids if defer_if_many_copies(connection, key)}
        self.write_media(media_ids - deferred_ids, extracted)
        self._request_copy_comparison(duplicate_ids)

        for media_id, boxes in inherited_boxes.items():
            restore_imported_boxes(connection, media_id, boxes)
        previously_stored_ids = set(complete_ids.values()) - extracted.keys()
        record_label_changes(connection, filter_labelled_media(connection, previously_stored_ids))
        if filter_labelled_media(connection, extracted):
            increment_label_revision(connection)

    def write_media(
        self, media_ids: Iterable[str], extracted: Mapping[str, ExtractionResult]
    ) -> None:
        """Assign each of `media_ids` its camera and time, and store and score the `extracted`."""
        sorted_ids = sorted(media_ids)
        stored_rows = get_media_by_ids(self._connection, sorted_ids)
        resolved = resolve_metadata(self._connection, sorted_ids)
        delete_superseded_files(self._connection, resolved)
        new_media = []
        new_frames = defaultdict[str, list[FrameRecord]](list)
        for media_id, metadata in zip(sorted_ids, resolved, strict=True):
            stored = stored_rows.get(media_id)
            if result := extracted.get(media_id):
                if stored:
                    self._remove_frames(stored)
                new_media.append(self._build_new_media(result, metadata))
                new_frames[metadata.camera] += self._build_records(media_id, result, metadata)
            elif stored:
                self._update_metadata(stored, metadata)
        store_media(self._connection, new_media, alert_pending=self._are_alerts_enabled)
        for camera, records in new_frames.items():
            self._bank.add_frames(camera, records)
            self._scorer.score_provisionally(camera, records)
        for camera, days in self._changed_days.items():
            if camera != EXCLUDED_CAMERA:
                self._scorer.invalidate_neighbors(camera, days)
                self._changes.record_camera_change(camera)

    def _replace_partial_uploads(
        self, complete_ids: Mapping[str, str]
    ) -> dict[str, list[ImportedBox]]:
        """Remove each partial video, transferring its corrections and labels to the complete one.

        Args:
            complete_ids: The id of the complete video, by the id of the partial one.

        Returns:
            The imported boxes that the complete videos inherit, by their ids.
        """
        inherited_boxes = {}
        for partial_id, complete_id in complete_ids.items():
            if stored := get_media(self._connection, partial_id):
                if stored.imported_boxes:
                    inherited_boxes[complete_id] = stored.imported_boxes
                self._remove_frames(stored)
            transfer_corrections(self._connection, partial_id, complete_id)
            remove_media(self._connection, partial_id)
            transfer_labels(self._connection, partial_id, complete_id)
        return inherited_boxes

    def _request_copy_comparison(self, media_ids: Iterable[str]) -> None:
        """Invalidate the days of media with a new file, since finalization compares the files."""
        rows = get_media_by_ids(self._connection, sorted(media_ids)).values()
        for camera, day in {(row.camera, _get_day(row.captured_at)) for row in rows}:
            if camera != EXCLUDED_CAMERA:
                invalidate_days(self._connection, camera, [day], before=0, after=0)
                self._changes.record_camera_change(camera)

    def _build_new_media(self, result: ExtractionResult, metadata: ResolvedMetadata) -> NewMedia:
        assert isinstance(result.content, Media)
        columns = {
            **build_metadata_columns(metadata, _get_day(metadata.captured_at)),
            "first_stage": self._bank.version,
            "is_grayscale": result.is_grayscale,
            "imported_boxes": result.imported_boxes,
        }
        return NewMedia(result.content, _get_offsets(result), columns)

    def _build_records(
        self, media_id: str, result: ExtractionResult, metadata: ResolvedMetadata
    ) -> list[FrameRecord]:
        timestamps = _compute_timestamps(media_id, metadata.captured_at, _get_offsets(result))
        self._mark_changed(metadata.camera, timestamps)
        records = []
        for (frame_key, timestamp), frame in zip(timestamps.items(), result.frames, strict=True):
            assert frame.proposals is not None
            records.append(frame.proposals.to_record(frame_key, timestamp))
        return records

    def _update_metadata(self, stored: _StoredMedia, metadata: ResolvedMetadata) -> None:
        columns = build_metadata_columns(metadata, _get_day(metadata.captured_at))
        update_media(self._connection, stored.id, columns)
        if (stored.camera, stored.captured_at) == (metadata.camera, metadata.captured_at):
            return
        offsets = get_frame_offsets(self._connection, stored.id)
        old_timestamps = _compute_timestamps(stored.id, stored.captured_at, offsets)
        new_timestamps = _compute_timestamps(stored.id, metadata.captured_at, offsets)
        self._mark_changed(stored.camera, old_timestamps)
        self._mark_changed(metadata.camera, new_timestamps)
        for frame_key, timestamp in new_timestamps.items():
            self._bank.move_frame(stored.camera, frame_key, metadata.camera, timestamp)

    def _remove_frames(self, stored: _StoredMedia) -> None:
        offsets = get_frame_offsets(self._connection, stored.id)
        timestamps = _compute_timestamps(stored.id, stored.captured_at, offsets)
        self._mark_changed(stored.camera, timestamps)
        for frame_key in timestamps:
            self._bank.remove_frame(stored.camera, frame_key)

    def _mark_changed(self, camera: str, timestamps: Mapping[str, int | None]) -> None:
        self._changed_days[camera].update(map(get_day_number, timestamps.values()))


def _get_offsets(result: ExtractionResult) -> FrameOffsets:
    return {frame.number: frame.offset for frame in result.frames}


def _get_day(captured_at: str | None) -> int | None:
    return get_day_number(iso_to_seconds(captured_at) if captured_at else None)


def _compute_timestamps(
    media_id: str, captured_at: str | None, offsets: FrameOffsets
) -> dict[str, int | None]:
    """Return the timestamp of each frame by its frame key, or None for media without a time."""
    start = iso_to_seconds(captured_at) if captured_at else None
    timestamps = {}
    for number, offset in offsets.items():
        frame_key = format_frame_key(media_id, number, offset)
        timestamps[frame_key] = None if start is None else start + int(offset or 0)
    return timestamps
