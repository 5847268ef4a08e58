import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from camtrap.domain.detections import Detection
from camtrap.errors import CamtrapError
from camtrap.evaluation.coco import require_pycocotools
from camtrap.evaluation.metrics import ImageResult, compute_metrics
from camtrap.training.datasets import load_dataset
from tests.support.datasets import get_cat_box


def make_result(image, *confidences, box=(0.9, 0.9, 0.1, 0.1)):
    return ImageResult(image, [Detection("animal", value, value, box) for value in confidences])


def test_metrics_of_a_worked_example(dataset_directory):
    blank, cat = load_dataset(dataset_directory).images[:2]
    vehicle = replace(cat, labels=frozenset({"vehicle"}), target=blank.target, time=None)
    results = [make_result(blank, 0.01 * index) for index in range(21)]  # 5% exceed 0.19.
    results += [make_result(cat, 0.9, box=get_cat_box(1)), make_result(cat, 0.8)]
    results += [make_result(cat, 0.18), make_result(cat), make_result(vehicle)]
    assert compute_metrics(results, 0.195) == pytest.approx(
        {
            "animal AP50": 100 * 26 / 101,
            "missed": 50,
            "animal frames kept": 50,
            "false alarms": 100 / 21,
            "animal bursts kept": 100,
            "animal events kept": 100,
            "exact counts": 50,
            "calibration error": 100 * (0.1 + 0.8 + 0.18 + sum(range(10, 21)) / 100) / 14,
        }
    )


def test_one_event_can_have_a_missed_burst_and_a_false_burst(dataset_directory):
    blank, cat = load_dataset(dataset_directory).images[:2]
    later_cat = replace(cat, time=cat.time + timedelta(minutes=5))
    later_blank = replace(blank, time=cat.time + timedelta(minutes=10))
    results = [make_result(cat, 0.9, 0.5), make_result(later_cat), make_result(later_blank, 0.3)]
    metrics = compute_metrics(results, 0.2)
    assert (metrics["animal bursts kept"], metrics["animal events kept"]) == (50, 100)
    assert (metrics["false bursts"], metrics["exact counts"]) == (100, 0)


def test_a_missing_pycocotools_is_reported_only_for_boxes(dataset_directory, monkeypatch):
    blank, cat = load_dataset(dataset_directory).images[:2]
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    require_pycocotools([blank])
    with pytest.raises(CamtrapError, match=r"camtrap\[train\]"):
        require_pycocotools([blank, cat])
