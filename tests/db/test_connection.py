import sqlite3
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

import memory_store
from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    SCHEMA_REVISION,
    open_for_reading,
    open_for_writing,
)
from camtrap.db.schema import metadata
from camtrap.db.settings import DaemonActivity, read_activity, write_activity
from camtrap.errors import CamtrapError


def test_the_migrations_build_exactly_the_tables_in_the_code(tmp_path):
    with open_for_writing(tmp_path) as connection:
        migrated = MigrationContext.configure(connection)
        assert migrated.get_current_revision() == SCHEMA_REVISION
        assert compare_metadata(migrated, [metadata, memory_store.metadata]) == []
        assert connection.scalar(text("PRAGMA synchronous")) == 2


def test_a_state_from_a_newer_release_is_refused(tmp_path):
    with open_for_writing(tmp_path) as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = 'future'"))
        connection.commit()
    with pytest.raises(CamtrapError, match="newer camtrap"), open_for_reading(tmp_path):
        pass


def test_the_writer_waits_for_a_lock_that_another_connection_holds_briefly(tmp_path):
    with open_for_writing(tmp_path) as connection:
        other = sqlite3.connect(tmp_path / DATABASE_FILE_NAME, check_same_thread=False)
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, other.close).start()
        assert read_activity(connection) == DaemonActivity()
        write_activity(connection, DaemonActivity(backlog={"a": 1}))
        assert read_activity(connection) == DaemonActivity(backlog={"a": 1})
