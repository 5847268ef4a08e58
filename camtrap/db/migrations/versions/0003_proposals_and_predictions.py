"""Proposals and predictions apart from detections, and the other changes of release 0.4.0.

It also adds sequences, reviewers, deployments, zones, peak confidences, refused alerts and species
mappings, makes stream paths relative, and gives tables and columns standard names.
"""

import os
from pathlib import PurePath
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_RENAMED_TABLES = {"looks": "embeddings", "spells": "stream_sessions", "pairs": "relation_labels"}
_RENAMED_COLUMNS = {
    "alerts": {"tries": "attempt_count"},
    "cameras": {"named": "classification_fingerprint", "revised": "revision"},
    "days": {"changes": "revision", "settled": "finalized_revision"},
    "files": {"stamp": "stat_signature"},
    "labels": {"by": "source", "made_in": "action_id", "replaced_in": "replaced_by_action_id"},
    "media": {
        "beginning": "prefix_hash",
        "grey": "is_grayscale",
        "outside_boxes": "imported_boxes",
        "watched": "alert_pending",
    },
    "relation_labels": {"made_in": "action_id"},
    "sources": {"folder": "root_directory"},
    "stream_sessions": {
        "frames": "frame_count",
        "saved": "saved_count",
        "dropped": "dropped_count",
        "ended_by": "end_reason",
    },
}

# In schema 0002, a row of `detections` with at least this rank comes from a label.
_FIRST_LABEL_RANK = 1000
_SEQUENCE_GAP_SECONDS = 120
_BOX_COLUMNS = ("x", "y", "width", "height")


def upgrade() -> None:
    """Migrate from schema 0002, without changing any detection that is exported."""
    op.add_column("alerts", sa.Column("refusal", sa.String))
    op.add_column("files", sa.Column("is_copy", sa.Boolean))
    op.add_column("species", sa.Column("maps_to", sa.String))
    _add_peak_confidence()
    _split_detections()
    _add_sequences()
    _add_reviewers()
    _move_deployments_and_zones()
    _make_stream_paths_relative()
    # An existing species head may know a word for people as a species, so it is fitted again.
    op.execute("UPDATE settings SET value = value + 1 WHERE name = 'lessons'")
    # Earlier releases stored faults of the machine as permanent failures.
    op.execute("UPDATE files SET retry = 1 WHERE media_id IS NULL")
    # Scoring the stored rows again restores the resting animals that memory had removed.
    op.execute("UPDATE days SET changes = changes + 1")
    _apply_standard_names()


def _apply_standard_names() -> None:
    """Rename in place, which rewrites no row. Every earlier step uses the names of schema 0002."""
    for old_name, new_name in _RENAMED_TABLES.items():
        op.rename_table(old_name, new_name)
    for table, new_names in _RENAMED_COLUMNS.items():
        for old_name, new_name in new_names.items():
            op.execute(f'ALTER TABLE {table} RENAME COLUMN "{old_name}" TO "{new_name}"')


def _add_peak_confidence() -> None:
    op.add_column(
        "media", sa.Column("peak_confidence", sa.Float, nullable=False, server_default="0")
    )
    op.execute(
        "UPDATE media SET peak_confidence = ("
        "SELECT coalesce(max(max(confidence, scored, single_frame_confidence)), 0) FROM detections "
        f"WHERE media_id = media.id AND rank < {_FIRST_LABEL_RANK})"
    )


def _split_detections() -> None:
    op.rename_table("detections", "old_detections")
    _create_proposals()
    _create_predictions()
    _create_label_matches()
    _create_detections()
    op.drop_table("old_detections")


