import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from datetime import datetime, timedelta

import faiss
import pytest
from PIL import Image
from sqlalchemy import select, update

from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    open_for_reading,
    open_for_writing,
)
from camtrap.db.media import remove_media
from camtrap.db.schema import days, embeddings, media
from camtrap.domain.imported_boxes import ImportedBox
from camtrap.models.weights import DetectorWeights
from camtrap.pipeline.factory import Detector, open_pipeline
from camtrap.services.corrections import MediaSelection, correct_media
from camtrap.services.status import get_status
from tests.support.commands import assert_same_export, wait_until
from tests.support.images import CAT_BOX, backdate_file, make_scene, save_image
from tests.support.video import generate_footage, write_video


def save_burst(directory, first_index=0):
    for index in range(first_index, first_index + 3):
        cat = (0.1 + 0.1 * (index % 3), 0.5, 0.12, 0.14)
        save_image(make_scene(index, cat), directory / f"IMG_{index}.JPG", index)


def select_columns(rows, *columns):
    return [tuple(row[name] for name in columns) for row in rows]


def test_images_are_exported_with_camera_time_and_box(project):
    save_image(make_scene(0, CAT_BOX), project.source_directory / "north/DCIM/100RECNX/IMG_1.JPG")
    save_image(make_scene(1), project.source_directory / "south/IMG_1.JPG", None)
    project.run()
    cat, blank = project.export_detections()
    assert select_columns([cat, blank], "camera", "file", "captured_at", "category", "status") == [
        ("north", "north/DCIM/100RECNX/IMG_1.JPG", "2024-05-01T12:00:00", "animal", "final"),
        ("south", "south/IMG_1.JPG", "", "blank", "final"),
    ]
    box = [float(cat[name]) for name in ("x", "y", "width", "height")]
    assert box == pytest.approx(CAT_BOX, abs=0.08)
    assert f"Camera north, files: 1 in {project.source_directory}" in project.messages


def test_a_second_run_does_nothing(project):
    save_burst(project.source_directory / "a")
    (project.source_directory / "a/empty.JPG").touch()
    assert project.run() == 4

    def dump_database():
        with closing(sqlite3.connect(project.state / DATABASE_FILE_NAME)) as connection:
            return sorted(line for line in connection.iterdump() if "activity" not in line)

    before = dump_database()
    assert project.run() == 0
    assert dump_database() == before


