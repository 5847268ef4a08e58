import shutil
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from camtrap.daemon.retention import Retention
from camtrap.db.connection import open_for_writing
from camtrap.db.schema import detections
from camtrap.web.metrics import render_metrics
from tests.support.stream_states import IMAGE_BYTES, open_writer, store_stream_images


def enforce_limits(project, image_count):
    """Run retention with a limit that leaves `image_count` images."""
    config = project.load_config(stream_gigabytes=(image_count + 0.1) * IMAGE_BYTES / 0.95e9)
    with open_writer(project) as writer:
        Retention(config, writer, project).enforce_limits()


def list_indexes(directory):
    return sorted(int(path.stem) for path in directory.glob("*.jpg"))


def read_totals(project):
    totals = project.get_status().deletions
    return [(entry.camera, entry.image_count, entry.detection_count) for entry in totals]


@pytest.fixture
def full_disk(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1e11, free=1e6))


def test_an_animal_that_memory_suppressed_outlasts_blanks(empty_project):
    directory = store_stream_images(empty_project, "pond", [0.99] * 4 + [0.02] * 4)
    with open_for_writing(empty_project.state) as connection:
        connection.execute(update(detections).filter_by(confidence=0.99).values(confidence=0.01))
        connection.commit()
    enforce_limits(empty_project, image_count=4)
    assert list_indexes(directory) == [0, 1, 2, 3]
    assert "deleted 4 saved images, 0 of them with detections" in empty_project.messages[-1]
    enforce_limits(empty_project, image_count=3)
    assert read_totals(empty_project) == [("pond", 5, 1)]
    assert b'deleted_total{camera="pond"} 5.0' in render_metrics(
        empty_project.get_status(), healthy=True
    )
    assert len(empty_project.export_image_rows()) == 8


def test_a_busy_stream_does_not_displace_the_images_of_a_quiet_one(empty_project):
    quiet = store_stream_images(empty_project, "quiet", [0.3, 0.02])
    busy = store_stream_images(empty_project, "busy", [0.99] * 12)
    enforce_limits(empty_project, image_count=8)
    assert list_indexes(quiet) == [0, 1]
    assert list_indexes(busy) == [6, 7, 8, 9, 10, 11]


def test_a_labeled_image_is_never_deleted(empty_project):
    directory = store_stream_images(empty_project, "pond", [0.02, 0.9, 0.9])
    empty_project.import_labels("file,species\nday/0.jpg,blank\n")
    enforce_limits(empty_project, image_count=0)
    assert list_indexes(directory) == [0]


def test_a_full_disk_within_the_limit_deletes_only_certain_blanks(empty_project, full_disk):
    directory = store_stream_images(empty_project, "pond", [0.02, 0.15, 0.9, 0.03])
    enforce_limits(empty_project, image_count=100)
    assert list_indexes(directory) == [1, 2]
    assert read_totals(empty_project) == [("pond", 2, 0)]
