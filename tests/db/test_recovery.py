"""Databases with damaged pages."""

import math
import shutil
import sqlite3
from contextlib import closing

import pytest

from camtrap.db import connection as database
from camtrap.db.corrections import add_correction
from camtrap.db.deployments import save_deployment_specs
from camtrap.db.labels import add_labels, begin_action
from camtrap.db.recovery.integrity import check_integrity
from camtrap.db.species import SpeciesNameResolver
from camtrap.db.zones import save_zone
from camtrap.domain.deployments import SHEET, DeploymentSpec
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError
from camtrap.services import recovery
from camtrap.services.backup import create_backup
from camtrap.services.corrections import list_corrections
from camtrap.services.status import get_checked_status
from tests.support.project import ProjectHarness
from tests.support.recovery import repair_state
from tests.support.results import store_results
from tests.support.states import (
    PAGE_SIZE,
    downgrade_state,
    execute_sql,
    hash_files,
    list_pages,
    overwrite_page,
)

IMAGE_COUNT = 120
# What a user would miss. `frames` and `sources` are compared through the joins.
SNAPSHOT_QUERIES = (
    "SELECT media_id, name, source, count, x FROM labels WHERE replaced_by_action_id IS NULL",
    "SELECT media.id, media.camera, captured_at, media.raw_captured_at, root_directory, path, "
    "number FROM media JOIN files ON files.id = file_id JOIN sources ON sources.id = source_id "
    "JOIN frames ON frames.media_id = media.id",
    "SELECT * FROM detections",
    "SELECT media_id, shift_seconds FROM corrected JOIN corrections ON id = correction_id",
    "SELECT name FROM species",
    "SELECT id FROM actions WHERE id IN (SELECT action_id FROM labels) AND id = 1",
)


def read_snapshot(state):
    return [
        sorted(execute_sql(state / database.DATABASE_FILE_NAME, query))
        for query in SNAPSHOT_QUERIES
    ]


@pytest.fixture(scope="module")
def labelled_template(tmp_path_factory):
    project = ProjectHarness(tmp_path_factory.mktemp("labelled"), None)
    store_results(project, *((f"north/{n}.JPG", n, "animal") for n in range(IMAGE_COUNT)))
    with database.open_for_writing(project.state) as connection:
        media_ids = connection.exec_driver_sql("SELECT id FROM media").scalars().all()
        labels_by_media = {
            media_id: [
                Label(
                    SpeciesNameResolver(connection)("elk" if index % 2 else "lynx"), count=index + 1
                )
            ]
            for index, media_id in enumerate(media_ids)
        }
        labels_by_media[media_ids[0]] = [Label("lynx", box=(0.6, 0.1, 0.2, 0.2))]
        add_labels(connection, begin_action(connection, "labels.csv"), labels_by_media)
        add_correction(connection, media_ids[:1], "one hour", 3600, None)
        connection.exec_driver_sql(
            "UPDATE media SET stale = 0, captured_at = replace(datetime(captured_at, '1 hour'), "
            "' ', 'T') WHERE stale"
        )
        connection.commit()
    return project


@pytest.fixture
def labelled(labelled_template, empty_project):
    shutil.copytree(labelled_template.state, empty_project.state)
    return empty_project


@pytest.mark.parametrize(
    ("name", "page_type", "table"),
    [
        ("labels", "leaf", "labels"),
        ("labels", "internal", "labels"),
        ("labels_by_media", "leaf", "labels"),
        ("files", "leaf", "files"),
        ("media", "leaf", "media"),
        ("frames", "leaf", "frames"),
        ("sources", "leaf", "sources"),
        ("species", "leaf", "species"),
        ("settings", "leaf", "settings"),
        ("corrections", "leaf", "corrections"),
        ("actions", "leaf", "actions"),
        ("alembic_version", "leaf", "alembic_version"),
        ("sqlite_schema", "internal", "sqlite_schema"),
        ("sqlite_schema", "leaf", "sqlite_schema"),
    ],
)
def test_a_damaged_page_is_named_and_repaired_without_loss(labelled, name, page_type, table):
    expected = read_snapshot(labelled.state)
    page_number = list_pages(labelled.state, name, page_type)[0]
    overwrite_page(labelled.state, page_number, randomize=page_type == "leaf")
    damaged_content = (labelled.state / database.DATABASE_FILE_NAME).read_bytes()
    status = get_checked_status(labelled.load_config(), math.inf)
    assert table in status.damaged_tables
    assert "is damaged" in status.problems[0]

    repair_state(labelled)

    assert read_snapshot(labelled.state) == expected
    [archived_file] = labelled.state.glob(f"damaged-*/{database.DATABASE_FILE_NAME}")
    assert archived_file.read_bytes() == damaged_content
    [problem] = get_checked_status(labelled.load_config(), math.inf).problems
    assert archived_file.parent.name in problem


