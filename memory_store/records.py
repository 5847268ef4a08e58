"""What the bank holds: one entry for each proposal of each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

SECONDS_PER_DAY = 86_400

SHORT_TERM_ENTRY_COUNT = 8
"""How many of another frame's best entries a frame can attend to."""


def get_day_number(time: int | None) -> int | None:
    """Return the days since 1970 of a time in seconds, or None for no time."""
    return None if time is None else time // SECONDS_PER_DAY


@dataclass(frozen=True)
class Entries:
    """Stored proposals. The leading axes are the same in every array."""

    boxes: NDArray[np.float32]
    """[..., 4]: xyxy, as fractions of the image."""
    logits: NDArray[np.float32]
    """[..., categories]: stage 1's scores."""
    features: NDArray[np.float16]
    """[..., dim]: unit vectors, with the principal components first."""
    times: NDArray[np.float64]
    """[...]: seconds on the camera's clock, or NaN."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: Any) -> Entries:
        return Entries(
            self.boxes[index], self.logits[index], self.features[index], self.times[index]
        )

    @staticmethod
    def concatenate(parts: Sequence[Entries]) -> Entries:
        """Join `parts` along the first axis."""
        return Entries(
            boxes=np.concatenate([part.boxes for part in parts]),
            logits=np.concatenate([part.logits for part in parts]),
            features=np.concatenate([part.features for part in parts]),
            times=np.concatenate([part.times for part in parts]),
        )


@dataclass(frozen=True)
class FrameRecord:
    """One frame's proposals, best first. There is always at least one."""

    frame_key: str
    """The frame key: a hash of the image, which also orders frames that share a second. The frames
    of a video share the hash, followed by a period and a number of fixed width."""
    time: int | None
    boxes: NDArray[np.float32]
    logits: NDArray[np.float32]
    features: NDArray[np.float16]
    long_term_count: int
    """How many of the leading entries go into long-term memory."""
    thumbnail: NDArray[np.uint8]
    """[height, width]: the full frame, in grayscale."""

    @property
    def media_key_range(self) -> tuple[str, str]:
        """The half-open range in which the keys of all frames of its media sort."""
        media_id = self.frame_key.partition(".")[0]
        return media_id, f"{media_id}/"

    @cached_property
    def entries(self) -> Entries:
        """All of its proposals."""
        time = np.nan if self.time is None else float(self.time)
        return Entries(self.boxes, self.logits, self.features, np.full(len(self.boxes), time))


@dataclass(frozen=True)
class FrameBatch:
    """Several frames with their best entries."""

    entries: Entries
    """[frames, SHORT_TERM_ENTRY_COUNT]. A frame with fewer repeats its last."""
    thumbnails: NDArray[np.uint8]
    frame_keys: list[str]

    @staticmethod
    def from_records(records: Sequence[FrameRecord], template: FrameRecord) -> FrameBatch:
        """Stack `records`. `template` gives the arrays their shapes when there are none."""
        padded = [template, *records]
        counts = np.array([len(record.boxes) for record in padded])
        starts = counts.cumsum()[:-1, None]
        offsets = np.minimum(np.arange(SHORT_TERM_ENTRY_COUNT), counts[1:, None] - 1)
        return FrameBatch(
            entries=Entries.concatenate([record.entries for record in padded])[starts + offsets],
            thumbnails=np.stack([record.thumbnail for record in padded])[1:],
            frame_keys=[record.frame_key for record in records],
        )
