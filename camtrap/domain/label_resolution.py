"""The rules by which the labels of an image or video override its proposals, and each other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from camtrap.domain.boxes import is_same_box
from camtrap.domain.detections import BY_PERSON, DEFAULT_THRESHOLD, Detection
from camtrap.domain.labels import NOT_SPECIES, Label, LabelScope

_NON_ANIMAL_CATEGORIES = frozenset({"person", "vehicle"})


class FrameDetection(NamedTuple):
    """A detection with the number of its frame."""

    frame: int
    detection: Detection


class LabelMatch(NamedTuple):
    """The effect of a label on a proposal that it overrides."""

    name: str | None
    """The proposal's training label, or None if the labels do not determine what it shows."""
    label_source: str


@dataclass
class LabelDetection:
    """A detection that a label adds."""

    frame: int
    detection: Detection
    scope: LabelScope


@dataclass
class LabelResolution:
    """The proposals that labels override, and the detections that take their place."""

    matches: dict[FrameDetection, LabelMatch] = field(default_factory=dict)
    added: list[LabelDetection] = field(default_factory=list)


def resolve_labels(
    proposals: Sequence[FrameDetection], labels: Sequence[Label], first_frame: int
) -> LabelResolution:
    """Apply the labels of one image or video to its proposals.

    A box label takes precedence over a whole-image label, and a person's label over a tool's.

    Args:
        proposals: Its proposals, with their predicted species and stage-2 confidence.
        labels: Its active labels, with mappings applied.
        first_frame: The frame that receives a detection without a box.
    """
    is_verified = any(label.source == BY_PERSON and not label.box for label in labels)
    if is_verified:
        labels = [label for label in labels if label.source == BY_PERSON]
    if any(map(_is_confident, proposals)):
        # A tool's false negative must not remove a detection.
        labels = [label for label in labels if label.source == BY_PERSON or label.name != "blank"]
    box_labels = [label for label in labels if label.box]
    image_labels = [label for label in labels if not label.box]

    resolution = LabelResolution()
    applied_labels: list[Label] = []
    for label in sorted(box_labels, key=lambda label: label.source != BY_PERSON):
        if not any(
            other.source != label.source and is_same_object(other, label)
            for other in applied_labels
        ):
            applied_labels.append(label)
            _apply_box_label(resolution, proposals, label)

    has_box_label_by_person = any(label.source == BY_PERSON for label in applied_labels)
    if image_labels and (is_verified or not has_box_label_by_person):
        unmatched = [proposal for proposal in proposals if proposal not in resolution.matches]
        unmatched.sort(key=lambda proposal: -proposal.detection.confidence)
        _apply_image_labels(resolution, unmatched, image_labels, first_frame)
    return resolution


def is_superseded(old_label: Label, new_labels: Sequence[Label]) -> bool:
    """Return whether `new_labels` replace `old_label`.

    A person's labels replace only a person's, and a tool's only a tool's. A whole-image label
    replaces all but the box labels that agree with it or are blank.
    """
    is_by_person = old_label.source == BY_PERSON
    peers = [label for label in new_labels if (label.source == BY_PERSON) == is_by_person]
    image_names = {label.name for label in peers if not label.box}
    if not old_label.box:
        return bool(image_names)
    if image_names and old_label.name not in {*image_names, "blank"}:
        return True
    return any(is_same_object(old_label, label) for label in peers)


def is_same_object(first: Label, second: Label) -> bool:
    """Return whether both labels are on the same box of the same frame."""
    return first.frame == second.frame and is_same_box(first.box, second.box)


def get_category(name: str) -> str:
    """Return `animal` for a species, and any other label name unchanged."""
    return name if name in NOT_SPECIES else "animal"


def find_nearest_frame(frame_numbers: Sequence[int], frame: int) -> int:
    """Return the processed frame that is closest to `frame`, which may not have been processed."""
    return min(frame_numbers, key=lambda number: abs(number - frame))


