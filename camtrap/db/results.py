"""Reads stored results, with their detections, for the media that a `MediaQuery` selects."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, LargeBinary, Select, bindparam, exists, select, type_coerce

from camtrap.db.exclusions import Exclusions
from camtrap.db.invalidation import IS_PROVISIONAL_DAY
from camtrap.db.media_query import FILE_CAMERA, MediaQuery, build_conditions
from camtrap.db.schema import days, detections, files, frames, media, sources
from camtrap.domain.boxes import Box
from camtrap.domain.detections import BY_MODEL, MIN_CONFIDENCE, Detection
from camtrap.domain.media import EXCLUDED_CAMERA

is_provisional = exists().where(
    days.c.camera == media.c.camera, days.c.day == media.c.day, IS_PROVISIONAL_DAY
)
"""A condition on `media`: its camera-day has not been finalized since it last changed."""

_BATCH_SIZE = 500
_ALL_MEDIA = MediaQuery()

# An export reads millions of these rows. Unpacking them is faster than attribute access on a `Row`,
# and positional arguments are faster than keywords.
_SELECT_FILES = select(
    files.c.source_id,
    type_coerce(files.c.path, LargeBinary),
    FILE_CAMERA,
    media.c.day,
    files.c.media_id,
    files.c.present,
    files.c.failure,
    media.c.frame_rate,
    media.c.captured_at,
    media.c.raw_captured_at,
    media.c.time_source,
    media.c.sequence_number,
    media.c.sequence_length,
    media.c.temperature_c,
    media.c.firmware_date,
)
_MEDIA_ID_INDEX = _SELECT_FILES.selected_columns.keys().index("media_id")
_FRAME_RATE_INDEX = _SELECT_FILES.selected_columns.keys().index("frame_rate")

_SELECT_DETECTIONS = select(
    detections.c.media_id,
    detections.c.frame,
    detections.c.category,
    detections.c.confidence,
    detections.c.single_frame_confidence,
    detections.c.x,
    detections.c.y,
    detections.c.width,
    detections.c.height,
    detections.c.species,
    detections.c.species_confidence,
    detections.c.labelled_by,
    detections.c.individuals,
    detections.c.rank,
).where(
    detections.c.media_id.in_(bindparam("media_ids")),
    detections.c.confidence >= bindparam("threshold"),
)
_SELECT_FRAMES = (
    select(frames.c.media_id, frames.c.number, frames.c.offset_seconds)
    .where(frames.c.media_id.in_(bindparam("media_ids")))
    .order_by(frames.c.number)
)

type _DetectionsByFrame = Mapping[tuple[str, int], list[Detection]]


class FrameResult(NamedTuple):
    """One frame that the detector examined."""

    number: int
    offset_seconds: float | None
    """Its time within a video. None for an image."""
    detections: list[Detection]
    """Those at or above the threshold, with the most confident first."""


class MediaResult(NamedTuple):
    """One file with its metadata and detections."""

    source: str
    """The source directory."""
    file: str
    """The path from `source`."""
    provisional: bool
    camera: str
    media_id: str
    """The content hash or, for an unreadable file, a hash of its path."""
    present: bool
    """Whether the file existed at the last scan."""
    failure: str | None
    """Why it is unreadable. It then has no frames."""
    frame_rate: float | None
    """Set for a video."""
    captured_at: str | None
    raw_captured_at: str | None
    time_source: str | None
    sequence_number: int | None
    sequence_length: int | None
    temperature_c: float | None
    firmware_date: str | None
    frames: list[FrameResult]
    blank_by: str
    """If it has no detections, the model, person or tool according to which it is blank."""

    @property
    def detections(self) -> list[Detection]:
        """The detections of all its frames."""
        if len(self.frames) == 1:
            return self.frames[0].detections
        return [detection for frame in self.frames for detection in frame.detections]

    @property
    def fullest_frame(self) -> FrameResult:
        """The first of its frames that have the most detections."""
        return max(self.frames, key=lambda frame: len(frame.detections))


def read_file_results(
    connection: Connection,
    threshold: float,
    query: MediaQuery = _ALL_MEDIA,
    *,
    every_copy: bool = False,
) -> Iterator[MediaResult]:
    """Yield the files that `query` selects, including unreadable ones, by source and path.

    Of duplicated media only the original is yielded, unless `every_copy` is set.
    """
    statement = _SELECT_FILES.outerjoin_from(files, media, media.c.id == files.c.media_id)
    statement = statement.where(FILE_CAMERA != EXCLUDED_CAMERA, *build_conditions(query, threshold))
    if not every_copy:
        statement = statement.where(files.c.media_id.is_(None) | (media.c.file_id == files.c.id))
    statement = statement.order_by(files.c.path, files.c.media_id)
    for source_id in connection.scalars(
        select(sources.c.id).order_by(sources.c.root_directory)
    ).all():
        source_statement = statement.where(files.c.source_id == source_id)
        yield from _read_results(connection, source_statement, threshold)


def read_media_results(
    connection: Connection, threshold: float, query: MediaQuery
) -> Iterator[MediaResult]:
    """Yield the original of each readable image or video that `query` selects, in order of time."""
    statement = (
        _SELECT_FILES.join_from(media, files, files.c.id == media.c.file_id)
        .where(*build_conditions(query, threshold), media.c.camera != EXCLUDED_CAMERA)
        .order_by(media.c.captured_at, files.c.path)
    )
    return _read_results(connection, statement, threshold)


def list_source_directories(connection: Connection) -> list[str]:
    """Return the source directories that have any file and are not excluded."""
    has_files = exists().where(files.c.source_id == sources.c.id)
    directories = connection.scalars(select(sources.c.root_directory).where(has_files)).all()
    exclusions = Exclusions.from_database(connection)
    return [directory for directory in directories if not exclusions.contains_path(directory)]


def _read_results(
    connection: Connection, statement: Select[*tuple[Any, ...]], threshold: float
) -> Iterator[MediaResult]:
    """Execute `statement`, which has the columns of _SELECT_FILES, and add the detections."""
    directories = {row.id: row.root_directory for row in connection.execute(select(sources))}
    exclusions = Exclusions.from_database(connection)
    day_rows = connection.execute(select(days.c.camera, days.c.day).where(IS_PROVISIONAL_DAY))
    provisional_days = {(row.camera, row.day) for row in day_rows}
    for rows in connection.execute(statement).partitions(_BATCH_SIZE):
        media_ids = [row[_MEDIA_ID_INDEX] for row in rows]
        video_ids = [row[_MEDIA_ID_INDEX] for row in rows if row[_FRAME_RATE_INDEX]]
        detections_by_frame, blank_sources = _read_detections(connection, media_ids, threshold)
        video_frames = _read_video_frames(connection, video_ids, detections_by_frame)
        for (
            source_id,
            encoded_path,
            camera,
            day,
            media_id,
            present,
            failure,
            frame_rate,
            captured_at,
            raw_captured_at,
            time_source,
            sequence_number,
            sequence_length,
            temperature_c,
            firmware_date,
        ) in rows:
            directory = directories[source_id]
            path = os.fsdecode(encoded_path)
            if exclusions.directories and exclusions.contains_path(directory, path):
                continue
            if not media_id:
                frame_results = []
            elif media_id in video_frames:
                frame_results = video_frames[media_id]
            else:
                frame_results = [FrameResult(0, None, detections_by_frame.get((media_id, 0), []))]
            yield MediaResult(
                directory,
                path,
                provisional=(camera, day) in provisional_days,
                camera=camera,
                media_id=media_id or _hash_path(directory, path),
                present=present,
                failure=failure,
                frame_rate=frame_rate,
                captured_at=captured_at,
                raw_captured_at=raw_captured_at,
                time_source=time_source,
                sequence_number=sequence_number,
                sequence_length=sequence_length,
                temperature_c=temperature_c,
                firmware_date=firmware_date,
                frames=frame_results,
                blank_by=blank_sources.get(media_id, BY_MODEL),
            )


def _read_detections(
    connection: Connection, media_ids: Sequence[str], threshold: float
) -> tuple[_DetectionsByFrame, dict[str, str]]:
    """Return the detections by media id and frame, and the source of each blank label."""
    detections_by_frame = defaultdict(list)
    blank_sources = {}
    parameters = {"media_ids": media_ids, "threshold": max(threshold, MIN_CONFIDENCE)}
    for (
        media_id,
        frame,
        category,
        confidence,
        single_frame_confidence,
        x,
        y,
        width,
        height,
        species,
        species_confidence,
        labelled_by,
        individuals,
        rank,
    ) in connection.execute(_SELECT_DETECTIONS, parameters).all():
        if category == "blank":
            blank_sources[media_id] = labelled_by
            continue
        detection = Detection(
            category,
            confidence,
            single_frame_confidence,
            None if x is None else Box(x, y, width, height),
            species,
            species_confidence,
            labelled_by,
            individuals,
            rank,
        )
        detections_by_frame[media_id, frame].append(detection)
    for frame_detections in detections_by_frame.values():
        if len(frame_detections) > 1:
            frame_detections.sort(key=attrgetter("confidence"), reverse=True)
    return detections_by_frame, blank_sources


def _read_video_frames(
    connection: Connection, video_ids: Sequence[str], detections_by_frame: _DetectionsByFrame
) -> dict[str, list[FrameResult]]:
    if not video_ids:
        return {}
    frames_by_video = defaultdict(list)
    rows = connection.execute(_SELECT_FRAMES, {"media_ids": video_ids})
    for media_id, number, offset_seconds in rows:
        frame_detections = detections_by_frame.get((media_id, number), [])
        frames_by_video[media_id].append(FrameResult(number, offset_seconds, frame_detections))
    return frames_by_video


def _hash_path(directory: str, path: str) -> str:
    return hashlib.sha256(os.fsencode(f"{directory}/{path}")).hexdigest()[:32]