def test_a_damaged_file_is_reported_and_read_again_once_repaired(project):
    content = save_image(make_scene(0, CAT_BOX), project.source_directory / "a/1.JPG").read_bytes()
    (project.source_directory / "a/1.JPG").write_bytes(content[: len(content) // 2])
    backdate_file(project.source_directory / "a/1.JPG")
    save_image(make_scene(1), project.source_directory / "a/2.JPG")
    (project.source_directory / "a/3.JPG").symlink_to("nowhere")
    project.run()
    assert select_columns(project.export_detections(), "category") == [
        ("unreadable",),
        ("blank",),
        ("unreadable",),
    ]
    assert "cut short" in project.export_detections()[0]["failure"]
    (project.source_directory / "a/1.JPG").write_bytes(content)
    (project.source_directory / "a/3.JPG").unlink()
    project.run()
    assert select_columns(project.export_detections(), "category") == [("animal",), ("blank",)]


def test_run_waits_for_a_file_that_is_still_being_written(project):
    content = save_image(make_scene(), project.root / "complete.JPG").read_bytes()

    def write_slowly(file):
        with file:
            for start in range(100, len(content), len(content) // 8):
                time.sleep(0.1)
                file.write(content[start : start + len(content) // 8])

    file = (project.source_directory / "1.JPG").open("wb", buffering=0)
    file.write(content[:100])
    writer = threading.Thread(target=write_slowly, args=[file])
    writer.start()
    assert project.run() == 1
    writer.join()
    assert select_columns(project.export_detections(), "category") == [("blank",)]


def test_copies_make_one_record_under_the_original_path(project):
    save_burst(project.source_directory / "b")
    project.run()
    before = project.export_detections(0)
    shutil.copytree(project.source_directory / "b", project.source_directory / "a")
    project.run()
    assert_same_export(before, project.export_detections(0))
    assert len(project.export_megadetector()["images"]) == 6


def test_paths_follow_a_renamed_camera_and_a_renamed_source(project):
    save_burst(project.source_directory / "a")
    (project.source_directory / "a/empty.JPG").touch()
    project.run()
    before = select_columns(project.export_image_rows(), "media_id")[:3]
    (project.source_directory / "a").rename(project.source_directory / "z")
    project.run()
    assert select_columns(project.export_image_rows(), "camera") == [("z",)] * 4
    moved = project.source_directory.rename(project.root / "moved")
    project.run(moved)
    assert select_columns(project.export_image_rows(), "source") == [(str(moved),)] * 4
    assert select_columns(project.export_image_rows(), "media_id")[:3] == before


def test_a_completed_upload_keeps_its_corrections_labels_and_imported_boxes(project):
    path = write_video(project.source_directory / "a/1.AVI", generate_footage(3))
    complete = path.read_bytes()
    path.write_bytes(complete[: len(complete) // 2])
    backdate_file(path)
    project.run(file_times=True)
    correct_media(project.load_config(), MediaSelection("a"), project, shift="-12h", new_camera="b")
    project.import_labels("file,species\n1.AVI,fox")
    boxes = [ImportedBox(0, "animal", 0.9, *CAT_BOX)]
    with open_for_writing(project.state) as connection:
        connection.execute(update(media).values(imported_boxes=boxes))
        connection.commit()
    path.write_bytes(complete)
    backdate_file(path)
    project.run(file_times=True)
    row = project.export_detections()[0]
    raw_time, shifted = (
        datetime.fromisoformat(row[name]) for name in ("raw_captured_at", "captured_at")
    )
    assert (row["camera"], row["species"], raw_time - shifted) == ("b", "fox", timedelta(hours=12))
    with open_for_reading(project.state) as connection:
        stored = connection.execute(select(media)).one()
    assert (stored.imported_boxes, stored.first_stage) == (boxes, project.detector.proposer.version)


def test_nothing_is_lost_when_a_name_is_reused_or_a_card_is_taken_out(project):
    save_image(make_scene(0, CAT_BOX), project.source_directory / "a/1.JPG")
    project.run()
    save_image(make_scene(1), project.source_directory / "a/1.JPG", 9999)
    project.run()
    (project.source_directory / "a").rename(project.root / "away")
    project.run()
    assert sorted(select_columns(project.export_detections(), "category")) == [
        ("animal",),
        ("blank",),
    ]
    [entry] = project.export_megadetector()["images"]
    assert all(detection["conf"] < 0.3 for detection in entry["detections"])
    (project.root / "away").rename(project.source_directory / "a")
    assert project.run() == 0


def test_correcting_the_tags_of_an_image_corrects_its_time_and_boxes(project):
    sideways = make_scene(0, CAT_BOX).transpose(Image.Transpose.ROTATE_90)
    save_image(sideways, project.source_directory / "1.JPG")
    project.run()
    save_image(sideways, project.source_directory / "1.JPG", 3600, orientation=6)
    project.run()
    [row] = project.export_detections()
    assert row["captured_at"] == "2024-05-01T13:00:00"
    assert (float(row["x"]), float(row["y"])) == pytest.approx(CAT_BOX[:2], abs=0.08)


def test_regrouping_reads_no_image_and_equals_a_fresh_run(project, create_project):
    save_burst(project.source_directory / "a")
    save_burst(project.source_directory / "b", 3)
    project.run()
    assert project.run(camera="one") == 0
    baseline = create_project()
    baseline.run(project.source_directory, camera="one")
    assert_same_export(project.export_detections(0), baseline.export_detections(0))


def test_context_is_remembered_and_changes_without_the_images(project):
    save_burst(project.source_directory / "a")

    def list_files_changed_by_memory():
        rows = [row for row in project.export_detections(0) if row["confidence"]]
        return {row["file"] for row in rows if row["confidence"] != row["single_frame_confidence"]}

    project.run(context="none")
    project.run()
    assert get_status(project.load_config()).context == "none"
    assert not list_files_changed_by_memory()
    shutil.rmtree(project.source_directory / "a")
    project.run(context="past")
    assert list_files_changed_by_memory() == {"a/IMG_1.JPG", "a/IMG_2.JPG"}
    project.run(context="full")
    assert len(list_files_changed_by_memory()) == 3


def test_results_are_provisional_at_once_and_an_export_finalizes_them(project, create_project):
    save_burst(project.source_directory / "a")
    with project.run_daemon():
        wait_until(lambda: project.get_status().media_count == 3)
    assert get_status(project.load_config()).provisional_count == 3
    baseline = create_project()
    baseline.run(project.source_directory)
    project.state = shutil.copytree(project.state, project.root / "copied state")
    assert_same_export(project.export_detections(0), baseline.export_detections(0))


def test_a_frame_that_changes_while_it_is_being_scored_gets_no_stale_result(project):
    save_burst(project.source_directory / "a")
    project.run()
    with open_pipeline(project.load_config(), project, project.detector) as pipeline:
        scorer = pipeline.scorer
        writer = pipeline.writer
        [day] = writer.run_with_connection(
            lambda connection: connection.scalars(select(days.c.day)).all()
        )
        frame_keys = writer.run_transaction(scorer.bank.list_frame_keys, "a", day)
        removed_key, *remaining_keys = frame_keys
        result = scorer.score_input(
            writer.run_transaction(scorer.load_final_input, "a", frame_keys)
        )
        writer.run_transaction(scorer.bank.remove_frame, "a", removed_key)
        writer.run_with_connection(remove_media, removed_key)
        writer.run_transaction(scorer.apply_scoring_result, result)
        stored = writer.run_with_connection(
            lambda connection: connection.execute(select(embeddings)).all()
        )
    assert {row.media_id for row in stored} == set(remaining_keys)
    assert removed_key not in str(stored)


def test_new_weights_read_the_originals_again_and_keep_results_for_missing_ones(project):
    save_burst(project.source_directory / "a")
    project.run()
    missing_rows = [row for row in project.export_detections(0) if row["file"] == "a/IMG_0.JPG"]
    (project.source_directory / "a/IMG_0.JPG").unlink()
    weights = DetectorWeights.load()
    weights.first_stage.embedding_version = None
    weights.first_stage.full_frame_head.predict[-1].bias[0] += 1
    weights.save(project.root / "new.safetensors")
    project.detector = Detector.load(
        project.load_config(weights=project.root / "new.safetensors", device="cpu")
    )
    assert project.run() == 2
    assert project.run() == 0
    assert [
        row for row in project.export_detections(0) if row["file"] == "a/IMG_0.JPG"
    ] == missing_rows


def test_an_image_with_very_many_copies_is_still_one_record(project):
    original = save_image(make_scene(), project.source_directory / "b/0.JPG")
    project.run()
    for index in range(150):
        os.link(original, project.source_directory / f"{150 - index:03}.JPG")
    project.run()
    assert select_columns(project.export_detections(), "file") == [("b/0.JPG",)]


def test_faiss_and_torch_share_a_process_without_an_override_or_spare_threads(project):
    save_burst(project.source_directory / "a")
    save_image(make_scene(5), project.source_directory / "a/later.JPG", 9000)
    with project.run_daemon() as pipeline:
        wait_until(lambda: project.get_status().media_count == 4)
        project.export_detections()
        assert pipeline.writer.run_transaction(faiss.omp_get_max_threads) == 1
    assert "KMP_DUPLICATE_LIB_OK" not in os.environ


def test_a_name_that_is_not_text_still_works(project):
    save_image(make_scene(), project.source_directory / os.fsdecode(b"caf\xe9/\xff.JPG"))
    save_image(make_scene(1), project.source_directory / "北/é.JPG")
    assert (project.run(), project.run()) == (2, 0)
    assert select_columns(project.export_detections(), "file") == [
        (r"caf\xe9/\xff.JPG",),
        ("北/é.JPG",),
    ]
    assert all(
        (project.source_directory / entry["file"]).exists()
        for entry in project.export_megadetector()["images"]
    )
