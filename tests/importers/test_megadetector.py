"""MegaDetector's JSON, as boxes and as labels."""

import json

from camtrap.importers.megadetector import read_batch_boxes
from camtrap.importers.registry import read_labels
from tests.support.label_files import DETECTION, write_batch


def test_whole_image_results_and_unknown_categories_are_not_detections(empty_project):
    detections = [
        {"category": "0", "label": "whole_image_classification", "conf": 1, "bbox": [0, 0, 1, 1]},
        DETECTION | {"bbox": [0, 0, 1, 1]},
        *(DETECTION | {"category": category} for category in "14569"),
    ]
    categories = {"1": "animal", "4": "Car", "5": "hiker", "6": "unknown"}
    image = {"file": "1.JPG", "detections": detections}
    [entry], skipped = read_batch_boxes(
        write_batch(empty_project, image, detection_categories=categories)
    )
    assert [box.category for box in entry.boxes] == ["animal", "vehicle", "person"]
    assert skipped == {
        "results for a whole image": 2,
        "boxes of the unknown category 'unknown'": 1,
        "boxes of the unknown category '9'": 1,
    }


def test_classified_person_box_is_a_person_and_a_whole_image_class_has_no_box(empty_project):
    classified = DETECTION | {"classifications": [["0", 0.9]]}
    detections = [classified | {"category": "2"}, classified | {"bbox": [0, 0, 1, 1]}]
    image = {"file": "1.JPG", "detections": detections}
    rows = read_labels(
        write_batch(empty_project, image, classification_categories={"0": "bear"})
    ).rows
    assert [(row.label.name, bool(row.label.box)) for row in rows] == [
        ("person", True),
        ("bear", False),
    ]


def test_speciesnet_detections_are_read_as_boxes(empty_project):
    prediction = {"filepath": "1.JPG", "prediction": "fox", "detections": [DETECTION]}
    path = empty_project.write_file("results.json", json.dumps({"predictions": [prediction]}))
    [entry], _ = read_batch_boxes(path)
    # The stored form, which released states hold too.
    assert json.dumps(entry.boxes) == '[[0, "animal", 0.97, 0.7, 0.1, 0.1, 0.1]]'