def _is_confident(proposal: FrameDetection) -> bool:
    return proposal.detection.confidence >= DEFAULT_THRESHOLD


def _apply_box_label(
    resolution: LabelResolution, proposals: Sequence[FrameDetection], label: Label
) -> None:
    single_frame_confidence = 0.0
    for proposal in proposals:
        frame, detection = proposal
        if frame == label.frame and is_same_box(detection.box, label.box):
            resolution.matches.setdefault(proposal, LabelMatch(label.name, label.source))
            single_frame_confidence = max(
                single_frame_confidence, detection.single_frame_confidence
            )
    detection = _build_detection(label, single_frame_confidence=single_frame_confidence)
    resolution.added.append(LabelDetection(label.frame, detection, LabelScope.BOX))


def _apply_image_labels(
    resolution: LabelResolution,
    proposals: Sequence[FrameDetection],
    labels: Sequence[Label],
    first_frame: int,
) -> None:
    """Distribute `proposals`, ordered by descending confidence, among whole-image labels."""
    label_source = labels[0].source
    names = {label.name for label in labels}
    name_counts = Counter(map(get_category, names))
    for label in labels:
        category = get_category(label.name)
        candidates = [
            proposal
            for proposal in proposals
            if _is_confident(proposal) and proposal.detection.category == category
        ]
        match = LabelMatch(label.name, label_source)
        if name_counts[category] > 1:
            # Only the classifier can tell which box is which, so it must not train on them.
            candidates = [
                proposal for proposal in candidates if proposal.detection.name == label.name
            ]
            match = LabelMatch(None, label_source)
        _apply_image_label(resolution, candidates, label, match, first_frame)

    # A dog's label need not mention its walker. But if an animal got no box, a proposed person or
    # vehicle is most likely that animal.
    retained_categories = set[str]()
    if "blank" not in names and all(added.detection.box for added in resolution.added):
        retained_categories.update(_NON_ANIMAL_CATEGORIES - name_counts.keys())
    removal = LabelMatch("blank" if names == {"blank"} else None, label_source)
    for proposal in proposals:
        if proposal.detection.category not in retained_categories:
            resolution.matches.setdefault(proposal, removal)


def _apply_image_label(
    resolution: LabelResolution,
    candidates: Sequence[FrameDetection],
    label: Label,
    match: LabelMatch,
    first_frame: int,
) -> None:
    """Give `label` up to its count of boxes in each frame, or else a detection without a box."""
    box_counts = Counter[int]()
    for added in resolution.added:
        if added.detection.name == label.name:
            box_counts[added.frame] += 1
            if label.count:
                added.detection = added.detection._replace(individuals=label.count)
    for index, proposal in enumerate(candidates):
        if label.count is not None and box_counts[proposal.frame] >= label.count:
            continue
        # Without a count, the label confirms only the most confident box.
        is_confirmed = bool(label.count) or index == 0
        detection = _build_detection(
            label,
            confidence=1 if is_confirmed else proposal.detection.confidence,
            single_frame_confidence=proposal.detection.single_frame_confidence,
        )._replace(box=proposal.detection.box)
        resolution.matches[proposal] = match
        resolution.added.append(LabelDetection(proposal.frame, detection, LabelScope.IMAGE))
        box_counts[proposal.frame] += 1
    if not box_counts:
        detection = _build_detection(label)
        resolution.added.append(LabelDetection(first_frame, detection, LabelScope.IMAGE))


def _build_detection(
    label: Label, *, confidence: float = 1, single_frame_confidence: float = 0
) -> Detection:
    species = None if label.name in NOT_SPECIES else label.name
    return Detection(
        category=get_category(label.name),
        confidence=confidence,
        single_frame_confidence=single_frame_confidence,
        box=label.box,
        species=species,
        species_confidence=(label.confidence or 1) if species else None,
        labelled_by=label.source,
        individuals=label.count,
    )
