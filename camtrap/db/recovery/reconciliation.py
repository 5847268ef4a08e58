"""Makes a salvaged catalog consistent: completes rows from other tables, and queues the rest."""

import os
from dataclasses import replace

from sqlalchemy import Connection, delete, exists, func, insert, select, text, update

from camtrap.db.detections import resolve_detections
from camtrap.db.invalidation import add_missing_days, increment_label_revision, invalidate_all_days
from camtrap.db.predictions import FEW_SHOT_CLASSIFIER
from camtrap.db.recovery.user_data import restore_user_data
from camtrap.db.schema import (
    NO_DAY,
    TAG_COLUMNS,
    files,
    labels,
    media,
    proposals,
    sources,
)
from camtrap.db.sequences import rebuild_sequences
from camtrap.db.settings import (
    read_scoring_settings,
    write_scoring_settings,
    write_trained_fingerprint,
)
from camtrap.db.state_paths import encode_path
from camtrap.domain.detections import ProposalSource

_MEDIA_ID_OF_MEMORY = "substr(frame, 1, instr(frame || '.', '.') - 1)"
_MEMORY_OF_MEDIA = (
    "memory WHERE memory.camera = media.camera "
    "AND memory.frame >= media.id AND memory.frame < media.id || '/'"
)


# In a state of an old schema, `detections` also holds the proposals and predictions.
_RESULT_TABLES = frozenset({"proposals", "predictions", "label_matches", "detections"})


def reconcile_catalog(connection: Connection, incomplete_tables: set[str]) -> None:
    """Complete the salvaged rows, and invalidate whatever can be computed again.

    Args:
        connection: A connection to the current schema that does not enforce foreign keys.
        incomplete_tables: The tables that may have lost rows, by their names before migration.
    """
    has_lost_results = not _RESULT_TABLES.isdisjoint(incomplete_tables)
    if has_lost_results:
        _restore_model_output(connection)
    if "media" in incomplete_tables:
        _restore_media_from_memory(connection)
    _complete_sources(connection)
    _complete_files(connection)
    _complete_media(connection)
    _complete_frames(connection)
    _complete_settings(connection)
    _reconcile_memory(connection)
    if incomplete_tables & {"proposals", "detections"}:
        _mark_lost_results_unreadable(connection)
    restore_user_data(connection, incomplete_tables)
    for table, column, parent in _list_foreign_keys(connection):
        is_orphan = f"{column} IS NOT NULL AND {column} NOT IN (SELECT id FROM {parent})"
        connection.execute(text(f"DELETE FROM {table} WHERE {is_orphan}"))
    if has_lost_results:
        resolve_detections(connection, connection.scalars(select(media.c.id)).all())
    rebuild_sequences(connection)
    # Scoring the memory rows again restores lost proposals and embeddings.
    add_missing_days(connection)
    invalidate_all_days(connection)


def _restore_model_output(connection: Connection) -> None:
    """Restore lost proposals and predictions from the detections that were derived from them."""
    parameters = {"source": ProposalSource.CAMTRAP.value, "classifier": FEW_SHOT_CLASSIFIER}
    for statement in (
        "INSERT OR IGNORE INTO proposals (media_id, frame, rank, source, category, confidence, "
        "single_frame_confidence, x, y, width, height, static) "
        "SELECT media_id, frame, rank, :source, category, confidence, single_frame_confidence, "
        "x, y, width, height, 0 FROM detections WHERE label_scope IS NULL",
        "INSERT OR IGNORE INTO predictions (media_id, frame, rank, classifier, species, "
        "species_confidence, adjusted_confidence) "
        "SELECT media_id, frame, rank, :classifier, species, species_confidence, "
        "nullif(detections.confidence, proposals.confidence) "
        "FROM detections JOIN proposals USING (media_id, frame, rank) WHERE label_scope IS NULL "
        "AND (species IS NOT NULL OR detections.confidence != proposals.confidence)",
    ):
        connection.execute(text(statement), parameters)