def _create_box_table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column(
            "media_id", sa.String, sa.ForeignKey("media.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("frame", sa.Integer, primary_key=True),
        sa.Column("rank", sa.Integer, primary_key=True),
        *columns,
        sqlite_with_rowid=False,
    )


def _create_proposals() -> None:
    _create_box_table(
        "proposals",
        sa.Column("source", sa.String, nullable=False),
        sa.Column("category", sa.String, nullable=False),
        sa.Column("confidence", sa.Float, nullable=False),
        sa.Column("single_frame_confidence", sa.Float, nullable=False),
        *(sa.Column(name, sa.Float, nullable=False) for name in _BOX_COLUMNS),
        sa.Column("static", sa.Boolean, nullable=False),
    )
    op.create_index(
        "proposals_by_static", "proposals", ["media_id"], sqlite_where=sa.text("static = 1")
    )
    # Schema 0002 has neither `source` nor `static`. The next finalization computes both.
    op.execute(
        "INSERT INTO proposals SELECT media_id, frame, rank, 'camtrap', category, scored, "
        "single_frame_confidence, x, y, width, height, 0 "
        f"FROM old_detections WHERE rank < {_FIRST_LABEL_RANK}"
    )


def _create_predictions() -> None:
    _create_box_table(
        "predictions",
        sa.Column("classifier", sa.String, primary_key=True),
        sa.Column("species", sa.String),
        sa.Column("species_confidence", sa.Float),
        sa.Column("adjusted_confidence", sa.Float),
    )
    op.execute(
        "INSERT INTO predictions SELECT media_id, frame, rank, 'few-shot', species, "
        "species_confidence, nullif(confidence, scored) FROM old_detections "
        f"WHERE rank < {_FIRST_LABEL_RANK} AND (species IS NOT NULL OR confidence != scored)"
    )


def _create_label_matches() -> None:
    _create_box_table(
        "label_matches",
        sa.Column("name", sa.String),
        sa.Column("label_source", sa.String, nullable=False),
    )
    op.execute(
        "INSERT INTO label_matches SELECT media_id, frame, rank, nullif(verdict, ''), labelled_by "
        "FROM old_detections WHERE verdict IS NOT NULL"
    )


def _create_detections() -> None:
    _create_box_table(
        "detections",
        sa.Column("category", sa.String, nullable=False),
        sa.Column("confidence", sa.Float, nullable=False),
        sa.Column("single_frame_confidence", sa.Float, nullable=False),
        *(sa.Column(name, sa.Float) for name in _BOX_COLUMNS),
        sa.Column("species", sa.String),
        sa.Column("species_confidence", sa.Float),
        sa.Column("labelled_by", sa.String, nullable=False),
        sa.Column("individuals", sa.Integer),
        sa.Column("label_scope", sa.String),
    )
    # After the first condition, the scope is inferred for a damaged state that has lost labels. A
    # whole-image label overrides every animal proposal, and adds no box that was not proposed.
    op.execute(f"""
        INSERT INTO detections
        SELECT media_id, frame,
            CASE WHEN rank < {_FIRST_LABEL_RANK} THEN rank ELSE rank - {_FIRST_LABEL_RANK} + (
                SELECT coalesce(max(rank) + 1, 0) FROM proposals WHERE media_id = old.media_id
            ) END,
            category, confidence, single_frame_confidence, x, y, width, height,
            species, species_confidence, labelled_by, individuals,
            CASE
                WHEN rank < {_FIRST_LABEL_RANK} THEN NULL
                WHEN x IS NULL THEN 'image'
                WHEN EXISTS (
                    SELECT 1 FROM labels WHERE media_id = old.media_id AND replaced_in IS NULL
                    AND (x, y, width, height) = (old.x, old.y, old.width, old.height)
                ) OR single_frame_confidence = 0 OR category = 'blank' OR EXISTS (
                    SELECT 1 FROM old_detections WHERE media_id = old.media_id
                    AND rank < {_FIRST_LABEL_RANK} AND category = 'animal' AND verdict IS NULL
                ) THEN 'box'
                ELSE 'image'
            END
        FROM old_detections AS old WHERE verdict IS NULL
    """)


def _add_sequences() -> None:
    op.create_table(
        "sequences",
        sa.Column("camera", sa.String, primary_key=True),
        sa.Column("start_seconds", sa.BigInteger, primary_key=True),
        sa.Column("end_seconds", sa.Float, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "videos_by_duration",
        "media",
        ["camera", "seconds"],
        sqlite_where=sa.text("seconds IS NOT NULL"),
    )
    op.execute(f"""
        WITH ranges AS (
            SELECT camera, CAST(strftime('%s', substr(captured_at, 1, 19)) AS INTEGER) AS start,
                max(coalesce(seconds, 0)) AS duration
            FROM media WHERE start IS NOT NULL GROUP BY camera, start
        ), gaps AS (
            SELECT *, start - max(start + duration) OVER (
                PARTITION BY camera ORDER BY start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS gap FROM ranges
        ), numbered AS (
            SELECT *, total(gap > {_SEQUENCE_GAP_SECONDS}) OVER (
                PARTITION BY camera ORDER BY start
            ) AS number FROM gaps
        )
        INSERT INTO sequences
        SELECT camera, min(start), max(start + duration) FROM numbered GROUP BY camera, number
    """)


def _add_reviewers() -> None:
    op.create_table(
        "reviewers",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
    )
    # Alembic would rebuild the table to add a foreign key, and lose its AUTOINCREMENT counter.
    op.execute("ALTER TABLE actions ADD COLUMN reviewer_id INTEGER REFERENCES reviewers (id)")


def _move_deployments_and_zones() -> None:
    """Move the JSON of the settings `plans`, `zones` and `drawn_zones` into tables."""
    deployments = op.create_table(
        "deployments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("origin", sa.String, nullable=False),
        sa.Column("camera", sa.String, nullable=False),
        sa.Column("name", sa.String),
        sa.Column("station", sa.String),
        sa.Column("latitude", sa.Float),
        sa.Column("longitude", sa.Float),
        sa.Column("utc_offset", sa.String),
        sa.Column("start", sa.String),
        sa.Column("end", sa.String),
        sa.Column("problems", sa.JSON, nullable=False),
    )
    zones = op.create_table(
        "zones",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("origin", sa.String, nullable=False),
        sa.Column("camera", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("vertices", sa.JSON, nullable=False),
    )
    op.create_index("zones_by_name", "zones", ["origin", "camera", "name"], unique=True)
    connection = op.get_bind()
    settings = sa.table("settings", sa.column("name"), sa.column("value", sa.JSON))
    is_moved = settings.c.name.in_(["plans", "zones", "drawn_zones"])
    stored = {
        row.name: row.value for row in connection.execute(sa.select(settings).where(is_moved))
    }
    for origin, specs in stored.get("plans", {}).items():
        for spec in specs:
            connection.execute(sa.insert(deployments), {"origin": origin, "problems": [], **spec})
    for key, origin in (("zones", "settings"), ("drawn_zones", "drawn")):
        for camera, camera_zones in stored.get(key, {}).items():
            for name, vertices in camera_zones.items():
                row = {"origin": origin, "camera": camera, "name": name, "vertices": vertices}
                connection.execute(sa.insert(zones), row)
    connection.execute(sa.delete(settings).where(is_moved))


def _make_stream_paths_relative() -> None:
    """The stored paths name the state in which they were written, which may be another one."""
    connection = op.get_bind()
    sources = sa.table("sources", sa.column("id"), sa.column("folder"), sa.column("stream"))
    rows = connection.execute(sa.select(sources).order_by(sources.c.id)).all()
    directories = {row.id: PurePath(os.fsdecode(row.folder)) for row in rows}
    old_roots = {directories[row.id].parent for row in rows if row.stream}

    def make_relative(path: PurePath) -> str:
        for root in old_roots:
            if path.is_relative_to(root):
                return PurePath("streams", path.relative_to(root)).as_posix()
        return str(path)

    for source_id, directory in directories.items():
        statement = sa.update(sources).prefix_with("OR IGNORE").filter_by(id=source_id)
        connection.execute(statement.values(folder=os.fsencode(make_relative(directory))))
    settings = sa.table("settings", sa.column("name"), sa.column("value", sa.JSON))
    if excluded := connection.scalar(sa.select(settings.c.value).filter_by(name="excluded")):
        paths = [make_relative(PurePath(path)) for path in excluded]
        connection.execute(sa.update(settings).filter_by(name="excluded").values(value=paths))
