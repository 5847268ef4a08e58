"""Damaged databases whose repair needs the model."""

import json
import shutil

import pytest

from camtrap.db import connection as database
from camtrap.db.recovery.integrity import check_integrity
from camtrap.services.backup import create_backup
from tests.support.commands import assert_same_export, read_csv, run_camtrap
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.recovery import repair_state
from tests.support.results import select_columns
from tests.support.states import (
    execute_sql,
    hash_files,
    list_pages,
    overwrite_page,
)


@pytest.fixture(scope="module")
def processed_template(create_project):
    project = create_project()
    for number in range(4):
        save_image(
            make_scene(number, CAT_BOX),
            project.source_directory / f"north/{number}.JPG",
            7200 * number,
        )
    project.run()
    project.import_labels("file,species\n0.JPG,cat\n1.JPG,cat")
    project.expected_rows = project.export_detections()
    return project


@pytest.fixture
def processed(processed_template, project):
    shutil.copytree(processed_template.state, project.state)
    project.source_directory = processed_template.source_directory
    project.expected_rows = processed_template.expected_rows
    return project


@pytest.mark.parametrize(
    ("table", "page_type"), [("memory", "leaf"), ("memory", "overflow"), ("detections", "leaf")]
)
def test_lost_rows_are_computed_again(processed, table, page_type):
    overwrite_page(processed.state, list_pages(processed.state, table, page_type)[-1])
    assert check_integrity(processed.state).damaged_tables == [table]
    repair_state(processed)
    assert bool(processed.run()) == (table == "memory")
    assert_same_export(processed.export_detections(), processed.expected_rows)


def test_frames_without_originals_keep_their_detections(processed):
    for page_number in list_pages(processed.state, "memory"):
        overwrite_page(processed.state, page_number)
    repair_state(processed)
    assert_same_export(processed.export_detections(), processed.expected_rows)


def test_export_and_backup_salvage_labels_and_leave_the_original_unchanged(processed):
    expected_labels = processed.export_table("labels")
    for name in ("memory", "labels"):
        overwrite_page(processed.state, list_pages(processed.state, name)[0])
    expected_hashes = hash_files(processed.state)

    output = run_camtrap("status", "--json", "--state", processed.state).stdout
    assert json.loads(output)["damaged_tables"] == ["labels", "memory"]
    assert read_csv(processed.write_export("labels", "labels.csv")) == expected_labels
    assert "is damaged (tables: labels, memory)" in processed.warnings[0]
    assert "is damaged" in create_backup(processed.load_config(), processed.root / "backup")[0]

    assert hash_files(processed.state) == expected_hashes
    processed.state = processed.root / "backup"
    assert not check_integrity(processed.state).damaged_tables
    assert processed.export_table("labels") == expected_labels


def test_labels_export_after_the_loss_of_media_and_files_with_all_their_indexes(processed):
    columns = "media_id", "camera", "captured_at", "species"
    expected_labels = sorted(select_columns(processed.export_table("labels"), *columns))
    query = "SELECT rootpage FROM sqlite_schema WHERE tbl_name IN ('media', 'files')"
    for (page_number,) in execute_sql(processed.state / database.DATABASE_FILE_NAME, query):
        overwrite_page(processed.state, page_number)
    repair_state(processed)
    assert sorted(select_columns(processed.export_table("labels"), *columns)) == expected_labels
    processed.run()
    assert_same_export(processed.export_detections(), processed.expected_rows)
