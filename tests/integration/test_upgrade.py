"""Exports of read-only states and of backups, with the current and an old schema."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from camtrap.db import connection as database
from camtrap.pipeline.source_selection import get_stream_directory
from camtrap.services.backup import create_backup
from tests.support.commands import read_csv
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.results import select_columns, store_results
from tests.support.states import downgrade_state, execute_sql, hash_files, run_without_write_access


@pytest.mark.parametrize("variant", ["current", "old", "wal without shm"])
def test_a_read_only_state_exports_and_is_not_written_to(empty_project, variant):
    store_results(empty_project, ("north/1.JPG", 0, "elk"))
    if variant == "old":
        downgrade_state(empty_project.state)
    with closing(sqlite3.connect(empty_project.state / database.DATABASE_FILE_NAME)) as connection:
        connection.execute("UPDATE files SET path = CAST('north/renamed.JPG' AS BLOB)")
        connection.commit()
        if variant == "wal without shm":
            ignore = shutil.ignore_patterns("*-shm")
            empty_project.state = shutil.copytree(
                empty_project.state, empty_project.root / "copy", ignore=ignore
            )
    expected_hashes, output_path = hash_files(empty_project.state), empty_project.root / "out.csv"
    result = run_without_write_access(
        empty_project.state, "export", "detections", "-o", output_path
    )
    assert result.returncode == 0, result.stderr
    assert select_columns(read_csv(output_path), "file", "species") == [
        ("north/renamed.JPG", "elk")
    ]
    assert hash_files(empty_project.state) == expected_hashes


@pytest.mark.parametrize("is_old", [False, True])
def test_a_backup_exports_its_own_stream_images(project, is_old):
    directory = get_stream_directory(project.state, "pond")
    save_image(make_scene(0, CAT_BOX), project.source_directory / "2024-05-01/1.jpg")
    project.run(camera="pond")
    shutil.move(project.source_directory, directory)
    if is_old:  # Such a state stores the absolute path.
        downgrade_state(project.state)
    stored_path = os.fsencode(directory if is_old else directory.relative_to(project.state))
    file = project.state / database.DATABASE_FILE_NAME
    column = "folder" if is_old else "root_directory"
    execute_sql(file, f"UPDATE sources SET stream = 1, {column} = ?", stored_path)
    create_backup(project.load_config(), project.root / "backup")
    shutil.rmtree(project.state)
    project.state = project.root / "backup"
    assert len(list(project.write_export("images").rglob("*.jpg"))) == 1
    assert project.export_detections()[0]["source"] == str(
        get_stream_directory(project.state, "pond")
    )


def test_an_export_of_a_read_only_old_state_hides_the_path_of_a_stream(project, monkeypatch):
    camera = "camera.example/5nPr7RCm"
    save_image(make_scene(0, CAT_BOX), project.source_directory / "2024-05-01/1.jpg")
    project.run(camera=camera)
    directory = get_stream_directory(project.state, camera)
    shutil.move(project.source_directory, directory)
    downgrade_state(project.state)
    file = project.state / database.DATABASE_FILE_NAME
    execute_sql(file, "UPDATE sources SET stream = 1, folder = ?", os.fsencode(directory))
    execute_sql(file, "DELETE FROM settings WHERE name LIKE 'stream%'")
    monkeypatch.setattr(database, "is_read_only", lambda path: path == file)
    expected_hashes = hash_files(project.state)
    assert "5nPr7RCm" not in project.write_export("detections", "out.csv").read_text()
    assert len(list(project.write_export("images").rglob("*.jpg"))) == 1
    assert hash_files(project.state) == expected_hashes
