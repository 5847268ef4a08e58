"""Builds an intact database from a damaged one, and replaces the damaged file with it."""

import logging
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    is_outdated,
    migrate_state,
    open_without_foreign_keys,
)
from camtrap.db.copying import connect_uri, get_wal_path
from camtrap.db.recovery.reconciliation import reconcile_catalog
from camtrap.db.recovery.salvage import salvage_rows

logger = logging.getLogger(__name__)

# What a user must check if a table lost rows. All other tables are computed again.
_LOSS_WARNINGS = {
    "labels": "Lost labels were reconstructed where possible: check `camtrap export labels`.",
    "relation_labels": "Labels of relations may be lost.",
    "species": "Scientific names and mappings may be lost: check `camtrap species`.",
    "models": "A species model from another station may be lost: teach it again.",
    "corrections": "Lost corrections were reconstructed where possible: check `camtrap correct`.",
    "sources": "The --camera of a SOURCE may be lost: give it again.",
    "deployments": "The field sheet may be lost: give it again.",
    "zones": "Zones that were drawn on the page may be lost: draw them again.",
    "settings": "Exclusions and --context may be lost: give them again.",
    "stream_sessions": "Some of the streams' effort may be lost.",
    "alerts": "Alerts that were not yet sent may be lost.",
}

# For a table of schemas 0001 and 0002, the current tables to which the migration moves its rows.
_SUCCESSOR_TABLES = {
    "pairs": ["relation_labels"],
    "spells": ["stream_sessions"],
    "settings": ["deployments", "zones"],
}


def rebuild_database(state_directory: Path, output_directory: Path) -> list[str]:
    """Write an intact database with the current schema, leaving `state_directory` unchanged.

    Returns:
        A warning for each kind of data that may be lost.
    """
    incomplete_tables = salvage_rows(state_directory, output_directory)
    logger.warning("Salvaged %s; incomplete tables: %s", state_directory, sorted(incomplete_tables))
    affected_tables = set(incomplete_tables)
    if is_outdated(output_directory):
        for table in incomplete_tables:
            affected_tables.update(_SUCCESSOR_TABLES.get(table, []))
    migrate_state(output_directory, original_state=state_directory)
    with open_without_foreign_keys(output_directory, state_directory) as connection:
        reconcile_catalog(connection, incomplete_tables)
        connection.commit()
    return [warning for table, warning in _LOSS_WARNINGS.items() if table in affected_tables]


def replace_database(state_directory: Path, replacement: Path, archive_directory: Path) -> None:
    """Move `replacement` into `state_directory`, and the old database into `archive_directory`.

    A kill at any point leaves either the old or the new database in `state_directory`.
    """
    file = state_directory / DATABASE_FILE_NAME
    wal_path = get_wal_path(file)
    if wal_path.exists():  # It must be gone before the rename, so its commits are moved first.
        try:
            with closing(connect_uri(file)) as driver:
                driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.DatabaseError as error:
            logger.warning("Cannot checkpoint the WAL of %s: %s", file, error)
    for path in filter(Path.exists, (file, wal_path)):
        try:
            os.link(path, archive_directory / path.name)
        except OSError:  # FAT has no hard links.
            shutil.copy2(path, archive_directory)
    for suffix in ("-wal", "-shm"):
        file.with_name(file.name + suffix).unlink(missing_ok=True)
    shutil.copymode(file, replacement)
    replacement.replace(file)