@pytest.mark.parametrize(
    ("table", "is_old_schema", "expected_warning"),
    [
        ("deployments", False, "The field sheet may be lost"),
        ("zones", False, "Zones that were drawn on the page may be lost"),
        ("settings", True, "The field sheet may be lost"),
    ],
)
def test_lost_deployments_and_zones_are_reported(labelled, table, is_old_schema, expected_warning):
    with database.open_for_writing(labelled.state) as connection:
        save_deployment_specs(
            connection, {SHEET: [DeploymentSpec("north")]}, labelled.load_config()
        )
        save_zone(connection, "north", "shore", [[0, 0], [1, 0], [1, 1]])
        connection.commit()
    if is_old_schema:
        downgrade_state(labelled.state)
    overwrite_page(labelled.state, list_pages(labelled.state, table)[0])
    repair_state(labelled)
    assert expected_warning in labelled.messages[-1]


def test_deleted_labels_on_free_pages_are_not_restored(labelled):
    file = labelled.state / database.DATABASE_FILE_NAME
    execute_sql(
        file,
        "INSERT INTO labels (media_id, name, source, frame, action_id) "
        "SELECT media_id, 'undone', source, 0, 1 FROM labels, (SELECT 1 FROM labels LIMIT 9)",
    )
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("DELETE FROM labels WHERE name = 'undone'")
    expected = read_snapshot(labelled.state)
    for page_number in (*list_pages(labelled.state, "labels", "internal"), 1):
        overwrite_page(labelled.state, page_number)
    repair_state(labelled)
    assert read_snapshot(labelled.state) == expected


def test_commits_in_the_wal_survive_a_destroyed_header(labelled, tmp_path):
    with closing(sqlite3.connect(labelled.state / database.DATABASE_FILE_NAME)) as connection:
        connection.execute("UPDATE corrections SET description = 'only in the WAL'")
        connection.commit()
        labelled.state = shutil.copytree(labelled.state, tmp_path / "killed")
    overwrite_page(labelled.state, 1)
    repair_state(labelled)
    assert list_corrections(labelled.load_config())[0].description == "only in the WAL"


def test_a_damaged_state_of_an_old_schema_is_repaired_and_upgraded(labelled):
    expected = read_snapshot(labelled.state)
    downgrade_state(labelled.state)
    overwrite_page(labelled.state, list_pages(labelled.state, "alembic_version")[0])
    repair_state(labelled)
    assert database.read_revision(labelled.state) == database.SCHEMA_REVISION
    assert read_snapshot(labelled.state) == expected


def test_damage_beyond_the_quick_check_is_repaired_when_it_is_read(labelled, monkeypatch):
    monkeypatch.setattr(recovery, "QUICK_CHECK_SECONDS", -1)
    overwrite_page(labelled.state, list_pages(labelled.state, "media")[-1])
    assert not check_integrity(labelled.state, -1).is_complete
    frame_counts = []
    recovery.run_with_recovery(
        labelled.load_config(),
        labelled,
        lambda: frame_counts.append(labelled.get_status().media_count),
    )
    assert frame_counts == [IMAGE_COUNT]


def test_a_truncated_database_keeps_the_rows_that_remain(labelled):
    expected_labels, *_ = read_snapshot(labelled.state)
    with (labelled.state / database.DATABASE_FILE_NAME).open("rb+") as file:
        file.truncate(file.seek(0, 2) - PAGE_SIZE - 100)
    repair_state(labelled)
    assert read_snapshot(labelled.state)[0] == expected_labels


def test_a_database_without_an_intact_row_is_not_replaced_with_an_empty_one(labelled):
    file = labelled.state / database.DATABASE_FILE_NAME
    file.write_bytes(damaged_content := file.read_bytes()[:PAGE_SIZE])
    with pytest.raises(CamtrapError, match="holds no intact row"):
        repair_state(labelled)
    assert file.read_bytes() == damaged_content


def test_a_database_of_zero_bytes_is_not_mistaken_for_a_new_one(labelled):
    (labelled.state / database.DATABASE_FILE_NAME).write_bytes(b"")
    (labelled.state / f"{database.DATABASE_FILE_NAME}-wal").write_bytes(b"the latest commits")
    expected_hashes = hash_files(labelled.state)
    for command in (
        labelled.get_status,
        labelled.export_detections,
        lambda: repair_state(labelled),
        lambda: store_results(labelled),
        lambda: create_backup(labelled.load_config(), labelled.root / "backup"),
    ):
        with pytest.raises(CamtrapError, match="damaged: it has 0 bytes"):
            command()
    assert hash_files(labelled.state) == expected_hashes


def test_a_kill_during_the_first_start_is_not_mistaken_for_damage(empty_project, monkeypatch):
    def create_file_and_exit(state):
        (state / database.DATABASE_FILE_NAME).touch()
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(database, "migrate_state", create_file_and_exit)
        store_results(empty_project)
    assert empty_project.get_status().media_count == 0
    store_results(empty_project, ("north/1.JPG", 0, "elk"))
    assert empty_project.get_status().media_count == 1
    assert not list(empty_project.state.glob("*.creating"))
