"""Computes the labels that one image or video must have after a correction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from camtrap.analysis.counts import count_individuals
from camtrap.db.mappings import resolve_name
from camtrap.db.results import MediaResult
from camtrap.domain.boxes import Box, compute_array_iou, is_same_box
from camtrap.domain.detections import BY_MODEL, Detection
from camtrap.domain.label_resolution import FrameDetection, get_category
from camtrap.domain.labels import Label


class FrameBox(NamedTuple):
    """A box and the number of its frame."""

    frame: int
    box: Box


@dataclass(frozen=True)
class Selection:
    """The exported detections of one image or video, split by whether a correction names them."""

    selected: list[FrameDetection]
    others: list[FrameDetection]
    boxes: list[FrameBox]
    """The boxes that the request addresses."""
    unmatched_boxes: list[FrameBox]
    """Those of `boxes` at which nothing is exported: drawn, suppressed or re-scored."""

    @property
    def individual_count(self) -> int:
        """The count of the most crowded frame, once each unmatched box is a detection too."""
        detections_by_frame = defaultdict(list)
        for frame, detection in self.selected:
            detections_by_frame[frame].append(detection)
        for frame, box in self.unmatched_boxes:
            detections_by_frame[frame].append(Detection("animal", 1, 1, box))
        return max(map(count_individuals, detections_by_frame.values()), default=1)


def select_by_box(
    result: MediaResult, boxes: Sequence[FrameBox], boxless_name: str | None = None
) -> Selection:
    """Select the detection nearest to each box, and those without a box named `boxless_name`."""
    remaining = {frame.number: list(frame.detections) for frame in result.frames}
    selected: list[FrameDetection] = []
    unmatched = []
    for frame, box in boxes:
        candidates = [
            detection for detection in remaining.get(frame, []) if is_same_box(detection.box, box)
        ]
        if not candidates:
            unmatched.append(FrameBox(frame, box))
            continue
        nearest = _find_nearest(candidates, box)
        remaining[frame].remove(nearest)
        selected.append(FrameDetection(frame, nearest))
    others: list[FrameDetection] = []
    for frame, detections in remaining.items():
        for detection in detections:
            if not detection.box and detection.name == boxless_name:
                selected.append(FrameDetection(frame, detection))
            else:
                others.append(FrameDetection(frame, detection))
    return Selection(selected, others, list(boxes), unmatched)


def select_by_name(result: MediaResult, name: str) -> Selection:
    """Select the detections called `name`, for a request that gives no boxes.

    The model may have renamed them since the client read them, so all detections of the category
    are selected if they share one name, and none if their names leave the request ambiguous.
    """
    detections = [
        FrameDetection(frame.number, detection)
        for frame in result.frames
        for detection in frame.detections
    ]
    candidates = [
        detection for _, detection in detections if detection.category == get_category(name)
    ]
    names = {detection.name for detection in candidates}
    if len(names) > 1:
        is_ambiguous = "animal" in names and any(
            detection.labelled_by == BY_MODEL for detection in candidates
        )
        names = set() if is_ambiguous else {name}
    selected = [item for item in detections if item.detection.name in names]
    others = [item for item in detections if item.detection.name not in names]
    boxes = [FrameBox(frame, detection.box) for frame, detection in selected if detection.box]
    return Selection(selected, others, boxes, unmatched_boxes=[])


def compute_labels(
    selection: Selection,
    stored: Sequence[Label],
    *,
    name: str,
    count: int | None,
    is_image_level: bool,
    mappings: Mapping[str, str],
) -> list[Label]:
    """Return all of a person's labels on the image after `selection` is given `name`.

    Args:
        selection: The detections to label, and the others of the same image.
        stored: A person's current labels on the image.
        name: A species, a category or `blank`.
        count: None keeps the stored count.
        is_image_level: Whether the reviewer judged the image and not only single boxes. If it
            shows nothing else, it gets a label without a box, which also hides its faint boxes.
        mappings: The species mappings, for comparing names.
    """
    is_blank = resolve_name(name, mappings) == "blank"
    stored_count = max(
        (detection.individuals or 0 for _, detection in selection.selected), default=0
    )
    count = None if is_blank else count or stored_count or None
    stored_image_labels = [label for label in stored if not label.box]
    stored_box_labels = [label for label in stored if label.box]

    boxes = selection.boxes
    if is_image_level and stored_image_labels and selection.selected:
        # The stored label has hidden these boxes, as a lower count does.
        boxes = [box for box in boxes if box not in selection.unmatched_boxes]
    retained_labels = [
        label for label in stored_box_labels if not any(_is_on_box(label, box) for box in boxes)
    ]

    if is_image_level and not selection.others:
        image_labels = [Label(name, count=count)]
        # A label of the image names only the boxes that the model exports by itself.
        boxes = [
            box
            for box in ([] if is_blank else boxes)
            if box in selection.unmatched_boxes
            or any(_is_on_box(label, box) for label in stored_box_labels)
        ]
    else:
        image_labels = _compute_image_labels(
            selection, stored_image_labels, Label(name, count=count), mappings
        )
    box_labels = [Label(name, count=count, frame=frame, box=box) for frame, box in boxes]
    return [*image_labels, *retained_labels, *box_labels]


def _compute_image_labels(
    selection: Selection, stored: Sequence[Label], new: Label, mappings: Mapping[str, str]
) -> list[Label]:
    """Return the labels without a box. One whose boxes were all renamed would add a false row."""
    has_boxless = any(
        not detection.box for _, detection in [*selection.selected, *selection.others]
    )
    if not (stored or has_boxless):
        return []
    other_labels = {
        detection.name: Label(detection.name, count=detection.individuals)
        for _, detection in selection.others
    }
    labels = [label for label in stored if resolve_name(label.name, mappings) in other_labels]
    if not stored:  # A person's label discards another tool's, so those must be restated.
        imported = {
            detection.name for _, detection in selection.others if detection.labelled_by != BY_MODEL
        }
        labels = [label for name, label in other_labels.items() if name in imported]
    if resolve_name(new.name, mappings) == "blank":
        return labels or list(other_labels.values()) or [new]
    if not labels or any(not detection.box for _, detection in selection.selected):
        labels.append(new)
    return labels


def _is_on_box(label: Label, frame_box: FrameBox) -> bool:
    return label.frame == frame_box.frame and is_same_box(label.box, frame_box.box)


def _find_nearest(candidates: Sequence[Detection], box: Box) -> Detection:
    """Return the candidate with the highest IoU with `box`. Every candidate must have a box."""
    if len(candidates) == 1:
        return candidates[0]
    xyxy = np.array([box, *(candidate.box for candidate in candidates)])
    xyxy[:, 2:] += xyxy[:, :2]
    return candidates[int(compute_array_iou(xyxy[1:], xyxy[0]).argmax())]
