"""Copies, moves and renames, through the real scanner and database."""

import os
import shutil
import sqlite3
import threading
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from camtrap.db.connection import DATABASE_FILE_NAME, open_for_reading
from camtrap.db.sources import list_sources
from camtrap.pipeline import copies
from tests.support.images import make_scene, save_image

ORIGINALS = [f"north/IMG_000{n}.JPG" for n in (1, 2, 3)] + [f"south/IMG_010{n}.JPG" for n in (1, 2)]
EXPECTED_CAMERAS = ["north"] * 3 + ["south"] * 2


def write_image(project, index, path=None):
    return save_image(
        make_scene(index).resize((160, 120)),
        project.source_directory / (path or ORIGINALS[index]),
        9 * index,
    )


def write_originals(project):
    for index in range(len(ORIGINALS)):
        write_image(project, index)


def get_cameras(project):
    return [
        row["camera"]
        for row in sorted(project.export_image_rows(), key=lambda row: row["captured_at"])
    ]


@settings(max_examples=4)
@given(
    directory=st.sampled_from(["Best", "zebras", "north/Lions"]),
    order=st.permutations([*((n, False) for n in range(5)), (0, True), (1, True), (4, True)]),
    run_after=st.sets(st.integers(0, 6), min_size=1, max_size=2),
)
def test_a_copy_never_changes_the_camera_in_any_order(create_project, directory, order, run_after):
    project = create_project()
    for position, (index, is_copy) in enumerate(order):
        name = ORIGINALS[index].rpartition("/")[2]
        write_image(project, index, f"{directory}/{name}" if is_copy else None)
        if position in run_after:
            project.run()
    project.run()
    assert [row["file"] for row in project.export_image_rows()] == ORIGINALS
    for path in ORIGINALS[:3]:
        (project.source_directory / path).unlink()
    project.run()
    assert get_cameras(project) == EXPECTED_CAMERAS


def test_copies_stay_copies_through_renames_edits_and_card_removal(project):
    write_originals(project)
    project.run()
    shutil.copytree(project.source_directory / "north", project.source_directory / "Best")
    project.run()
    (project.source_directory / "north").rename(project.source_directory / "west")
    project.run()
    expected = ["west"] * 3 + ["south"] * 2
    assert get_cameras(project) == expected
    for path in (project.source_directory / "west").iterdir():
        os.utime(path, (2e9, 2e9))
    project.run()
    assert get_cameras(project) == expected
    shutil.rmtree(project.source_directory / "west")
    (project.source_directory / "Best").rename(project.source_directory / "Archive")
    project.run()
    for path in (project.source_directory / "Archive").iterdir():
        os.utime(path, (0, 0))
    project.run()
    assert get_cameras(project) == expected


def test_a_card_that_is_replaced_before_its_copies_are_read_keeps_its_images(project):
    write_originals(project)
    project.run()
    write_image(project, 1, "Best/lion.JPG")
    shutil.rmtree(project.source_directory / "north")
    write_image(project, 5, ORIGINALS[0])
    project.run()
    assert get_cameras(project) == [*EXPECTED_CAMERAS, "north"]


def test_moved_files_follow_their_directory(project):
    write_originals(project)
    project.run()
    write_image(project, 2, "south/misfiled.JPG")
    (project.source_directory / ORIGINALS[2]).unlink()
    project.run()
    assert get_cameras(project) == ["north"] * 2 + ["south"] * 3
    shutil.copytree(project.source_directory / "north", project.source_directory / "east")
    shutil.rmtree(project.source_directory / "north")
    project.run()
    assert get_cameras(project) == ["east"] * 2 + ["south"] * 3


def test_an_unresponsive_share_blocks_neither_the_database_nor_the_run(project, monkeypatch):
    share = project.root / "share"
    write_image(project, 0, share / "north/1.JPG")
    project.run(share)
    write_image(project, 0, "Best/1.JPG")
    released = threading.Event()
    was_writable = []
    exists = os.path.exists

    def block_on_share(path):
        if str(path).startswith(str(share)):
            with closing(sqlite3.connect(project.state / DATABASE_FILE_NAME, timeout=1)) as other:
                was_writable.append(other.execute("BEGIN IMMEDIATE") is not None)
            released.wait(60)
        return exists(path)

    monkeypatch.setattr(copies, "STAT_TIMEOUT_SECONDS", 1.5)
    monkeypatch.setattr(os.path, "exists", block_on_share)
    project.run()
    released.set()
    assert was_writable == [True]
    assert get_cameras(project) == ["north"]


def test_a_renamed_source_is_removed(project):
    write_image(project, 0)
    project.run()
    project.run(moved := project.source_directory.rename(project.root / "moved"))
    with open_for_reading(project.state) as connection:
        assert [source.directory for source in list_sources(connection)] == [moved]