def _restore_media_from_memory(connection: Connection) -> None:
    """Add the rows that no index had, and give all restored rows their uncorrected time."""
    for statement in (
        "DELETE FROM media WHERE id = '' OR (width = 0 AND captured_at IS NULL AND camera = '')",
        "INSERT OR IGNORE INTO media (id, camera, captured_at, day, file_id, width, height, "
        "orientation, is_grayscale, first_stage, read_at, stale, alert_pending) "
        f"SELECT {_MEDIA_ID_OF_MEMORY}, camera, strftime('%Y-%m-%dT%H:%M:%S', min(time), "
        f"'unixepoch'), coalesce(min(time) / 86400, {NO_DAY}), 0, 0, 0, 0, 0, '', 0, 0, 0 "
        "FROM memory GROUP BY 1",
        "UPDATE media SET raw_captured_at = strftime('%Y-%m-%dT%H:%M:%S', "
        "substr(captured_at, 1, 19), (SELECT -total(shift_seconds) FROM corrected JOIN corrections "
        "ON correction_id = corrections.id WHERE media_id = media.id) || ' seconds') "
        "|| substr(captured_at, 20) WHERE width = 0",
    ):
        connection.exec_driver_sql(statement)


def _complete_sources(connection: Connection) -> None:
    lost_ids = select(files.c.source_id).where(files.c.source_id.not_in(select(sources.c.id)))
    for source_id in connection.scalars(lost_ids.distinct()).all():
        _add_placeholder_source(connection, source_id)
    for source in connection.execute(select(sources).filter_by(stream=False)).all():
        if (
            encode_path(source.root_directory, connection.dialect) != source.root_directory
        ):  # It is a stream's.
            camera = connection.scalar(select(files.c.camera).filter_by(source_id=source.id))
            statement = update(sources).filter_by(id=source.id)
            connection.execute(
                statement.values(root_directory=source.root_directory, camera=camera, stream=True)
            )


def _add_placeholder_source(connection: Connection, source_id: int) -> None:
    directory = os.path.abspath(f"/unknown-source-{source_id}")
    connection.execute(insert(sources).values(id=source_id, root_directory=directory, stream=False))


def _complete_files(connection: Connection) -> None:
    """Rows restored from indexes have no size and no tags. `retry` has them read again."""
    has_no_result = files.c.media_id.is_(None) & files.c.failure.is_(None)
    has_lost_media = files.c.media_id.is_not(None) & ~exists().where(media.c.id == files.c.media_id)
    connection.execute(delete(files).where(has_no_result | has_lost_media | (files.c.path == "")))
    query = select(
        *files.c["id", "path", "stat_signature", "camera"], media.c.camera.label("media_camera")
    )
    query = query.add_columns(*media.c["orientation", *TAG_COLUMNS]).where(files.c.size == 0)
    for row in connection.execute(query.join(media, media.c.id == files.c.media_id)).all():
        connection.execute(
            update(files)
            .filter_by(id=row.id)
            .values({name: row._mapping[name] for name in ("orientation", *TAG_COLUMNS)})
            .values(size=int(row.stat_signature.partition(":")[0] or 0), retry=True)
            .values(directory=row.path.rpartition("/")[0], camera=row.camera or row.media_camera)
        )
    without_file = select(media).where(~exists().where(files.c.media_id == media.c.id))
    if lost_rows := connection.execute(without_file).all():
        source_id = (connection.scalar(select(func.max(sources.c.id))) or 0) + 1
        _add_placeholder_source(connection, source_id)
        placeholder = {
            "source_id": source_id,
            "directory": "",
            "stat_signature": "",
            "size": 0,
            "card": 1,
        }
        connection.execute(
            insert(files).values(**placeholder, present=False, retry=False),
            [
                {name: row._mapping[name] for name in ("camera", "orientation", *TAG_COLUMNS)}
                | {"path": row.id, "media_id": row.id}
                for row in lost_rows
            ],
        )


