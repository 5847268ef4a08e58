"""Applies a camera's blank labels to its stored embeddings."""

from collections import Counter
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.blank_propagation import NO_LABEL, ThumbnailLoader, match_blank_labels
from camtrap.classifiers.embeddings import Indices
from camtrap.db.connection import Connection
from camtrap.domain.media import format_frame_key
from camtrap.pipeline.embeddings import StoredEmbeddings
from memory_store.thumbnails import read_thumbnail

_THUMBNAIL_CACHE_SIZE = 1024


def find_blank_matches(
    connection: Connection, camera: str, stored: StoredEmbeddings, labelled: StoredEmbeddings | None
) -> Indices:
    """Return for each of `stored` the index in `labelled` of its blank label, or NO_LABEL."""
    if not labelled:
        return np.full(len(stored.batch), NO_LABEL)
    return match_blank_labels(
        stored.batch,
        labelled.batch,
        load_thumbnail=_create_thumbnail_loader(connection, camera, stored),
        load_labelled_thumbnail=_create_thumbnail_loader(connection, camera, labelled),
    )


def count_changed_frames(
    stored: StoredEmbeddings, labelled: StoredEmbeddings, matches: Indices, threshold: float
) -> Counter[str]:
    """Count, by the id of the labelled media, the frames that lose an exported box."""
    is_changed = (matches != NO_LABEL) & (stored.batch.confidence >= threshold)
    is_changed &= stored.batch.labels == ""
    _, first_indices = np.unique(stored.batch.frames[is_changed], return_index=True)
    return Counter(labelled.media_ids[matches[is_changed][first_indices]])


def _create_thumbnail_loader(
    connection: Connection, camera: str, stored: StoredEmbeddings
) -> ThumbnailLoader:
    @lru_cache(_THUMBNAIL_CACHE_SIZE)
    def load_thumbnail(index: int) -> NDArray[np.uint8] | None:
        frame_key = format_frame_key(
            stored.media_ids[index], int(stored.frame_numbers[index]), stored.offset_seconds[index]
        )
        return read_thumbnail(connection, camera, frame_key)

    return load_thumbnail
