"""Finds the boxes that show the same static object as a box that a person labelled blank."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.embeddings import UNTIMED, EmbeddingBatch, Indices, l2_normalize
from camtrap.domain.arrays import Floats
from camtrap.domain.boxes import compute_array_iou

type ThumbnailLoader = Callable[[int], NDArray[np.uint8] | None]
"""Returns the grayscale thumbnail [height, width] of the frame of the detection at an index."""

NO_LABEL = -1

_MIN_IOU = 0.6
_MIN_FEATURE_SIMILARITY = 0.85
# Features cannot establish that an object is static: elk that fed at one spot on different visits
# had a similarity of 0.95 at an IoU of 0.9, but a gradient correlation of at most 0.82.
_MIN_GRADIENT_CORRELATION = 0.9
# An animal can be motionless for a whole burst.
_MIN_STATIC_SECONDS = 3600
_MIN_CROP_PIXELS = 5
_BLOCK_SIZE = 1024
_MAX_LABELS = 10_000
_MAX_LABELS_PER_BOX = 8


def match_blank_labels(
    batch: EmbeddingBatch,
    labelled: EmbeddingBatch,
    *,
    load_thumbnail: ThumbnailLoader,
    load_labelled_thumbnail: ThumbnailLoader,
) -> Indices:
    """Return for each detection of `batch` the index in `labelled` of its blank label, or NO_LABEL.

    A box matches a label if position, features and pixels agree. The label applies only if one of
    its matches is at least _MIN_STATIC_SECONDS away from it.
    """
    matches = np.full(len(batch), NO_LABEL)
    reference_indices = np.flatnonzero(labelled.sample_weights == 1)
    blanks_first = np.argsort(labelled.labels[reference_indices] != "blank", kind="stable")
    reference_indices = reference_indices[blanks_first[:_MAX_LABELS]]
    references = labelled[reference_indices]
    is_blank = references.labels == "blank"
    if not is_blank.any():
        return matches

    is_static = np.zeros(len(labelled), bool)
    for start in range(0, len(batch), _BLOCK_SIZE):
        block = batch[start : start + _BLOCK_SIZE]
        candidates = np.flatnonzero(_compute_similarity(block, references[is_blank]).any(1))
        similarities = _compute_similarity(block[candidates], references)
        for index, similarity in zip((start + candidates).tolist(), similarities, strict=True):
            for reference in np.argsort(-similarity, kind="stable")[:_MAX_LABELS_PER_BOX]:
                if not (similarity[reference] and is_blank[reference]):
                    break
                label = int(reference_indices[reference])
                thumbnails = load_thumbnail(index), load_labelled_thumbnail(label)
                if not _is_unchanged(*thumbnails, labelled.boxes[label]):
                    continue
                times = batch.times[index], labelled.times[label]
                if max(times) < UNTIMED and max(times) - min(times) >= _MIN_STATIC_SECONDS:
                    is_static[label] = True
                if matches[index] == NO_LABEL or not is_static[matches[index]]:
                    matches[index] = label
    return np.where((matches != NO_LABEL) & is_static[matches], matches, NO_LABEL)


def _compute_similarity(batch: EmbeddingBatch, others: EmbeddingBatch) -> Floats:
    """Return cosine similarities [len(batch), len(others)], with 0 below either threshold."""
    similarity: Floats = batch.features.astype(np.float32) @ others.features.astype(np.float32).T
    similarity[similarity < _MIN_FEATURE_SIMILARITY] = 0
    rows, columns = np.nonzero(similarity)
    is_apart = compute_array_iou(batch.boxes[rows], others.boxes[columns]) < _MIN_IOU
    similarity[rows[is_apart], columns[is_apart]] = 0
    return similarity


def _is_unchanged(
    first: NDArray[np.uint8] | None, second: NDArray[np.uint8] | None, box: Floats
) -> bool:
    if first is None or second is None or first.shape != second.shape:
        return False
    correlation = _compute_gradients(first, box) @ _compute_gradients(second, box)
    return bool(correlation >= _MIN_GRADIENT_CORRELATION)


def _compute_gradients(thumbnail: NDArray[np.uint8], box: Floats) -> Floats:
    """Return log-brightness gradients in the xyxy `box` as an exposure-invariant unit vector."""
    corners = box.reshape(2, 2) * thumbnail.shape[::-1]
    padding = (_MIN_CROP_PIXELS - (corners[1] - corners[0])).clip(0) / 2
    left, top = (corners[0] - padding).clip(0).astype(int)
    right, bottom = np.ceil(corners[1] + padding).astype(int)
    crop = np.log(thumbnail[top:bottom, left:right].astype(np.float32) + 10)
    return l2_normalize(
        np.concatenate([np.diff(crop, axis=0).ravel(), np.diff(crop, axis=1).ravel()])
    )
