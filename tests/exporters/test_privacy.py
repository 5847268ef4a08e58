"""People are blurred and not public in every output, and originals are verified by content."""

import io
import json
import re
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import insert, update

from camtrap.db.connection import open_for_reading, open_for_writing
from camtrap.db.labels import add_labels, begin_action
from camtrap.db.privacy import WHOLE_FRAME, find_private_regions
from camtrap.db.schema import files, frames, media, metadata, species
from camtrap.domain.category_words import find_category
from camtrap.domain.labels import Label
from camtrap.exporters.rendering import render_frame
from camtrap.media.decoding import decode_file
from camtrap.services.species import edit_species
from tests.support.commands import read_csv
from tests.support.images import save_image
from tests.support.results import make_detection, select_columns, store_results
from tests.support.video import write_video

PERSON_BOX = (0.1, 0.1, 0.3, 0.8)
OTHER_BOX = (0.6, 0.3, 0.3, 0.4)
CAMERA_SETTINGS = '[cameras.a]\nlatitude = 1\nlongitude = 2\nutc_offset = "+00:00"'


def make_noise(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (120, 160), dtype=np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def store_file(empty_project, path, *detections):
    """Store the file at `path` under its content hash with `detections`, and return that hash."""
    store_results(empty_project, (path, 0, *detections))
    header = next(decode_file(empty_project.source_directory / path))
    with open_for_writing(empty_project.state) as connection:
        connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
        frame_rate = header.video and header.video.frame_rate
        connection.execute(update(media).values(id=header.id, frame_rate=frame_rate))
        for table in metadata.tables.values():
            if "media_id" in table.c:
                connection.execute(update(table).values(media_id=header.id))
        connection.execute(update(frames).values(offset_seconds=0 if header.video else None))
        connection.commit()
    return header.id


def store_image(empty_project, *detections):
    save_image(make_noise(0), empty_project.source_directory / "a/1.JPG")
    empty_project.settings = empty_project.write_file("camtrap.toml", CAMERA_SETTINGS)
    return store_file(empty_project, "a/1.JPG", *detections)


def is_blurred(image, box):
    x, y, width, height = (
        coordinate * side for coordinate, side in zip(box, image.size * 2, strict=True)
    )
    return np.asarray(image.convert("L").crop((x, y, x + width, y + height))).std() < 15


def export_images(empty_project):
    """Return the exported images by the name of their directory."""
    paths = empty_project.write_export("images").glob("*/*")
    return {path.parent.name: Image.open(io.BytesIO(path.read_bytes())) for path in paths}


def export_package_table(empty_project, name):
    return read_csv(empty_project.write_export("camtrap-dp", "package") / f"{name}.csv")


def test_person_box_labelled_as_a_species_is_private_in_every_output(empty_project):
    media_id = store_image(empty_project, make_detection("person", PERSON_BOX))
    empty_project.import_labels("file,species,x,y,width,height\na/1.JPG,yeti,0.1,0.1,0.3,0.8")
    [encoded] = re.findall(
        r"jpeg;base64,([^\"]+)", empty_project.write_export("report", "out.html").read_text()
    )
    with open_for_reading(empty_project.state) as connection:
        page_image = render_frame(connection, media_id, 0, None, show_people=False)
    for image in (
        export_images(empty_project)["yeti"],
        Image.open(io.BytesIO(b64decode(encoded))),
        page_image,
    ):
        assert is_blurred(image, PERSON_BOX)
        assert not is_blurred(image, OTHER_BOX)
    assert select_columns(export_package_table(empty_project, "media"), "filePublic") == [
        ("false",)
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(name, "person") for name in ("hiker", "Gente", "Human-Camera Trapper", "2 Hunters")],
        *[(name, "person") for name in ("Park_Ranger", "man with dog", "Jäger", "человек", "人")],
        *[(name, "vehicle") for name in ("ATV", "Voiture", "tractors")],
        ("Setup_Pickup", "set-up"),
        *[(name, None) for name in ("Hunter's hartebeest", "non-human primate", "field vole")],
        *[(name, None) for name in ("forester kangaroo", "shepherd dog", "jaeger", "ghost bat")],
    ],
)
def test_category_of_a_name(name, expected):
    assert find_category(name) == expected


def test_person_label_without_a_box_blurs_the_whole_frame(empty_project):
    store_image(empty_project, make_detection("person", PERSON_BOX, confidence=0.12))
    summary = empty_project.import_labels("file,species\na/1.JPG,Human-Camera Trapper")
    assert summary.labels == {"person": 1}
    assert is_blurred(export_images(empty_project)["person"], OTHER_BOX)
    assert select_columns(export_package_table(empty_project, "media"), "filePublic") == [
        ("false",)
    ]
    assert select_columns(empty_project.export_table("labels"), "species") == [
        ("Human-Camera Trapper",)
    ]


