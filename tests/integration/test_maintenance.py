"""How faulty clocks, cameras and directories are reported and corrected."""

import os
import shutil
import time
from datetime import datetime, timedelta

import pytest
from PIL import Image, ImageEnhance, ImageOps
from skimage import data

from camtrap.errors import CamtrapError
from camtrap.services.corrections import (
    MediaSelection,
    correct_media,
    exclude_directory,
    undo_correction,
)
from tests.support.commands import assert_same_export, run_camtrap, wait_until
from tests.support.images import SIZE, START, make_scene, save_image

HOUR_SECONDS = 3600
DAY_SECONDS = 86_400


def write_card(directory, times, first_number=0, transform=None):
    for number, seconds in enumerate(times, first_number):
        image = make_scene(number, (0.1 + number % 5 / 8, 0.5, 0.1, 0.12))
        save_image(
            transform(image) if transform else image,
            directory / f"IMG_{number - first_number + 1}.JPG",
            seconds,
        )


def replace_background(image):
    background = ImageOps.colorize(Image.fromarray(data.gravel()), "#302010", "#d0b080").resize(
        SIZE
    )
    background.paste(image.crop((0, 0, 60, 20)))
    return background


def get_notices(project):
    return {summary.camera: summary.notices for summary in project.get_status().cameras}


def test_a_corrected_clock_equals_an_accurate_one_needs_no_originals_and_can_be_undone(
    project, create_project
):
    times = [0, 1, 2, 3, 4, 5, 6, 7, DAY_SECONDS, DAY_SECONDS + 1, DAY_SECONDS + 2]
    reset_seconds = (datetime(2000, 1, 1) - START).total_seconds() - 7
    write_card(
        project.source_directory / "a",
        [seconds + reset_seconds if seconds >= 7 else seconds for seconds in times],
    )
    project.run()
    uncorrected_rows = project.export_detections(0)
    assert "IMG_8.JPG" in get_notices(project)["a"]["clock"]
    shutil.rmtree(project.source_directory)
    arguments = "--from", r"A\img_8.jpg", "--starts-at", "2024/5/1 12:00:07 PM"
    assert "of 4 files" in run_camtrap("correct", "a", *arguments, "--state", project.state).stdout

    reference_project = create_project()
    write_card(reference_project.source_directory / "a", times)
    reference_project.run()
    assert_same_export(
        project.export_detections(0),
        reference_project.export_detections(0),
        ignoring=["source", "raw_captured_at"],
    )
    assert project.export_detections(0)[-1]["raw_captured_at"].startswith("2000-01-01")
    assert get_notices(project) == {"a": {}}
    assert "Correction 1" in run_camtrap("correct", "--state", project.state).stdout
    undo_correction(project.load_config(), 1, project)
    assert_same_export(project.export_detections(0), uncorrected_rows)


def test_a_correction_reaches_a_running_daemon_and_follows_a_renamed_directory(project):
    write_card(project.source_directory / "a", [0, 1, DAY_SECONDS])
    with project.run_daemon():
        wait_until(lambda: project.get_status().media_count == 3)
        correct_media(
            project.load_config(), MediaSelection("a", until="2024-05-01"), project, shift="-12h"
        )
        (project.source_directory / "a").rename(project.source_directory / "b")
        wait_until(lambda: [summary.camera for summary in project.get_status().cameras] == ["b"])
        wait_until(lambda: {row["file"][0] for row in project.export_image_rows()} == {"b"})
    assert [row["captured_at"][8:] for row in project.export_image_rows()] == [
        "01T00:00:00",
        "01T00:00:01",
        "02T12:00:00",
    ]


def test_cards_mounted_successively_at_one_path_are_reported_and_can_be_separated(project):
    write_card(project.source_directory / "DCIM/100RECNX", range(0, 4 * DAY_SECONDS, DAY_SECONDS))
    project.run()
    shutil.rmtree(project.source_directory / "DCIM")
    write_card(
        project.source_directory / "DCIM/100RECNX",
        range(HOUR_SECONDS, 4 * DAY_SECONDS, DAY_SECONDS),
        first_number=10,
    )
    project.run()
    assert "card 2" in get_notices(project)["cards"]["overlap"]
    with pytest.raises(CamtrapError, match="could be"):
        correct_media(
            project.load_config(), MediaSelection("cards", "IMG_1.JPG"), project, new_camera="south"
        )
    correct_media(
        project.load_config(), MediaSelection("cards", card=2), project, new_camera="south"
    )
    project.run()
    assert [
        (summary.camera, summary.frames, summary.notices)
        for summary in project.get_status().cameras
    ] == [
        ("cards", 4, {}),
        ("south", 4, {}),
    ]


