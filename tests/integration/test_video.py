import shutil

import pytest

from tests.support.images import backdate_file, make_scene, save_image
from tests.support.video import generate_footage, write_video


@pytest.mark.parametrize("extension", ["AVI", "mp4", "MOV", "asf"])
def test_video_detections_have_offsets_and_frame_numbers(project, extension):
    write_video(project.source_directory / f"a/1.{extension}", generate_footage(8, visits=[4]))
    write_video(project.source_directory / f"a/2.{extension}", generate_footage(3, seed=1))
    project.run()
    *cats, blank = project.export_detections()
    assert {row["category"] for row in cats} == {"animal"}
    assert all(4 <= float(row["offset_seconds"]) < 6 for row in cats)
    assert all(int(row["frame_number"]) == round(5 * float(row["offset_seconds"])) for row in cats)
    assert any(row["confidence"] != row["single_frame_confidence"] for row in cats)
    assert (blank["category"], blank["offset_seconds"], blank["captured_at"]) == ("blank", "", "")
    entry = project.export_megadetector()["images"][0]
    assert entry["frame_rate"] == pytest.approx(5)
    assert {detection["frame_number"] for detection in entry["detections"]} <= {
        *entry["frames_processed"]
    }
    assert not {5, 10, 15} & {*entry["frames_processed"]}, "the gate skips the motionless start"


def test_partial_upload_and_copy_of_a_video_leave_one_record(project):
    path = write_video(project.source_directory / "a/1.AVI", generate_footage(6, visits=[4]))
    complete = path.read_bytes()
    path.write_bytes(complete[: len(complete) // 2])
    backdate_file(path)
    project.run()
    assert [row["category"] for row in project.export_detections()] == ["blank"]
    path.write_bytes(complete)
    backdate_file(shutil.copy(backdate_file(path), project.source_directory / "a/2.AVI"))
    project.run()
    assert {(row["file"], row["category"]) for row in project.export_detections()} == {
        ("a/1.AVI", "animal")
    }


# Loaded by seconds decoder's process. It aborts on one file, as native code might.
CRASHING_SITECUSTOMIZE = """
import os, sys
def abort_on_open(event, arguments):
    if event == "open" and str(arguments[0]).endswith("fatal.AVI"):
        os.abort()
sys.addaudithook(abort_on_open)
"""


def test_file_that_crashes_the_decoder_is_marked_unreadable(project, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(CRASHING_SITECUSTOMIZE)
    monkeypatch.syspath_prepend(tmp_path)
    write_video(project.source_directory / "a/fatal.AVI", generate_footage(1))
    for number in range(4):
        save_image(make_scene(number), project.source_directory / f"a/g{number}.JPG")
    project.run()
    fatal, *others = project.export_detections()
    assert "crashed the decoder" in fatal["failure"]
    assert [row["category"] for row in others] == ["blank"] * 4
    assert project.run() == 0


# Each is loaded by the decoder's process, and breaks it for every video.
MACHINE_FAULTS = {
    "missing library": "import sys; sys.modules['av'] = None",
    "incompatible library": "import av; del av.time_base",
    "killed worker": "import av, os; av.open = lambda *_, **__: os.kill(os.getpid(), 9)",
    "crashing library": "import av, os; av.open = lambda *_, **__: os.abort()",
    "no memory": "import av; av.open = lambda *_, **__: av.error.err_check(-12)",
}


@pytest.mark.parametrize("fault", MACHINE_FAULTS)
def test_a_fault_of_the_machine_is_not_blamed_on_a_file(project, tmp_path, monkeypatch, fault):
    (tmp_path / "sitecustomize.py").write_text(MACHINE_FAULTS[fault])
    write_video(project.source_directory / "a/1.AVI", generate_footage(0.2))
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        project.run()
    assert "fault of this machine" in project.export_detections()[0]["failure"]
    assert project.run() == 1
    assert [row["category"] for row in project.export_detections()] == ["blank"]
