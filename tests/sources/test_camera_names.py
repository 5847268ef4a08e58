from pathlib import Path

import pytest
from PIL import ExifTags

from camtrap.domain.media import Source
from camtrap.sources.camera_names import CameraResolver

Tag = ExifTags.Base


def describe_file(source_directory, path, pattern=None):
    resolver = CameraResolver(Source(Path(source_directory), pattern), {}, file_times=False)
    return resolver.describe_file(path, "")


@pytest.mark.parametrize(
    ("directory", "camera"),
    [
        ("", "survey"),
        ("DCIM/100RECNX", "survey"),
        ("north/DCIM/101_BTCF", "north"),
        ("north/dcim/100media", "north"),
        ("site 1/north/2024-05-01_pickup/DCIM/100EK113", "site 1/north"),
        ("north/2024/05/01", "north"),
        ("north/20240501", "north"),
        ("north/01.05.2024", "north"),
        ("north/Check 2", "north"),
        ("2024/north", "2024/north"),
        ("Site/2024-05-11/Camera1/DCIM/100RECNX", "Site/Camera1"),
        ("Site/Deployment_20240531/Camera1", "Site/Camera1"),
        ("Visit 2/Site/11 May 2024/Camera1", "Site/Camera1"),
        ("2024/05/11/Camera1", "Camera1"),
        ("2024-05-11_pickup/Camera1", "Camera1"),
        ("2024-05-11_ridge/Camera1", "2024-05-11_ridge/Camera1"),
        ("Deployment 1/Camera1", "Deployment 1/Camera1"),
        ("43", "43"),
        ("north/05", "north/05"),
        ("101_east", "101_east"),
        ("checkpoint 2", "checkpoint 2"),
        ("Re\u0301union", "R\u00e9union"),
    ],
)
def test_card_and_visit_directories_belong_to_the_parent_camera(directory, camera):
    assert describe_file("/data/survey", f"{directory}/1.JPG".lstrip("/")).camera == camera


def test_a_source_that_is_itself_a_card_is_named_after_its_camera():
    assert describe_file("/data/north/DCIM", "100RECNX/1.JPG").camera == "north"


@pytest.mark.parametrize(
    ("pattern", "path", "camera", "time"),
    [
        ("{year}/{site}/{camera}/**", "2024/ridge/C1/DCIM/1.JPG", "ridge/C1", None),
        ("{Project}\\{ Camera }", "x/C1/deeper/1.JPG", "C1", None),
        ("{camera}/**", "C1.b/1.JPG", "C1.b", None),
        ("{camera}_*.jpg", "inbox/C1_0001.JPG", "C1", None),
        ("{camera}__{date}__{time}*", "a/C_1__2024-05-01__06-07-08(1).JPG", "C_1", "06:07:08"),
        ("*{date}{time}", "a/IMG240501060708.JPG", "a", "06:07:08"),
        ("{site}/{camera}/**", "other/1.JPG", "other", None),
    ],
)
def test_a_pattern_finds_camera_and_time(pattern, path, camera, time):
    file = describe_file("/data", path, pattern)
    assert file.camera == camera
    assert (file.listed_time and str(file.listed_time.timestamp)) == (time and f"2024-05-01 {time}")
