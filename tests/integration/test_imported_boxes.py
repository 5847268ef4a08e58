"""`run --boxes` and `run --forget-boxes`."""

import pytest

from camtrap.daemon.factory import build_daemon
from camtrap.domain.media import Source
from camtrap.errors import CamtrapError
from camtrap.pipeline.factory import open_pipeline
from camtrap.pipeline.imported_detections import read_imported_detections, withdraw_boxes
from camtrap.pipeline.run_mode import RunMode
from camtrap.pipeline.source_selection import resolve_sources
from tests.support.images import make_scene, save_image
from tests.support.label_files import DETECTION, write_batch
from tests.support.results import select_columns


def test_boxes_of_another_year_or_camera_are_listed_and_not_used(empty_project):
    for name in ("north/1.JPG", "north/2.JPG", "north/3.JPG"):
        save_image(make_scene(), empty_project.source_directory / name)
    images = [
        {"file": "north/1.JPG", "datetime": "2024:05:01 12:00:00", "detections": [DETECTION]},
        {"file": "north/2.JPG", "datetime": "2013:06:02 11:00:00", "detections": [DETECTION]},
    ]
    imported = read_imported_detections(
        write_batch(empty_project, *images), [Source(empty_project.source_directory)]
    )
    assert [path for _, path in imported.boxes_by_file] == ["north/1.JPG"]
    assert "2013:06:02" in imported.format_summary()[-1]
    for file, reason in (("D:/2013/north/3.JPG", "is of 2024"), ("D:/south/3.JPG", "'south'")):
        source = Source(
            empty_project.source_directory
            if "north" in file
            else empty_project.source_directory / "north"
        )
        with pytest.raises(CamtrapError, match=reason):
            read_imported_detections(
                write_batch(empty_project, {"file": file, "detections": [DETECTION]}), [source]
            )


def test_imported_boxes_are_withdrawn_or_replaced_by_a_later_import(project):
    def run_with_boxes(*images, withdraw=False):
        config = project.load_config()
        selection = resolve_sources([str(project.source_directory)], None, config)
        imported = (
            read_imported_detections(
                write_batch(project, *images), selection.directories
            ).boxes_by_file
            if images
            else None
        )
        with open_pipeline(
            config, project, project.detector, mode=RunMode.for_batch(config)
        ) as pipeline:
            if withdraw:
                withdraw_boxes(selection.directories, pipeline.writer, project)
            build_daemon(pipeline, selection, project, imported).run()
        return [category for (category,) in select_columns(project.export_detections(), "category")]

    images = []
    for index, name in enumerate(("a/1.JPG", "b/1.JPG")):
        save_image(make_scene(index), project.source_directory / name)
        images.append({"file": name, "detections": [DETECTION | {"category": "3"}]})
    assert run_with_boxes(*images) == ["vehicle", "vehicle"]
    assert run_with_boxes({"file": "a/1.JPG", "detections": []}) == ["blank", "vehicle"]
    assert run_with_boxes(withdraw=True) == ["blank", "blank"]
