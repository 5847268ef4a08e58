"""Blank labels, from their import to the exported rows."""

from tests.support.commands import run_camtrap
from tests.support.images import CAT_BOX, make_scene, paste_cat, save_image

HOUR = 3600


def test_blank_label_applies_to_the_same_object_at_the_same_camera_only(project):
    for name, number in (("a/0", 0), ("a/1", 3), ("b/2", 6)):
        save_image(
            make_scene(number, CAT_BOX), project.source_directory / f"{name}.JPG", HOUR * number
        )
    save_image(
        make_scene(3, (0.55, 0.1, 0.4, 0.45)), project.source_directory / "a/3.JPG", 9 * HOUR
    )
    project.run()
    assert {row["category"] for row in project.export_detections()} == {"animal"}
    project.import_labels("file,species\n0.JPG,blank")
    save_image(make_scene(12, CAT_BOX), project.source_directory / "a/4.JPG", 12 * HOUR)
    project.run()
    assert [row["category"] for row in project.export_detections()] == [
        "blank",
        "blank",
        "animal",
        "blank",
        "animal",
    ]


def test_blank_label_spares_an_animal_that_returns_and_counts_changed_frames(project):
    x, y, width, height = CAT_BOX
    save_image(make_scene(0, CAT_BOX), project.source_directory / "a/0_labelled.JPG")
    save_image(make_scene(3, CAT_BOX), project.source_directory / "a/1_static.JPG", 5 * HOUR)
    shifted = paste_cat(make_scene(6), (x + 0.025, y - 0.025, width, height))
    save_image(shifted, project.source_directory / "a/2_shifted.JPG", 10 * HOUR)
    project.run()
    assert [row["category"] for row in project.export_detections()] == ["animal"] * 3

    labels = project.write_file("labels.csv", "file,species\n0_labelled.JPG,empty")
    output = run_camtrap("teach", labels, "--state", project.state).stdout

    assert [row["category"] for row in project.export_detections()] == ["blank", "blank", "animal"]
    assert "frames changed by the blank labels: 1." in output
