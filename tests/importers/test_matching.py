"""A label is applied only to an image that its row does not contradict."""

import pytest

from camtrap.db.connection import open_for_reading
from camtrap.importers.matching import match_labels
from camtrap.importers.registry import read_labels
from tests.support.label_files import DETECTION, write_batch
from tests.support.project import ProjectHarness
from tests.support.results import store_results


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Images taken at 2024-05-01 12:00:00."""
    empty_project = ProjectHarness(tmp_path_factory.mktemp("matching"), None)
    store_results(empty_project, ("north/1.JPG", 0), ("south/2.JPG", 0), ("cam1/DCIM/3.JPG", 0))
    return empty_project


def match_file(survey, path):
    """Return the number of matched images, and the messages for the rows that are not applied."""
    labels = read_labels(path)
    with open_for_reading(survey.state) as connection:
        matched, messages = match_labels(connection, labels.rows)
    return len(matched), labels.errors + messages


def match_row(survey, **cells):
    text = f"species,{','.join(cells)}\nfox,{','.join(cells.values())}"
    return match_file(survey, survey.write_file("labels.csv", text))


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"file": "1.JPG", "RelativePath": r"season2013\north"}, "season2013"),
        ({"file": "1.JPG", "RelativePath": "north", "RootFolder": "season2013"}, "season2013"),
        ({"file": r"D:\Field\2023\north\1.JPG"}, "2023"),
        ({"file": "other_site/north/1.JPG"}, "other_site"),
        ({"file": "DCIM/3.JPG", "folder": "cam2"}, "no such picture"),
        ({"file": "north/1.JPG", "DateTime": "2013-06-02 11:00:00"}, "2013-06-02"),
        ({"file": "north/1.JPG", "DateTime": "2024:05:01 15:00:00"}, "15:00:00"),
        ({"file": "north/1.JPG", "DateTime": "02/06/2024 12:00"}, "02/06/2024"),
        ({"file": "north/1.JPG", "date": "02-Jun-2013", "time": "12:00:00"}, "02-Jun-2013"),
        ({"file": "north/1.JPG", "date": "2024-05-02"}, "2024-05-02"),
        ({"file": "north/1.JPG", "DateTime": "yesterday"}, "cannot be parsed"),
        ({"file": "south/1.JPG", "DateTime": "2024-05-01 12:00:00"}, "south"),
        ({"file": "cam2/DCIM/3.JPG", "DateTime": "2024-05-01 12:00:00"}, "cam2"),
        ({"file": "north/1.JPG", "camera": "south"}, "south"),
        ({"file": "north/1.JPG", "camera": "west"}, "west"),
        ({"file": "DCIM/3.JPG", "camera": "ridge"}, "ridge"),
        ({"file": "north/1.JPG", "media_id": "f" * 32}, "media_id"),
    ],
)
def test_contradictory_row_is_listed_and_not_applied(survey, cells, reason):
    matched_count, [message] = match_row(survey, **cells)
    assert matched_count == 0
    assert reason in message


@pytest.mark.parametrize(
    "cells",
    [
        {"file": r"D:\Anna\Thesis\north\1.JPG"},
        {"file": "/Volumes/disk2/season2023-24/north/1.JPG"},
        {"file": "gs://bucket/north/1.JPG"},
        {"file": "images/north/1.JPG"},
        {"file": "thesis/cards/north/1.JPG"},
        {"file": "season2024/north/1.JPG"},
        {"file": "export2026/north/1.JPG", "DateTime": "2024-05-01 12:00:00"},
        {"file": "renamed/1.JPG", "DateTime": "2024-05-01T10:00:00Z"},
        {"file": "1.JPG", "DateTime": "01/05/2024 12:00"},
        {"file": "1.JPG", "DateTime": "5/1/24 12:00 PM"},
        {"file": "1.JPG", "DateTime": "45413.5"},
        {"file": "1.JPG", "date": "2024-05-01"},
        {"file": "1.JPG", "date": "1 May 2024"},
        {"file": "1.JPG", "time": "12:00"},
        {"file": "north/1.JPG", "camera": "HC600-1234"},
        {"file": "north/1.JPG", "folder": "north"},
        {"file": "DCIM/3.JPG", "folder": "cam1"},
    ],
    ids=str,
)
def test_consistent_row_from_another_computer_is_applied(survey, cells):
    assert match_row(survey, **cells) == (1, [])


def test_package_and_json_labels_of_another_year_are_not_applied(survey):
    (package := survey.root / "package").mkdir()
    (package / "media.csv").write_text(
        "mediaID,deploymentID,timestamp,filePath\nm1,d1,2013-06-02T11:00:00Z,north/1.JPG"
    )
    (package / "observations.csv").write_text(
        "mediaID,deploymentID,observationType,scientificName\nm1,d1,animal,Canis lupus"
    )
    detection = DETECTION | {"classifications": [["0", 0.9]]}
    image = {"file": "north/1.JPG", "datetime": "2013:06:02 11:00:00", "detections": [detection]}
    batch = write_batch(survey, image, classification_categories={"0": "wolf"})
    for path in (package, batch):
        matched_count, [message] = match_file(survey, path)
        assert matched_count == 0
        assert "2013" in message
