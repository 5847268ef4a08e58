"""COCO's average precision at IoU 0.5, computed by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from camtrap.domain.detections import CATEGORIES, Detection
from camtrap.errors import CamtrapError
from camtrap.training.datasets import LabeledImage


class Outcome(NamedTuple):
    """One prediction, for measuring calibration."""

    confidence: float
    is_correct: bool


class Matches(NamedTuple):
    """The result of matching the detections of one category."""

    average_precision: float
    outcomes: list[Outcome]


def require_pycocotools(images: Sequence[LabeledImage]) -> None:
    """Raise CamtrapError if `images` have boxes and pycocotools is not installed."""
    if any(len(image.target.boxes) for image in images) and not find_spec("pycocotools"):
        raise CamtrapError(
            "evaluating boxes needs pycocotools, from the `train` extra: "
            "pip install 'camtrap[train]'"
        )


def match_detections(
    results: Sequence[tuple[LabeledImage, list[Detection]]], category: str
) -> Matches | None:
    """Evaluate `category` on the images where it is exhaustive. Return None if it has no box."""
    category_index = CATEGORIES.index(category)
    expected, predicted = [], []
    for image_id, (image, detections) in enumerate(results):
        if not image.target.is_exhaustive[category_index]:
            continue
        target = image.target.select_boxes(image.target.categories == category_index)
        for box, is_ignored in zip(target.boxes, target.is_ignored, strict=True):
            bbox = [*box[:2].tolist(), *(box[2:] - box[:2]).tolist()]
            expected.append({"image_id": image_id, "bbox": bbox, "iscrowd": int(is_ignored)})
        predicted += [
            {"image_id": image_id, "bbox": list(detection.box or ()), "score": detection.confidence}
            for detection in detections
            if detection.category == category
        ]
    if all(annotation["iscrowd"] for annotation in expected):
        return None
    evaluation = _run_evaluation(expected, predicted, len(results))
    image_reports: list[Any] = list(filter(None, evaluation.evalImgs))
    outcomes = [
        Outcome(score, is_correct=bool(match))
        for report in image_reports
        for score, match, is_ignored in zip(
            report["dtScores"], report["dtMatches"][0], report["dtIgnore"][0], strict=True
        )
        if not is_ignored
    ]
    return Matches(float(evaluation.eval["precision"].mean()), outcomes)


def _run_evaluation(
    expected: list[dict[str, Any]], predicted: list[dict[str, Any]], image_count: int
) -> Any:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def build_index(annotations: list[dict[str, Any]]) -> Any:
        index: Any = COCO()
        index.dataset = {
            "images": [{"id": image_id} for image_id in range(image_count)],
            "categories": [{"id": 1}],
            "annotations": [
                {"id": annotation_id, "category_id": 1, "area": 1, **annotation}
                for annotation_id, annotation in enumerate(annotations, 1)
            ],
        }
        index.createIndex()
        return index

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(build_index(expected), build_index(predicted), "bbox")
        evaluation.params.iouThrs = np.array([0.5])
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation
