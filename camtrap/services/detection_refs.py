"""References to detections by position, and their compact form for in-memory indexes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtrap.domain.boxes import Box

PACKED_REF_DTYPE = np.dtype([("media_id", "S32"), ("frame", "i4"), ("box", "f4", 4)])

type PackedRefs = NDArray[np.void]


class DetectionRef(NamedTuple):
    """Identifies a detection in a way that survives rescoring, which renumbers detections."""

    media_id: str
    frame: int
    box: Box | None
    """None for a label of the whole image."""


def pack_detection_refs(refs: list[tuple[str, int, Box]]) -> PackedRefs:
    """Convert (media id, frame, box) tuples to an array of PACKED_REF_DTYPE."""
    return np.array(refs, PACKED_REF_DTYPE)


def unpack_detection_refs(packed: PackedRefs) -> list[DetectionRef]:
    """Invert `pack_detection_refs`, with the boxes rounded to float32."""
    return [
        DetectionRef(media_id.decode(), frame, Box(*box.tolist()))
        for media_id, frame, box in packed.tolist()
    ]
