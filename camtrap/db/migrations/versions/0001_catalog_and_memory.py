"""The catalog and the memory bank."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_files()
    _create_answers()
    _create_station()


def _create_files() -> None:
    op.create_table(
        "sources",
        *_key(sa.Integer, "id"),
        *_required(sa.LargeBinary, "folder"),
        *_optional(sa.String, "camera"),
        *_required(sa.Boolean, "stream"),
        sa.UniqueConstraint("folder"),
    )
    op.create_table(
        "files",
        *_key(sa.Integer, "id"),
        *_required(sa.Integer, "source_id", "card"),
        *_required(sa.LargeBinary, "directory", "path"),
        *_required(sa.String, "stamp", "camera"),
        *_required(sa.BigInteger, "size"),
        *_required(sa.Boolean, "present", "retry"),
        *_optional(sa.String, "media_id", "listed_time", "listed_time_source", "failure"),
        *_optional(sa.Integer, "orientation"),
        *_tags(),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"]),
    )
    op.create_index("files_by_path", "files", ["source_id", "path", "stamp"], unique=True)
    op.create_index("files_by_directory", "files", ["source_id", "directory"])
    op.create_index("files_by_card", "files", ["source_id", "camera", "present", "card"])
    op.create_index("files_by_media", "files", ["media_id"])
    op.create_table(
        "media",
        *_key(sa.String, "id"),
        *_required(sa.Integer, "file_id", "width", "height", "orientation"),
        *_required(sa.String, "camera", "first_stage"),
        *_required(sa.BigInteger, "day"),
        *_required(sa.Float, "read_at"),
        *_required(sa.Boolean, "grey", "stale", "watched"),
        *_optional(sa.String, "captured_at", "beginning"),
        *_optional(sa.Float, "frame_rate", "seconds"),
        *_tags(),
    )
    op.create_index("media_by_day", "media", ["camera", "day"])
    op.create_index("media_by_staleness", "media", ["stale"])
    op.create_table(
        "corrections",
        *_key(sa.Integer, "id"),
        *_required(sa.String, "description"),
        *_required(sa.BigInteger, "shift_seconds"),
        *_optional(sa.String, "camera"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "corrected",
        *_of_media(),
        *_key(sa.Integer, "correction_id"),
        sa.ForeignKeyConstraint(["correction_id"], ["corrections.id"], ondelete="CASCADE"),
    )


def _create_answers() -> None:
    op.create_table(
        "frames", *_of_media(), *_key(sa.Integer, "number"), *_optional(sa.Float, "offset_seconds")
    )
    op.create_table(
        "detections",
        *_of_media(),
        *_key(sa.Integer, "frame", "rank"),
        *_required(sa.String, "category"),
        *_required(sa.Float, "confidence", "single_frame_confidence", "x", "y", "width", "height"),
    )
    op.create_table(
        "days",
        *_key(sa.String, "camera"),
        *_key(sa.BigInteger, "day"),
        *_required(sa.Integer, "changes", "settled"),
    )
    op.create_table(
        "memory",
        *_key(sa.String, "camera", "frame"),
        *_required(sa.String, "version"),
        *_optional(sa.BigInteger, "time"),
        *_required(sa.Integer, "count", "lasting"),
        *_required(sa.LargeBinary, "boxes", "logits", "features", "thumbnail"),
        *_required(sa.Integer, "thumbnail_rows"),
    )
    op.create_index("memory_by_time", "memory", ["camera", "version", "time", "frame"])


def _create_station() -> None:
    op.create_table("settings", *_key(sa.String, "name"), *_required(sa.JSON, "value"))
    op.create_table(
        "spells",
        *_key(sa.String, "id"),
        *_required(sa.String, "camera", "ended_by"),
        *_required(sa.Float, "start", "end"),
        *_required(sa.BigInteger, "frames", "saved", "dropped"),
    )
    op.create_table("notices", *_key(sa.String, "camera", "kind"), *_required(sa.String, "message"))
    op.create_table(
        "alerts",
        *_key(sa.Integer, "id"),
        *_required(sa.String, "camera", "subject"),
        *_required(sa.BigInteger, "first", "last"),
        *_required(sa.JSON, "payload"),
        *_required(sa.Integer, "tries"),
        *_required(sa.Boolean, "sent"),
    )
    op.create_index("alerts_by_event", "alerts", ["camera", "subject", "last"])
    op.create_index("alerts_by_turn", "alerts", ["sent", "tries"])


def _tags() -> list[sa.Column[Any]]:
    return [
        *_optional(sa.String, "raw_captured_at", "time_source", "firmware_date"),
        *_optional(sa.Integer, "sequence_number", "sequence_length"),
        *_optional(sa.Float, "temperature_c"),
    ]


def _of_media() -> list[Any]:
    link = sa.ForeignKeyConstraint(["media_id"], ["media.id"], ondelete="CASCADE")
    return [*_key(sa.String, "media_id"), link]


def _key(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True) for name in names]


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]
