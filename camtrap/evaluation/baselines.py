"""Two rule-based uses of a camera's other frames, as baselines for attention."""

from collections import defaultdict
from statistics import fmean

import torch
from torchvision.ops import box_convert, box_iou

from camtrap.domain.boxes import Box
from camtrap.domain.detections import Detection
from camtrap.domain.sequences import TRIGGER_GAP_SECONDS
from camtrap.evaluation.metrics import ImageResult, group_frames

_MIN_REPEAT_CONFIDENCE, _MIN_REPEAT_IOU, _MIN_REPEAT_COUNT = 0.1, 0.9, 20


def average_bursts(results: list[ImageResult]) -> list[ImageResult]:
    """Scale every frame's animal confidences so that its highest equals the burst's mean."""
    averaged = []
    for burst in group_frames(results, TRIGGER_GAP_SECONDS):
        mean = fmean(result.animal_confidence for result in burst)
        for result in burst:
            highest = result.animal_confidence
            detections = [
                detection._replace(confidence=detection.confidence * mean / highest)
                if detection.category == "animal"
                else detection
                for detection in result.detections
            ]
            if mean and not highest:
                detections.append(Detection("animal", mean, 0, Box(0, 0, 1, 1)))
            averaged.append(ImageResult(result.image, detections))
    return averaged


def remove_repeat_detections(results: list[ImageResult]) -> list[ImageResult]:
    """Apply MegaDetector's repeat detection elimination, without its manual review."""
    groups = defaultdict(list)
    for image, detections in results:
        for detection in detections:
            if detection.confidence >= _MIN_REPEAT_CONFIDENCE:
                groups[image.camera or image.path, detection.category].append(detection)
    repeated_ids: set[int] = set()
    for group in groups.values():
        boxes = box_convert(torch.tensor([detection.box for detection in group]), "xywh", "xyxy")
        counts = [(box_iou(chunk, boxes) >= _MIN_REPEAT_IOU).sum(1) for chunk in boxes.split(256)]
        for detection, count in zip(group, torch.cat(counts).tolist(), strict=True):
            if count >= _MIN_REPEAT_COUNT:
                repeated_ids.add(id(detection))
    return [
        ImageResult(image, [box for box in detections if id(box) not in repeated_ids])
        for image, detections in results
    ]