def _complete_media(connection: Connection) -> None:
    """Rows restored from indexes have a width of 0. Their orientation of 0 has them read again."""
    media_files = select(files.c.id).where(files.c.media_id == media.c.id)
    connection.execute(
        update(media)
        .where(~media_files.where(files.c.id == media.c.file_id).exists())
        .values(file_id=media_files.limit(1).scalar_subquery(), stale=True)
    )
    is_restored = media.c.width == 0
    connection.execute(
        update(media)
        .where(is_restored, files.c.id == media.c.file_id)
        .values({name: files.c[name] for name in TAG_COLUMNS})
    )
    connection.execute(
        text(
            "UPDATE media SET "
            f"first_stage = coalesce((SELECT version FROM {_MEMORY_OF_MEDIA}), ''), "
            "frame_rate = (SELECT coalesce(max(number) / max(offset_seconds), 1) FROM frames "
            "WHERE media_id = media.id AND offset_seconds IS NOT NULL GROUP BY media_id), "
            "peak_confidence = (SELECT coalesce(max(max(confidence, single_frame_confidence)), 0) "
            "FROM proposals WHERE media_id = media.id) "
            "WHERE width = 0"
        )
    )


def _complete_frames(connection: Connection) -> None:
    for statement in (
        "INSERT OR IGNORE INTO frames (media_id, number) SELECT media_id, frame FROM proposals",
        "INSERT INTO frames (media_id, number) SELECT id, 0 FROM media "
        "WHERE id NOT IN (SELECT media_id FROM frames)",
        "UPDATE frames SET offset_seconds = number / frame_rate FROM media "
        "WHERE id = media_id AND offset_seconds IS NULL AND frame_rate > 0",
    ):
        connection.execute(text(statement))


def _complete_settings(connection: Connection) -> None:
    scoring = read_scoring_settings(connection)
    if not scoring.first_stage_version:
        query = select(media.c.first_stage).order_by(media.c.read_at.desc()).limit(1)
        scoring = replace(scoring, first_stage_version=connection.scalar(query) or "")
    write_scoring_settings(connection, scoring)
    if connection.scalar(select(labels.c.id).limit(1)):
        write_trained_fingerprint(connection, None)
        increment_label_revision(connection)


def _reconcile_memory(connection: Connection) -> None:
    """Media that lost rows of memory are read again. Until then they keep their detections."""
    for statement in (
        "DELETE FROM memory WHERE NOT EXISTS (SELECT 1 FROM media WHERE media.camera = "
        f"memory.camera AND id = {_MEDIA_ID_OF_MEMORY})",
        f"UPDATE media SET first_stage = '' WHERE (SELECT count(*) FROM {_MEMORY_OF_MEDIA}) "
        "< (SELECT count(*) FROM frames WHERE media_id = media.id)",
    ):
        connection.execute(text(statement))


def _mark_lost_results_unreadable(connection: Connection) -> None:
    """Media that lost their proposals and cannot be scored again must not pass as blank."""
    is_lost = (
        (media.c.first_stage != read_scoring_settings(connection).first_stage_version)
        & (media.c.peak_confidence > 0)
        & ~exists().where(proposals.c.media_id == media.c.id)
        & ~exists().where(labels.c.media_id == media.c.id)
    )
    failure = "its detections were lost to damage in the database"
    statement = update(files).where(files.c.media_id.in_(select(media.c.id).where(is_lost)))
    connection.execute(statement.values(media_id=None, failure=failure, retry=True))
    connection.execute(delete(media).where(is_lost))
    _reconcile_memory(connection)


def _list_foreign_keys(connection: Connection) -> list[tuple[str, str, str]]:
    """Return the table, column and parent table of each foreign key."""
    query = text(
        'SELECT name, "from", "table" FROM sqlite_schema, pragma_foreign_key_list(name) '
        "WHERE type = 'table'"
    )
    return [(table, column, parent) for table, column, parent in connection.execute(query)]
