"""What one frame may attend to."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memory_store.records import SHORT_TERM_ENTRY_COUNT, Entries, FrameBatch, FrameRecord

_MAX_ATTENDED_FRAMES = 3


@dataclass(frozen=True)
class MemoryContext:
    """A frame with its short-term and long-term memory."""

    frame: FrameRecord
    short_term: FrameBatch
    """The frames just before and after."""
    neighbors: Entries
    """Long-term memory [proposals, neighbors]: the window's most similar entries."""
    neighbor_frames: NDArray[np.bytes_]
    """[proposals, neighbors]: the frame key of each."""
    background: FrameBatch
    """Long-term memory: a sample of the window's frames."""

    @staticmethod
    def without_memory(frame: FrameRecord) -> MemoryContext:
        """Return the context of a frame that is scored without memory."""
        no_frames = FrameBatch.from_records([], template=frame)
        no_indices = np.empty((len(frame.entries), 0), int)
        return MemoryContext(
            frame, no_frames, frame.entries[no_indices], no_indices.astype("S"), no_frames
        )

    def get_most_attended(
        self, proposal: int, short_term: NDArray[np.float32], long_term: NDArray[np.float32]
    ) -> list[list[tuple[str, float]]]:
        """Return for each memory the frame keys with the most attention, and their weights.

        Args:
            proposal: The index of one of the frame's proposals.
            short_term: Attention weights [proposals, entries], which may be padded.
            long_term: The same, for the background frames and then the neighbors.
        """
        short_term_keys = [
            key for key in self.short_term.frame_keys for _ in range(SHORT_TERM_ENTRY_COUNT)
        ]
        neighbor_keys = self.neighbor_frames[proposal].astype(str).tolist()
        return [
            _rank_frames(short_term_keys, short_term[proposal]),
            _rank_frames(self.background.frame_keys + neighbor_keys, long_term[proposal]),
        ]


def _rank_frames(frame_keys: list[str], weights: NDArray[np.float32]) -> list[tuple[str, float]]:
    totals = defaultdict[str, float](float)
    for key, weight in zip(frame_keys, weights.tolist(), strict=False):
        totals[key] += weight
    ranked = sorted(totals, key=totals.__getitem__, reverse=True)[:_MAX_ATTENDED_FRAMES]
    return [(key, round(totals[key], 4)) for key in ranked]
