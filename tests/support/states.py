"""Damages, downgrades and inspects state directories."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from hashlib import sha256

import pytest

from camtrap.db.connection import DATABASE_FILE_NAME, migrate_state
from tests.support.commands import COMMAND

PAGE_SIZE = 4096

_RENAMED_TABLES = {"looks": "embeddings", "spells": "stream_sessions", "pairs": "relation_labels"}

# In schema 0002, `detections` holds every proposal, and from rank 1000 the rows from labels.
_MERGE_DETECTIONS = """
    INSERT INTO main.detections
    SELECT media_id, frame, rank, category, coalesce(adjusted_confidence, confidence),
        single_frame_confidence, x, y, width, height, species, species_confidence,
        coalesce(label_source, 'model'), NULL, confidence,
        iif(label_source IS NULL, NULL, coalesce(name, ''))
    FROM proposals
    LEFT JOIN predictions USING (media_id, frame, rank)
    LEFT JOIN label_matches USING (media_id, frame, rank)
    UNION ALL
    SELECT media_id, frame, 999 + row_number() OVER (PARTITION BY media_id ORDER BY rank),
        category, confidence, single_frame_confidence, x, y, width, height, species,
        species_confidence, labelled_by, individuals, confidence, NULL
    FROM current.detections WHERE label_scope IS NOT NULL
"""


def execute_sql(file, statement, *parameters):
    """Commit `statement` on the database `file`, and return its rows."""
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def list_pages(state, name, page_type="leaf"):
    """Return the numbers of the pages of the table or index `name`, in key order."""
    query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
    return [number for (number,) in execute_sql(state / DATABASE_FILE_NAME, query, name, page_type)]


def overwrite_page(state, number, *, randomize=False):
    """Fill the database page `number` with zeros, or with random bytes."""
    with (state / DATABASE_FILE_NAME).open("rb+") as file:
        file.seek((number - 1) * PAGE_SIZE)
        file.write(random.Random(number).randbytes(PAGE_SIZE) if randomize else bytes(PAGE_SIZE))


def hash_files(directory):
    """Return the SHA-256 of every file under `directory`, by relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): sha256(path.read_bytes()).digest() for path in files}


def downgrade_state(state, revision="0002"):
    """Replace the database with one of the schema `revision`, with the data that it can hold."""
    with _replace_database(state, "0002") as (connection, tables):
        for table in tables - {"detections"}:
            _copy_renamed_table(connection, table)
        connection.execute(_MERGE_DETECTIONS)
        _move_deployments_and_zones_to_settings(connection)
    if revision == "0001":
        with _replace_database(state, revision) as (connection, tables):
            for table in tables:
                columns = ", ".join(_list_columns(connection, "main", table))
                connection.execute(f"INSERT INTO {table} SELECT {columns} FROM current.{table}")
            connection.execute("DELETE FROM settings WHERE name IN ('plans', 'zones')")


@contextmanager
def _replace_database(state, revision):
    """Yield a connection to an empty database, with the old one as `current`, and its tables."""
    file = state / DATABASE_FILE_NAME
    current_file = file.rename(state / "current.sqlite")
    migrate_state(state, revision)
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("ATTACH ? AS current", (str(current_file),))
        rows = connection.execute("SELECT name FROM main.sqlite_schema WHERE type = 'table'")
        yield connection, {name for (name,) in rows} - {"alembic_version", "sqlite_sequence"}
    current_file.unlink()


def _list_columns(connection, database, table):
    rows = connection.execute(f"PRAGMA {database}.table_info({table})")
    return [f'"{name}"' for _, name, *_ in rows]


def _copy_renamed_table(connection, old_table):
    """Copy columns by position, since schema 0003 renames and appends but never reorders."""
    table = _RENAMED_TABLES.get(old_table, old_table)
    column_count = len(_list_columns(connection, "main", old_table))
    columns = ", ".join(_list_columns(connection, "current", table)[:column_count])
    connection.execute(f"INSERT INTO main.{old_table} SELECT {columns} FROM current.{table}")


def _move_deployments_and_zones_to_settings(connection):
    connection.row_factory = sqlite3.Row
    plans = {"sheet": [], "settings": []}
    for row in connection.execute("SELECT * FROM current.deployments ORDER BY id"):
        spec = dict(row) | {"problems": json.loads(row["problems"])}
        del spec["id"]
        plans[spec.pop("origin")].append(spec)
    zones = {"settings": {}, "drawn": {}}
    for row in connection.execute("SELECT * FROM current.zones ORDER BY id"):
        camera_zones = zones[row["origin"]].setdefault(row["camera"], {})
        camera_zones[row["name"]] = json.loads(row["vertices"])
    settings = {"plans": plans, "zones": zones["settings"], "drawn_zones": zones["drawn"]}
    for name, value in settings.items():
        statement = "INSERT OR IGNORE INTO main.settings VALUES (?, ?)"
        connection.execute(statement, (name, json.dumps(value)))


def run_without_write_access(state, *arguments):
    """Make `state` read-only and run a command on it. Root first drops its right to ignore that."""
    prefix = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv when run as root")
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    paths = [state, *state.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        command = [*prefix, *COMMAND, *map(str, arguments), "--state", state]
        return subprocess.run(command, capture_output=True, text=True, timeout=400)
    finally:
        for path in paths:
            path.chmod(0o755)
