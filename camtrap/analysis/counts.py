"""The one rule for how many individuals a frame shows."""

from collections.abc import Iterable, Sequence

from camtrap.domain.detections import Detection


def count_individuals(detections: Sequence[Detection]) -> int:
    """Return a person's count if there is one, and otherwise the number of `detections`.

    Args:
        detections: Those of one species in one frame.
    """
    return max([detection.individuals or 0 for detection in detections], default=0) or len(
        detections
    )


def distribute_individuals(detections: Iterable[Detection]) -> list[int]:
    """Return how many individuals each of a frame's `detections` adds to the frame's total.

    A person's count is of the whole frame and is repeated on each box of that species, so the
    first such box carries it and the others add 0.
    """
    counted_names = set()
    counts = []
    for detection in detections:
        if not detection.individuals:
            counts.append(1)
        elif detection.name in counted_names:
            counts.append(0)
        else:
            counted_names.add(detection.name)
            counts.append(detection.individuals)
    return counts
