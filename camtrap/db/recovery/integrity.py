"""Finds the tables of a database that have damaged pages."""

import logging
import math
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    DamagedDatabaseError,
    has_database,
    translate_errors,
)
from camtrap.db.copying import connect_for_reading

logger = logging.getLogger(__name__)

SCHEMA_TABLE = "sqlite_schema"
QUICK_CHECK_SECONDS = 2

# Tables that grow with the survey are checked last, so that a timeout never skips user input.
# Here and below, `looks` is the name of `embeddings` in schema 0002.
_LARGE_TABLES = (
    "frames",
    "media",
    "files",
    "sequences",
    "label_matches",
    "predictions",
    "proposals",
    "detections",
    "embeddings",
    "looks",
    "memory",
)

# SQLite does not notice when the last overflow page of a row is zeroed.
INVALID_ROW_CONDITIONS = {
    "memory": "thumbnail_rows <= 0 OR length(thumbnail) % thumbnail_rows",
    "embeddings": "instr(CAST(attended AS BLOB), x'00')",
    "looks": "instr(CAST(attended AS BLOB), x'00')",
    "settings": "instr(CAST(value AS BLOB), x'00')",
}


@dataclass
class IntegrityReport:
    """The result of `check_integrity`."""

    damaged_tables: list[str] = field(default_factory=list)
    is_complete: bool = True
    """False if the check timed out."""

    def format_damage(self, state_directory: Path) -> str:
        """Return a sentence that names the database file and its damaged tables."""
        tables = ", ".join(self.damaged_tables)
        return f"{state_directory / DATABASE_FILE_NAME} is damaged (tables: {tables})."


def check_integrity(state_directory: Path, timeout_seconds: float = math.inf) -> IntegrityReport:
    """Check each table and its indexes, without changing `state_directory`."""
    report = IntegrityReport()
    file = state_directory / DATABASE_FILE_NAME
    if not has_database(state_directory):
        return report
    deadline = time.monotonic() + timeout_seconds
    try:
        with translate_errors(file), closing(connect_for_reading(file)) as driver:
            rows = driver.execute(f"SELECT name FROM {SCHEMA_TABLE} WHERE type = 'table'")
            tables = {name for (name,) in rows}
            ordered_tables = [SCHEMA_TABLE, *sorted(tables.difference(_LARGE_TABLES))]
            ordered_tables += [name for name in _LARGE_TABLES if name in tables]
            driver.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            for table in ordered_tables:
                is_intact = _check_table(driver, table, file)
                if is_intact is None:
                    report.is_complete = False
                    break
                if not is_intact:
                    report.damaged_tables.append(table)
    except DamagedDatabaseError as error:
        logger.warning("Cannot list the tables: %s", error.__cause__)
        report.damaged_tables.append(SCHEMA_TABLE)
    return report


def _check_table(driver: sqlite3.Connection, table: str, file: Path) -> bool | None:
    """Return whether `table` is intact, or None on a timeout."""
    try:
        with translate_errors(file):
            try:
                if driver.execute(f'PRAGMA integrity_check("{table}")').fetchall() != [("ok",)]:
                    return False
                condition = INVALID_ROW_CONDITIONS.get(table, "0")
                return not driver.execute(f'SELECT 1 FROM "{table}" WHERE {condition}').fetchone()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                    return None
                raise
    except DamagedDatabaseError as error:
        logger.warning("Cannot read the table %s: %s", table, error.__cause__)
        return False
