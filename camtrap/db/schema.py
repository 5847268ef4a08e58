"""The tables of a state, apart from the memory bank. Every change needs a migration."""

import os
from typing import Any, override

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeDecorator,
    func,
    text,
)

from camtrap.db.state_paths import StatePath
from camtrap.domain.imported_boxes import ImportedBox

NO_DAY = -(10**9)
"""The `day` of frames without a time; NULL could not be part of a key."""


class FileName(TypeDecorator[str]):
    """A file name, stored as bytes because a name on an SD card need not be valid UTF-8."""

    impl = LargeBinary
    cache_ok = True

    @override
    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else os.fsencode(value)

    @override
    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else os.fsdecode(value)


class _ImportedBoxList(TypeDecorator[list[ImportedBox]]):
    """A JSON array with one array for each `ImportedBox`."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    @override
    def process_result_value(self, value: Any, dialect: Dialect) -> list[ImportedBox] | None:
        return None if value is None else [ImportedBox._make(fields) for fields in value]


def _build_tag_columns() -> list[Column[Any]]:
    return [
        Column("raw_captured_at", String),
        Column("time_source", String),
        Column("sequence_number", Integer),
        Column("sequence_length", Integer),
        Column("temperature_c", Float),
        Column("firmware_date", String),
    ]


def _build_box_key() -> list[Column[Any]]:
    return [
        Column("media_id", ForeignKey("media.id", ondelete="CASCADE"), primary_key=True),
        Column("frame", Integer, primary_key=True),
        Column("rank", Integer, primary_key=True),
    ]


def _build_box_columns(*, nullable: bool) -> list[Column[Any]]:
    return [Column(name, Float, nullable=nullable) for name in BOX_COLUMNS]


TAG_COLUMNS = tuple(column.name for column in _build_tag_columns())
BOX_COLUMNS = ("x", "y", "width", "height")

metadata = MetaData()

settings = Table(
    "settings",
    metadata,
    Column("name", String, primary_key=True),
    Column("value", JSON, nullable=False),
)

sources = Table(
    "sources",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("root_directory", StatePath, nullable=False, unique=True),
    Column("camera", String),
    Column("stream", Boolean, nullable=False),
)

# One row for each copy of an image or video, and for each unreadable file.
files = Table(
    "files",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("source_id", ForeignKey("sources.id"), nullable=False),
    Column("directory", FileName, nullable=False),
    Column("path", FileName, nullable=False),
    Column("stat_signature", String, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("camera", String, nullable=False),
    # Incremented whenever all of a camera's files have been replaced by others.
    Column("card", Integer, nullable=False),
    Column("present", Boolean, nullable=False),
    Column("listed_time", String),
    Column("listed_time_source", String),
    Column("media_id", String),
    Column("orientation", Integer),
    *_build_tag_columns(),
    Column("failure", String),
    Column("retry", Boolean, nullable=False),
    # Whether it duplicates a file of another camera. NULL until it is compared with such files.
    Column("is_copy", Boolean),
    Index("files_by_path", "source_id", "path", "stat_signature", unique=True),
    Index("files_by_directory", "source_id", "directory"),
    Index("files_by_card", "source_id", "camera", "present", "card"),
    Index("files_by_media", "media_id"),
)

# One row for each image or video. It is committed together with its memory rows and proposals.
media = Table(
    "media",
    metadata,
    Column("id", String, primary_key=True),
    Column("file_id", Integer, nullable=False),
    Column("camera", String, nullable=False),
    Column("captured_at", String),
    *_build_tag_columns(),
    Column("day", BigInteger, nullable=False),
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("orientation", Integer, nullable=False),
    Column("is_grayscale", Boolean, nullable=False),
    Column("frame_rate", Float),
    Column("seconds", Float),
    # A hash of all but the last packets of a video.
    Column("prefix_hash", String),
    Column("first_stage", String, nullable=False),
    Column("read_at", Float, nullable=False),
    # Its files or corrections have changed since its camera and time were resolved.
    Column("stale", Boolean, nullable=False),
    # It was ingested while alerts were enabled, and is not yet part of an alert.
    Column("alert_pending", Boolean, nullable=False),
    Column("imported_boxes", _ImportedBoxList),
    # The highest confidence that any of its boxes has ever had, with or without memory.
    Column("peak_confidence", Float, nullable=False, server_default="0"),
    Index("media_by_day", "camera", "day"),
    Index("media_by_time", "camera", "captured_at"),
    Index("media_by_staleness", "stale"),
    Index("videos_by_duration", "camera", "seconds", sqlite_where=text("seconds IS NOT NULL")),
)

# The frames that the detector has processed. An image has one, with the number 0 and no offset.
frames = Table(
    "frames",
    metadata,
    Column("media_id", ForeignKey("media.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("offset_seconds", Float),
)

# The output of stage 2. `rank` is the index of the stage-1 proposal in the memory bank.
proposals = Table(
    "proposals",
    metadata,
    *_build_box_key(),
    # A `ProposalSource`.
    Column("source", String, nullable=False),
    Column("category", String, nullable=False),
    Column("confidence", Float, nullable=False),
    Column("single_frame_confidence", Float, nullable=False),
    *_build_box_columns(nullable=False),
    # The box is confident without memory but never moves, so it awaits a person's confirmation.
    Column("static", Boolean, nullable=False),
    Index("proposals_by_static", "media_id", sqlite_where=text("static = 1")),
    sqlite_with_rowid=False,
)

# One row for each proposal that may be classified or reviewed.
embeddings = Table(
    "embeddings",
    metadata,
    *_build_box_key(),
    Column("feature", LargeBinary, nullable=False),
    # For short-term and long-term memory, the frames with the highest attention weights.
    Column("attended", JSON, nullable=False),
)

# A classifier's output for a proposal.
predictions = Table(
    "predictions",
    metadata,
    *_build_box_key(),
    Column("classifier", String, primary_key=True),
    Column("species", String),
    Column("species_confidence", Float),
    # Replaces the proposal's confidence, unless it is NULL.
    Column("adjusted_confidence", Float),
    sqlite_with_rowid=False,
)

# Derived by `resolve_detections`: one row for each proposal that a label overrides.
label_matches = Table(
    "label_matches",
    metadata,
    *_build_box_key(),
    # The proposal's training label. NULL if the labels do not determine what it shows.
    Column("name", String),
    Column("label_source", String, nullable=False),
    sqlite_with_rowid=False,
)

# Derived by `resolve_detections`: the results that exports and the web UI show. A row from a
# proposal has the proposal's rank, and the rows from labels have the following ranks.
detections = Table(
    "detections",
    metadata,
    *_build_box_key(),
    Column("category", String, nullable=False),
    Column("confidence", Float, nullable=False),
    Column("single_frame_confidence", Float, nullable=False),
    *_build_box_columns(nullable=True),
    Column("species", String),
    Column("species_confidence", Float),
    Column("labelled_by", String, nullable=False),
    Column("individuals", Integer),
    # The `LabelScope` of the label that the row comes from. NULL for a row from a proposal.
    Column("label_scope", String),
    sqlite_with_rowid=False,
)

# Derived by db/sequences.py. A media belongs to the sequence that contains its capture time.
sequences = Table(
    "sequences",
    metadata,
    Column("camera", String, primary_key=True),
    Column("start_seconds", BigInteger, primary_key=True),
    Column("end_seconds", Float, nullable=False),
    sqlite_with_rowid=False,
)

reviewers = Table(
    "reviewers",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", String, nullable=False, unique=True),
)

# One row for each import or correction. Undoing one restores the labels that it replaced.
actions = Table(
    "actions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("description", String, nullable=False),
    Column("at", Float, nullable=False),
    # NULL for the actions of releases up to 0.3.0.
    Column("reviewer_id", ForeignKey("reviewers.id")),
    sqlite_autoincrement=True,
)

labels = Table(
    "labels",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("media_id", String, nullable=False),
    Column("name", String, nullable=False),
    Column("source", String, nullable=False),
    Column("count", Integer),
    Column("confidence", Float),
    Column("frame", Integer, nullable=False),
    *_build_box_columns(nullable=True),
    Column("action_id", Integer, nullable=False),
    Column("replaced_by_action_id", Integer),
    Index("labels_by_media", "media_id"),
)

# The relation between two objects in a frame. The object is a box, or else a zone.
relation_labels = Table(
    "relation_labels",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("media_id", String, nullable=False),
    Column("frame", Integer, nullable=False),
    Column("subject", JSON, nullable=False),
    Column("predicate", String, nullable=False),
    Column("object", JSON, nullable=False),
    Column("zone", String),
    Column("action_id", ForeignKey("actions.id", ondelete="CASCADE"), nullable=False),
)

species = Table(
    "species",
    metadata,
    Column("name", String, primary_key=True),
    Column("scientific_name", String),
    # What the name means in place of a species, or NULL.
    Column("maps_to", String),
)

# Fitted models, as safetensors.
models = Table(
    "models",
    metadata,
    Column("name", String, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

cameras = Table(
    "cameras",
    metadata,
    Column("camera", String, primary_key=True),
    # The training fingerprint and day revisions at which it was last classified.
    Column("classification_fingerprint", String),
    # Incremented whenever labels or predictions change its detections.
    Column("revision", Integer, nullable=False),
)

# A camera-day is final when it was scored after the last change to the memory of its frames.
days = Table(
    "days",
    metadata,
    Column("camera", String, primary_key=True),
    Column("day", BigInteger, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("finalized_revision", Integer, nullable=False),
)

corrections = Table(
    "corrections",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("description", String, nullable=False),
    Column("shift_seconds", BigInteger, nullable=False),
    Column("camera", String),
    sqlite_autoincrement=True,
)

corrected = Table(
    "corrected",
    metadata,
    Column("media_id", ForeignKey("media.id", ondelete="CASCADE"), primary_key=True),
    Column("correction_id", ForeignKey("corrections.id", ondelete="CASCADE"), primary_key=True),
)

# The intervals in which a stream delivered frames. A gap between two is an outage.
stream_sessions = Table(
    "stream_sessions",
    metadata,
    Column("id", String, primary_key=True),
    Column("camera", String, nullable=False),
    Column("start", Float, nullable=False),
    Column("end", Float, nullable=False),
    Column("frame_count", BigInteger, nullable=False),
    Column("saved_count", BigInteger, nullable=False),
    Column("dropped_count", BigInteger, nullable=False),
    Column("end_reason", String, nullable=False),
)

notices = Table(
    "notices",
    metadata,
    Column("camera", String, primary_key=True),
    Column("kind", String, primary_key=True),
    Column("message", String, nullable=False),
)

# One row for each event that has raised an alert. `first` and `last` are on the camera's clock.
alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("camera", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("first", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    Column("payload", JSON, nullable=False),
    Column("attempt_count", Integer, nullable=False),
    Column("sent", Boolean, nullable=False),
    # Why the webhook refused it permanently, or NULL.
    Column("refusal", String),
    Index("alerts_by_event", "camera", "subject", "last"),
    Index("alerts_by_turn", "sent", "attempt_count"),
)

# `origin` is "sheet" or "settings". Ids preserve the order in which the user listed the rows.
deployments = Table(
    "deployments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("origin", String, nullable=False),
    Column("camera", String, nullable=False),
    Column("name", String),
    Column("station", String),
    Column("latitude", Float),
    Column("longitude", Float),
    Column("utc_offset", String),
    Column("start", String),
    Column("end", String),
    # The [start, end] of each interval in which the camera did not work.
    Column("problems", JSON, nullable=False),
)

# `origin` is "settings", or "drawn" for a zone that was drawn in the web UI.
zones = Table(
    "zones",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("origin", String, nullable=False),
    Column("camera", String, nullable=False),
    Column("name", String, nullable=False),
    # The polygon, as normalized [x, y] pairs.
    Column("vertices", JSON, nullable=False),
    Index("zones_by_name", "origin", "camera", "name", unique=True),
)

IS_ACTIVE_LABEL = labels.c.replaced_by_action_id.is_(None)
"""A condition on `labels`: no later action has replaced the label."""

CAPTURE_SECONDS = func.strftime("%s", func.substr(media.c.captured_at, 1, 19)).cast(BigInteger)
"""`media.captured_at` in seconds since 1970 on the camera's clock, ignoring any UTC offset."""