@pytest.mark.parametrize(("count", "blurs_whole_frame"), [("", False), ("2", True)])
def test_person_label_blurs_the_whole_frame_if_a_person_has_no_box(
    empty_project, count, blurs_whole_frame
):
    store_image(empty_project, make_detection("person", PERSON_BOX))
    empty_project.import_labels(f"file,species,count\na/1.JPG,hiker,{count}")
    image = export_images(empty_project)["person"]
    assert is_blurred(image, PERSON_BOX)
    assert is_blurred(image, OTHER_BOX) == blurs_whole_frame


def test_person_word_stored_as_a_species_by_an_earlier_release_is_a_person(empty_project):
    media_id = store_image(empty_project)
    with open_for_writing(empty_project.state) as connection:
        action = begin_action(connection, "labels")
        add_labels(connection, action, {media_id: [Label("Gente")]})
        connection.execute(insert(species).values(name="Gente"))
        connection.commit()
    assert select_columns(empty_project.export_detections(), "category", "species") == [
        ("person", "")
    ]
    assert is_blurred(export_images(empty_project)["person"], OTHER_BOX)


def test_overridden_person_label_and_imported_person_box_stay_private(empty_project):
    media_id = store_image(empty_project, make_detection("animal", OTHER_BOX))
    prediction = {
        "filepath": "a/1.JPG",
        "prediction": "x;mammalia;primates;hominidae;homo;sapiens;human",
    }
    empty_project.import_labels(
        empty_project.write_file("net.json", json.dumps({"predictions": [prediction]}))
    )
    empty_project.import_labels("file,species\na/1.JPG,dog")
    with open_for_writing(empty_project.state) as connection:
        connection.execute(update(media).values(imported_boxes=[[0, "person", 0.5, *PERSON_BOX]]))
        regions = find_private_regions(connection, [media_id])
    assert regions == {media_id: [(0, WHOLE_FRAME), (0, PERSON_BOX)]}


def test_person_box_above_a_lowered_threshold_is_blurred(empty_project):
    store_image(empty_project, make_detection("person", PERSON_BOX, confidence=0.06))
    [path] = empty_project.write_export("images", min_confidence=0.05).glob("person/*")
    with Image.open(path) as image:
        assert is_blurred(image, PERSON_BOX)


def test_species_mapped_to_set_up_is_private_and_marked_in_the_package(empty_project):
    store_image(empty_project)
    empty_project.import_labels("file,species\na/1.JPG,whiteboard")
    edit_species(
        empty_project.load_config(),
        empty_project.write_file("species.csv", "species,maps_to\nwhiteboard,set-up"),
    )
    assert is_blurred(export_images(empty_project)["person"], OTHER_BOX)
    observations = export_package_table(empty_project, "observations")
    assert set(select_columns(observations, "observationType", "cameraSetupType")) == {
        ("human", "setup")
    }


def test_path_that_now_holds_another_image_is_not_exported_under_the_old_species(empty_project):
    store_image(empty_project, "fox")
    with open_for_writing(empty_project.state) as connection:
        old_file = connection.execute(files.select()).one()._asdict()
        connection.execute(update(files).values(present=False))
        new_file = old_file | {
            "id": None,
            "stat_signature": "2:2:2",
            "media_id": None,
            "failure": "damaged",
        }
        connection.execute(insert(files).values(new_file))
        connection.commit()
    assert select_columns(export_package_table(empty_project, "media"), "filePublic") == [
        ("false",)
    ]
    batch = json.loads(
        empty_project.write_export("megadetector", "out.json", species=["fox"]).read_text()
    )
    assert batch["images"] == []


def test_video_is_verified_by_content_before_it_is_copied_or_shown(empty_project):
    path = write_video(empty_project.source_directory / "a/1.AVI", [make_noise(0)] * 2)
    original = path.read_bytes()
    media_id = store_file(empty_project, "a/1.AVI", "fox")
    assert [copy.read_bytes() for copy in empty_project.write_export("images").glob("*/*")] == [
        original
    ]

    write_video(path, [make_noise(1)] * 2)
    with open_for_writing(empty_project.state) as connection:
        connection.execute(update(files).values(size=path.stat().st_size))
        assert render_frame(connection, media_id, 0, None, show_people=False) is None
    assert not list(empty_project.write_export("images").glob("*/*"))
    assert "Left out: 1 files whose original is not at hand." in empty_project.warnings
