"""Removal of the temporary files of killed jobs."""

import os
import subprocess
import sys
import time

import pytest

from camtrap.services.recovery import run_with_recovery
from camtrap.utils.files import atomic_directory, atomic_write
from camtrap.utils.scratch import remove_leftovers
from camtrap.utils.time import SECONDS_PER_DAY
from tests.support.results import store_results

TOKEN = "0123456789abcdef"


# Replaces the directory argv[1], and exits without cleanup just before step number argv[2].
KILLED_EXPORT = """
import os, sys
from pathlib import Path
from camtrap.utils.files import atomic_directory
steps = []
def exit_before_step(event, arguments):
    if event in ("os.rename", "shutil.rmtree"):
        steps.append(event)
        if len(steps) == int(sys.argv[2]):
            os._exit(9)
sys.addaudithook(exit_before_step)
with atomic_directory(Path(sys.argv[1]), ["table.csv"]) as partial:
    (partial / "table.csv").write_text("new")
"""


def create_file(path, age_seconds=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("old")
    for target in (path, path.parent):
        os.utime(target, (time.time() - age_seconds,) * 2)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize(("step", "expected"), [(1, "old"), (2, "old"), (3, "new")])
def test_next_write_cleans_up_after_a_kill_and_keeps_one_complete_copy(tmp_path, step, expected):
    create_file(tmp_path / "package/table.csv")
    command = [sys.executable, "-c", KILLED_EXPORT, tmp_path / "package", str(step)]
    assert subprocess.run(command).returncode == 9
    assert list(tmp_path.glob(".*"))
    with atomic_write(tmp_path / "other.csv") as partial:
        partial.touch()
    assert list_names(tmp_path) == ["other.csv", "package"]
    assert (tmp_path / "package/table.csv").read_text() == expected


def test_files_of_a_running_job_are_kept(tmp_path):
    with atomic_directory(tmp_path / "package") as partial:
        create_file(partial / "table.csv", 9 * SECONDS_PER_DAY)
        remove_leftovers(tmp_path)
    assert list_names(tmp_path / "package") == ["table.csv"]
    assert list_names(tmp_path) == ["package"]


def test_unlocked_leftovers_are_removed_by_age_and_an_only_copy_is_kept(tmp_path):
    create_file(tmp_path / f".partial-{TOKEN}/table.csv", SECONDS_PER_DAY)
    create_file(tmp_path / f".old-{'1' * 16}/table.csv", SECONDS_PER_DAY)
    create_file(tmp_path / f".partial-{'2' * 16}.csv")
    create_file(tmp_path / ".partial-notes.txt", SECONDS_PER_DAY)
    remove_leftovers(tmp_path)
    assert list_names(tmp_path) == [
        f".partial-{'2' * 16}.csv",
        ".partial-notes.txt",
        f"recovered-{'1' * 16}",
    ]


def test_startup_removes_the_leftovers_in_the_state(empty_project):
    store_results(empty_project)
    image_directory = empty_project.state / "streams/pond/2024-05-01"
    create_file(empty_project.state / ".download-x1y2/export/events.csv")
    create_file(image_directory / f".partial-{TOKEN}.jpg")
    create_file(image_directory / "1.jpg")
    run_with_recovery(empty_project.load_config(), empty_project, lambda: None)
    assert not list(empty_project.state.glob(".*"))
    assert list_names(image_directory) == ["1.jpg"]
