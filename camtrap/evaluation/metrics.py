"""Metrics that compare detections with annotations."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import numpy as np

from camtrap.domain.detections import CATEGORIES, Detection
from camtrap.domain.sequences import EVENT_GAP_SECONDS, TRIGGER_GAP_SECONDS, split_by_gap
from camtrap.evaluation.coco import Outcome, match_detections
from camtrap.training.datasets import ANIMAL_INDEX, EMPTY_LABEL, LabeledImage
from camtrap.utils.time import datetime_to_seconds

# The many boxes below this confidence are nearly all false, and would dilute the calibration error.
_MIN_CALIBRATION_CONFIDENCE = 0.1


class ImageResult(NamedTuple):
    """An image and the model's output for it."""

    image: LabeledImage
    detections: list[Detection]

    @property
    def animal_confidence(self) -> float:
        """The highest confidence of an animal, or 0."""
        return max(
            (box.confidence for box in self.detections if box.category == "animal"), default=0
        )


def compute_metrics(results: Sequence[ImageResult], threshold: float) -> dict[str, float]:
    """Return every metric that the annotations allow, in percent, by its name in the output."""
    metrics, box_outcomes = {}, []
    for category in CATEGORIES:
        if matches := match_detections(results, category):
            metrics[f"{category} AP50"] = matches.average_precision
            box_outcomes += [
                outcome
                for outcome in matches.outcomes
                if outcome.confidence >= _MIN_CALIBRATION_CONFIDENCE
            ]
    animal_scores, blank_scores = _score_groups([[result] for result in results])
    if animal_scores and blank_scores:
        cutoff = np.quantile(blank_scores, 0.95)
        metrics["missed"] = fmean(score <= cutoff for score in animal_scores)
    timed = [result for result in results if result.image.time and result.image.camera]
    burst_scores = _score_groups(list(group_frames(timed, TRIGGER_GAP_SECONDS)))
    event_scores = _score_groups(list(group_frames(timed, EVENT_GAP_SECONDS)))
    for names, score_lists in (
        (("animal frames kept", "false alarms"), (animal_scores, blank_scores)),
        (("animal bursts kept", "false bursts"), burst_scores),
        (("animal events kept", "false events"), event_scores),
    ):
        for name, scores in zip(names, score_lists, strict=True):
            if scores:
                metrics[name] = fmean(score >= threshold for score in scores)
    if count_checks := list(_check_counts(results, threshold)):
        metrics["exact counts"] = fmean(count_checks)
    if box_outcomes:
        metrics["calibration error"] = _compute_calibration_error(box_outcomes)
    elif animal_scores and blank_scores:
        frame_outcomes = [Outcome(score, is_correct=True) for score in animal_scores]
        frame_outcomes += [Outcome(score, is_correct=False) for score in blank_scores]
        metrics["calibration error"] = _compute_calibration_error(frame_outcomes)
    return {name: 100 * value for name, value in metrics.items()}


def group_frames(
    results: Sequence[ImageResult], max_gap_seconds: int
) -> Iterator[list[ImageResult]]:
    """Yield every camera's frames in time order, split at gaps longer than `max_gap_seconds`.

    An image without a camera or a time is a group of its own.
    """

    def get_timestamp(result: ImageResult) -> int | None:
        return datetime_to_seconds(result.image.time) if result.image.camera else None

    def get_sort_key(result: ImageResult) -> tuple[str, datetime]:
        return result.image.camera or "", result.image.time or datetime.max

    for _, frames in groupby(sorted(results, key=get_sort_key), lambda result: result.image.camera):
        yield from split_by_gap(frames, max_gap_seconds, get_start=get_timestamp)


def _score_groups(groups: list[list[ImageResult]]) -> tuple[list[float], list[float]]:
    """Return the highest animal confidence of the groups with an animal, and of the blank ones."""
    animal_scores, blank_scores = [], []
    for group in groups:
        labels = frozenset().union(*(result.image.labels for result in group))
        score = max(result.animal_confidence for result in group)
        if all(result.image.labels == {EMPTY_LABEL} for result in group):
            blank_scores.append(score)
        elif "animal" in labels and "vehicle" not in labels:
            animal_scores.append(score)
    return animal_scores, blank_scores


def _check_counts(results: Sequence[ImageResult], threshold: float) -> Iterator[bool]:
    """Yield, for every image whose animals all have boxes, whether as many are detected."""
    for image, detections in results:
        target = image.target
        is_animal = target.categories == ANIMAL_INDEX
        is_countable = target.is_exhaustive[ANIMAL_INDEX] and not target.is_ignored[is_animal].any()
        if is_countable and is_animal.any():
            confidences = [box.confidence for box in detections if box.category == "animal"]
            yield sum(confidence >= threshold for confidence in confidences) == is_animal.sum()


def _compute_calibration_error(outcomes: list[Outcome]) -> float:
    """Return the expected calibration error over ten bins."""
    confidences, is_correct = np.array(outcomes).T
    errors, _ = np.histogram(confidences, 10, (0, 1), weights=confidences - is_correct)
    return float(np.abs(errors).sum() / len(outcomes))
