"""Exports of what the pipeline stored, and through the command line."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from skimage import data

from camtrap.api import table
from camtrap.errors import CamtrapError
from camtrap.exporters import detections
from tests.support.commands import read_csv, run_camtrap
from tests.support.images import CAT_BOX, backdate_file, make_scene, save_image
from tests.support.results import select_columns
from tests.support.surveys import (
    store_example_survey,
)


@pytest.fixture
def survey(empty_project):
    return store_example_survey(empty_project)


def test_megadetector_json_holds_boxes_blanks_and_failures(project):
    save_image(make_scene(0, CAT_BOX), project.source_directory / "a/1.JPG")
    save_image(make_scene(1), project.source_directory / "b/1.JPG")
    (project.source_directory / "b/2.JPG").write_text("no picture")
    backdate_file(project.source_directory / "b/2.JPG")
    project.run()
    batch = project.export_megadetector()
    assert batch["info"]["format_version"] == "1.6"
    assert batch["detection_categories"] == {"1": "animal", "2": "person", "3": "vehicle"}
    cat, blank, failed = batch["images"]
    assert (cat["file"], cat["detections"][0]["category"]) == ("a/1.JPG", "1")
    assert cat["detections"][0]["bbox"] == pytest.approx(CAT_BOX, abs=0.08)
    threshold = batch["info"]["detector_metadata"]["typical_detection_threshold"]
    assert all(0.01 <= entry["conf"] < threshold for entry in blank["detections"])
    assert failed == {"file": "b/2.JPG", "failure": "not a JPEG or PNG picture", "detections": None}


def test_megadetector_names_stay_distinct_across_sources(project):
    for number, name in enumerate(["a/1.JPG", "a/deeper/1.JPG", "b/1.JPG"]):
        save_image(make_scene(number), project.source_directory / name)
    project.run(project.source_directory / "a", project.source_directory / "b")
    project.run(project.source_directory / "a/deeper")
    names = [entry["file"] for entry in project.export_megadetector()["images"]]
    assert names == ["a/1.JPG", "a/deeper/1.JPG", "b/1.JPG"]


def test_a_name_is_never_a_formula(project):
    save_image(make_scene(), project.source_directory / "=1+1/1.JPG")
    project.run()
    [row] = project.export_detections()
    assert (row["camera"], row["file"]) == ("'=1+1", "'=1+1/1.JPG")


def test_settings_name_a_camera_and_give_its_offset(project):
    save_image(make_scene(), project.source_directory / "x/deeper/1.JPG")
    project.settings = project.root / "camtrap.toml"
    project.settings.write_text('[cameras."Ridge"]\nsource = "cards/x"\nutc_offset = "-0800"')
    project.run()
    project.settings = None
    [row] = project.export_detections()
    assert (row["camera"], row["captured_at"]) == ("Ridge", "2024-05-01T12:00:00-08:00")


def test_an_interrupted_export_leaves_the_old_file_whole(project, monkeypatch):
    save_image(make_scene(), project.source_directory / "1.JPG")
    project.run()
    project.export_detections()
    before = {path: path.read_bytes() for path in project.root.iterdir() if path.is_file()}

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(detections, "build_detection_rows", interrupt)
    with pytest.raises(KeyboardInterrupt):
        project.export_detections()
    assert {path: path.read_bytes() for path in project.root.iterdir() if path.is_file()} == before


def test_an_empty_state_has_nothing_to_export(project):
    project.run()
    with pytest.raises(CamtrapError, match="nothing to export"):
        project.export_detections()


def test_filters_the_provenance_and_the_python_api_agree(survey):
    options = (
        "--camera",
        "left",
        "--since",
        "2024-05-01",
        "--species",
        "rød RÆV",
        "--config",
        survey.settings,
    )
    run_camtrap(
        "export", "detections", "-o", survey.root / "d.csv", "--state", survey.state, *options
    )
    assert select_columns(read_csv(survey.root / "d.csv"), "file", "species") == [
        ("left/1.JPG", "Rød ræv")
    ]
    assert (survey.root / "d.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    about = json.loads((survey.root / "d.csv.about.json").read_text())
    assert (about["threshold"], about["filters"]["camera"]) == (0.2, ["left"])
    [row] = table("detections", survey.state, camera="left", species="Rød ræv")
    assert (row["file"], row["confidence"], row["station"]) == ("left/1.JPG", 0.9, "NA ford")
    assert [event["event_id"] for event in table("events", survey.state)] == [
        event["event_id"] for event in survey.export_table("events")
    ]
    with pytest.raises(CamtrapError, match="no camera lefft"):
        survey.export_table("events", camera=["lefft"])


def test_images_are_sorted_by_species_with_people_blurred(project):
    save_image(make_scene(0, CAT_BOX), project.source_directory / "a/cat.JPG")
    save_image(make_scene(1), project.source_directory / "a/blank.JPG", 9000)
    save_image(Image.fromarray(data.astronaut()), project.source_directory / "a/person.JPG", 20_000)
    project.run()
    project.import_labels("file,species\ncat.JPG,../wild/cat")

    def measure_face_detail(directory):
        face = np.asarray(Image.open(directory / "person/a_person.jpg").convert("L"), float)[
            70:170, 180:270
        ]
        return np.abs(np.diff(face)).mean()

    directory = project.write_export("images")
    assert sorted(path.relative_to(directory).as_posix() for path in directory.glob("*/*")) == [
        "_wild_cat/a_cat.JPG",
        "person/a_person.jpg",
    ]
    assert (directory / "_wild_cat/a_cat.JPG").read_bytes() == (
        project.source_directory / "a/cat.JPG"
    ).read_bytes()
    assert (
        measure_face_detail(directory)
        < measure_face_detail(project.write_export("images", "clear", show_people=True, boxes=True))
        / 4
    )
    assert project.write_export("report", "report.html").read_text().count("data:image/jpeg") == 1
    shutil.copy(project.source_directory / "a/blank.JPG", project.source_directory / "a/cat.JPG")
    assert not list(project.write_export("images").glob("*cat*"))
    assert "Left out: 1 files whose original is not at hand." in project.warnings