def test_two_cameras_in_one_directory_are_reported_and_separated_by_a_pattern(project):
    for number in range(12):
        name, image = (
            ("east", replace_background(make_scene(number)))
            if number % 2
            else ("west", make_scene(number))
        )
        captured_at = START + timedelta(days=number)
        save_image(
            image,
            project.source_directory / f"{name}_{captured_at:%Y%m%d_%H%M%S}.jpg",
            number * DAY_SECONDS + 7,
        )
    project.run()
    assert "mixed" in get_notices(project)["cards"]
    assert project.run(camera="{camera}_{date}_{time}") == 0
    assert get_notices(project) == {"east": {}, "west": {}}
    assert {
        (row["time_source"], row["captured_at"][11:]) for row in project.export_detections()
    } == {("file_name", "12:00:00")}


def test_changed_views_obstructions_inactivity_and_clock_errors_are_reported(project):
    def reduce_contrast(image):
        return ImageEnhance.Contrast(image).enhance(0.03)

    earlier_times = range(0, 60 * DAY_SECONDS, 10 * DAY_SECONDS)
    later_times = [seconds + 60 * DAY_SECONDS for seconds in earlier_times]
    write_card(project.source_directory / "moved/check 1", earlier_times, 0)
    write_card(project.source_directory / "moved/check 2", later_times, 10, replace_background)
    write_card(project.source_directory / "blind/check 1", earlier_times[:2], 20)
    write_card(project.source_directory / "blind/check 2", later_times[-3:], 30, reduce_contrast)
    write_card(project.source_directory / "silent", earlier_times[:2], 40)
    write_card(
        project.source_directory / "clock",
        [seconds - HOUR_SECONDS for seconds in later_times],
        50,
        ImageOps.grayscale,
    )
    project.run()
    assert {name: list(messages) for name, messages in get_notices(project).items()} == {
        name: [name] for name in ("moved", "blind", "silent", "clock")
    }
    assert "[moved]: its view changed" in run_camtrap("status", "--state", project.state).stdout


def test_a_camera_that_stops_uploading_is_reported_as_inactive(project):
    write_card(project.source_directory / "a", [(datetime.now() - START).total_seconds()])
    with project.run_daemon():
        wait_until(lambda: project.get_status().media_count)
        assert get_notices(project) == {"a": {}}
        wait_until(
            lambda: "silent" in project.get_status(silent_after_hours=1e-4).cameras[0].notices
        )


def test_a_wrong_directory_is_excluded_from_exports_and_memory_and_can_return(
    project, create_project
):
    write_card(project.source_directory / "a/check 1", [0, 1, 2])
    reference_project = create_project()
    reference_project.run(project.source_directory)
    write_card(project.source_directory / "a/check 2", [3, 4], first_number=3)
    (project.source_directory / "a/check 2/empty.JPG").touch()
    project.run()
    all_rows = project.export_detections(0)
    run_camtrap("exclude", project.source_directory / "a/check 2", "--state", project.state)
    assert project.run() == 0
    assert_same_export(project.export_detections(0), reference_project.export_detections(0))
    assert len(project.export_megadetector()["images"]) == project.get_status().media_count == 3
    exclude_directory(
        project.load_config(), project.source_directory / "a/check 2", undo=True, progress=project
    )
    project.run()
    assert_same_export(project.export_detections(0), all_rows)


def test_the_modification_time_is_used_only_if_enabled(project):
    path = save_image(make_scene(0), project.source_directory / "1.JPG", None)
    os.utime(path, (time.mktime((2023, 4, 5, 6, 7, 8, 0, 0, -1)),) * 2)
    save_image(make_scene(1), project.source_directory / "2.JPG")
    project.run()
    assert [row["captured_at"] for row in project.export_detections()] == ["", START.isoformat()]
    assert project.run(file_times=True) == 0
    assert [row["captured_at"] for row in project.export_detections()] == [
        "2023-04-05T06:07:08",
        START.isoformat(),
    ]
