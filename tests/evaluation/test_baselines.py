from dataclasses import replace
from datetime import timedelta

import pytest

from camtrap.domain.detections import Detection
from camtrap.evaluation.baselines import average_bursts, remove_repeat_detections
from camtrap.evaluation.metrics import ImageResult
from camtrap.training.datasets import load_dataset

ROCK, FOX = (Detection("animal", 0.6, 0.6, (x, 0, 0.2, 0.2)) for x in (0, 0.5))


@pytest.fixture(scope="module")
def image(dataset_directory):
    return load_dataset(dataset_directory).images[1]


def make_rock_result(image, day_offset):
    return ImageResult(replace(image, time=image.time + timedelta(days=day_offset)), [ROCK])


def test_a_box_is_removed_from_its_twentieth_repeat(image):
    results = [make_rock_result(image, day_offset) for day_offset in range(1, 20)]
    assert remove_repeat_detections(results) == results
    filtered = remove_repeat_detections([*results, ImageResult(image, [ROCK, FOX])])
    assert [result.detections for result in filtered[-2:]] == [[], [FOX]]


def test_confidences_are_averaged_within_a_burst_only(image):
    results = [ImageResult(image, [FOX]), ImageResult(image, []), make_rock_result(image, 1)]
    confidences = [result.animal_confidence for result in average_bursts(results)]
    assert confidences == pytest.approx([0.3, 0.3, 0.6])
