"""The ways that memory can go wrong, each on a constructed camera and with the shipped weights."""

from random import Random

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from skimage import data

from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.services.confirmation import confirm_static_object, list_static_objects
from camtrap.services.labels import undo_labels
from tests.support.images import SIZE, make_background, paste_cat, save_image

HOUR, DAY = 3600, 86_400
SPOT = (0.1, 0.5, 0.3, 0.32)
ELSEWHERE = (0.6, 0.2, 0.3, 0.32)


def save_frame(project, name, seconds, image):
    """Under its own light and grain, and in grey by night."""
    random = Random(seconds)
    if 6 * HOUR < seconds % DAY < 18 * HOUR:
        image = ImageOps.grayscale(image).convert("RGB")
    image = ImageEnhance.Brightness(image).enhance(random.uniform(0.8, 1.1))
    grain = np.random.default_rng(seconds).normal(0, 2, (image.height, image.width, 1))
    image = Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))
    save_image(
        image, project.source_directory / f"camera/{name}-{seconds:08}.JPG", seconds, quality=90
    )


def get_scores(project, name, box, column="confidence"):
    """For each image called `name`, its best animal near `box`."""
    best = {}
    for row in project.export_detections(0):
        if row["file"].startswith(f"camera/{name}-"):
            near = row["category"] == "animal" and abs(float(row["x"]) - box[0]) < 0.15
            best[row["file"]] = max(best.get(row["file"], 0), float(row[column]) if near else 0)
    return np.array(list(best.values()))


def shift_box(box, seconds, amount):
    random = Random(seconds)
    return tuple(edge + random.uniform(-amount, amount) for edge in box)


def test_a_decoy_that_stands_for_days_goes_and_a_passing_animal_stays(project):
    statue = paste_cat(make_background(), SPOT)
    for number in range(24):
        save_frame(project, "blank", number * 10 * HOUR, statue)
    for second in range(3):
        box = (0.55 + 0.05 * second, *ELSEWHERE[1:])
        save_frame(project, "visit", 4 * DAY + HOUR + second, paste_cat(statue, box, mirrored=True))
    project.run()
    assert get_scores(project, "blank", SPOT).max() < DEFAULT_THRESHOLD
    assert get_scores(project, "visit", ELSEWHERE).min() > DEFAULT_THRESHOLD
    project.export_detections()
    assert any("never move, and are left out: 1." in remark for remark in project.warnings)

    [decoy] = list_static_objects(project.load_config())
    action = confirm_static_object(project.load_config(), decoy.id, "blank")
    assert get_scores(project, "blank", SPOT).max() < DEFAULT_THRESHOLD
    assert not list_static_objects(project.load_config())
    undo_labels(project.load_config(), action)
    action = confirm_static_object(project.load_config(), decoy.id, "wildcat")
    assert get_scores(project, "blank", SPOT).min() == 1
    assert not list_static_objects(project.load_config())
    undo_labels(project.load_config(), action)

    project.run(context="none")
    assert np.median(get_scores(project, "blank", SPOT)) > DEFAULT_THRESHOLD, (
        "the decoy must fool a frame"
    )


def test_an_animal_that_sleeps_in_one_spot_for_hours_is_kept(project):
    for seconds in range(0, 8 * HOUR, 900):
        save_frame(project, "asleep", 3 * DAY + seconds, paste_cat(make_background(), SPOT))
    project.run()
    assert get_scores(project, "asleep", SPOT).min() > DEFAULT_THRESHOLD, "with no other image"
    for number in (0, 1, 2, 3, 4, 5, 9, 10, 11, 12):
        save_frame(project, "blank", number * 11 * HOUR + 1, make_background())
    project.run()
    assert get_scores(project, "asleep", SPOT).min() > DEFAULT_THRESHOLD
    assert get_scores(project, "blank", SPOT).max() < DEFAULT_THRESHOLD


@pytest.mark.parametrize(
    ("empty_days", "pose_shift"), [([0, 13], 0), ([], 0.004)], ids=["comes and goes", "shifts"]
)
def test_an_animal_that_rests_for_ten_days_is_exported(project, empty_days, pose_shift):
    for day in empty_days:
        save_frame(project, "night", day * DAY, ImageOps.invert(make_background()))
    for seconds in range(2 * DAY, 12 * DAY + 1, 10 * HOUR):
        save_frame(
            project,
            "resting",
            seconds,
            paste_cat(make_background(), shift_box(SPOT, seconds, pose_shift)),
        )
    project.run()
    exported = {row["file"] for row in project.export_detections() if row["category"] == "animal"}
    assert exported == {
        f"camera/{path.name}" for path in project.source_directory.glob("camera/resting-*")
    }
    assert not list_static_objects(project.load_config())


def test_an_animal_that_returns_to_one_spot_daily_is_kept(project):
    for day in range(14):
        save_frame(
            project, "perched", day * DAY, paste_cat(make_background(), shift_box(SPOT, day, 0.01))
        )
        save_frame(project, "blank", day * DAY + (3 + day) * HOUR, make_background())
    project.run()
    assert get_scores(project, "perched", SPOT).min() > DEFAULT_THRESHOLD
    assert get_scores(project, "blank", SPOT).max() < DEFAULT_THRESHOLD


def test_one_confident_answer_does_not_spread_to_its_burst_or_its_camera(project):
    """Memory cannot tell a confident mistake from an animal, so neither may spread."""
    for seconds in [*range(0, 6 * DAY, 9 * HOUR), *(DAY + n for n in (1, 2, 4, 5))]:
        save_frame(project, "blank", seconds, make_background())
    save_frame(project, "sure", DAY + 3, paste_cat(make_background(), SPOT))
    project.run()
    assert get_scores(project, "sure", SPOT, "single_frame_confidence") > 0.7
    assert [row["category"] for row in project.export_detections()].count("animal") == 1


def test_a_decoy_stops_counting_once_the_camera_has_moved(project):
    for number in range(24):
        save_frame(project, "blank", number * 10 * HOUR, paste_cat(make_background(), SPOT))
    gravel = ImageOps.colorize(Image.fromarray(data.gravel()), "#302010", "#d0b080").resize(SIZE)
    save_frame(project, "moved", 10 * DAY, gravel)
    save_frame(project, "visit", 10 * DAY + 2 * HOUR, paste_cat(gravel, SPOT))
    project.run()
    assert get_scores(project, "visit", SPOT) > DEFAULT_THRESHOLD
    assert [row["category"] for row in project.export_detections() if "moved" in row["file"]] == [
        "blank"
    ]


def test_the_change_to_infrared_or_to_white_flash_raises_no_false_alarm(project):
    for minute in range(-6, 6):
        save_frame(project, "dusk", 6 * HOUR + 20 * minute, make_background())
    save_image(
        ImageEnhance.Brightness(make_background()).enhance(1.6),
        project.source_directory / "camera/flash.JPG",
        7 * HOUR,
    )
    project.run()
    assert {row["category"] for row in project.export_detections()} == {"blank"}
