"""States with an old schema, and states that have moved."""

import math
import shutil
import sqlite3
from contextlib import closing

import pytest

from camtrap.db import connection as database
from camtrap.db.locks import acquire_write_lock
from camtrap.db.sources import save_source
from camtrap.domain.media import Source
from camtrap.errors import CamtrapError
from camtrap.pipeline.upgrade import upgrade_state
from camtrap.services.backup import create_backup
from camtrap.services.corrections import (
    MediaSelection,
    correct_media,
    exclude_directory,
    list_corrections,
)
from camtrap.services.status import get_checked_status
from tests.support.results import store_results
from tests.support.states import downgrade_state, execute_sql, hash_files


@pytest.fixture
def old_project(empty_project):
    store_results(empty_project, ("north/1.JPG", 0, "elk"), ("north/2.JPG", 90))
    downgrade_state(empty_project.state)
    return empty_project


def test_status_and_backup_leave_an_old_state_unchanged(old_project):
    expected_hashes = hash_files(old_project.state)
    status = get_checked_status(old_project.load_config(), math.inf)
    assert (status.media_count, status.cameras[0].animal_frames) == (2, 1)
    assert "older camtrap" in status.problems[0]
    assert list_corrections(old_project.load_config()) == []
    create_backup(old_project.load_config(), old_project.root / "backup")
    assert hash_files(old_project.state) == expected_hashes
    assert database.read_revision(old_project.root / "backup") == "0002"


def test_backup_includes_the_wal_of_a_killed_process_without_checkpointing_it(empty_project):
    store_results(empty_project, ("north/1.JPG", 0, "elk"))
    with closing(sqlite3.connect(empty_project.state / database.DATABASE_FILE_NAME)) as connection:
        connection.execute("UPDATE species SET name = 'wapiti'")
        connection.commit()
        empty_project.state = shutil.copytree(empty_project.state, empty_project.root / "killed")
    expected_content = (empty_project.state / database.DATABASE_FILE_NAME).read_bytes()
    create_backup(empty_project.load_config(), empty_project.root / "backup")
    assert (empty_project.state / database.DATABASE_FILE_NAME).read_bytes() == expected_content
    backup_file = empty_project.root / "backup" / database.DATABASE_FILE_NAME
    assert execute_sql(backup_file, "SELECT name FROM species") == [("wapiti",)]


def test_an_upgrade_first_saves_the_old_database(old_project):
    expected_rows = execute_sql(
        old_project.state / database.DATABASE_FILE_NAME, "SELECT * FROM detections"
    )
    old_project.write_export("labels")
    assert database.read_revision(old_project.state) == database.SCHEMA_REVISION
    saved_file = old_project.state / "camtrap.schema-0002.sqlite"
    assert saved_file.name in old_project.messages[0]
    assert execute_sql(saved_file, "SELECT * FROM alembic_version") == [("0002",)]
    assert execute_sql(saved_file, "SELECT * FROM detections") == expected_rows


def test_a_state_is_not_migrated_under_a_running_old_release(old_project):
    with acquire_write_lock(old_project.state):
        assert old_project.get_status().running
        with pytest.raises(CamtrapError, match="older release that is still running"):
            correct_media(
                old_project.load_config(), MediaSelection("north"), old_project, shift="1h"
            )
    with (
        pytest.raises(CamtrapError, match="old schema"),
        database.open_for_writing(old_project.state),
    ):
        pass
    assert database.read_revision(old_project.state) == "0002"


def test_stream_directories_and_their_exclusions_follow_a_moved_state(empty_project):
    store_results(empty_project)
    with database.open_for_writing(empty_project.state) as connection:
        save_source(
            connection, Source(empty_project.state / "streams/pond", "pond", is_stream=True)
        )
        save_source(connection, Source(empty_project.state / "own-images"))
        connection.commit()
    (empty_project.state / "streams/pond/day").mkdir(parents=True)
    exclude_directory(
        empty_project.load_config(),
        empty_project.state / "streams/pond/day",
        undo=False,
        progress=empty_project,
    )
    old_state, empty_project.state = (
        empty_project.state,
        empty_project.state.rename(empty_project.root / "moved"),
    )
    status = empty_project.get_status()
    expected_sources = {
        empty_project.source_directory,
        old_state / "own-images",
        empty_project.state / "streams/pond",
    }
    assert set(status.sources) == set(map(str, expected_sources))
    assert status.excluded == [str(empty_project.state / "streams/pond/day")]


def test_a_failed_migration_leaves_the_old_schema(old_project):
    execute_sql(
        old_project.state / database.DATABASE_FILE_NAME, "ALTER TABLE media ADD peak_confidence"
    )
    with pytest.raises(CamtrapError, match="duplicate column"):
        upgrade_state(old_project.load_config(), old_project)
    execute_sql(
        old_project.state / database.DATABASE_FILE_NAME, "ALTER TABLE media DROP peak_confidence"
    )
    upgrade_state(old_project.load_config(), old_project)
    assert old_project.get_status().media_count == 2
