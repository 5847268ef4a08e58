"""The embeddings of one camera's detections, their grouping into visits, and vector operations."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camtrap.domain.arrays import Floats
from camtrap.domain.sequences import EVENT_GAP_SECONDS, MAX_VISIT_SECONDS, VISIT_GAP_SECONDS

type Indices = NDArray[np.intp]

UNTIMED = 1e13
"""Media without a capture time get times from this value up, far apart from each other."""

_MIN_SAME_ANIMAL_SIMILARITY = 0.7
_MAX_REPRESENTATIVES_PER_VISIT = 3


@dataclass(frozen=True)
class EmbeddingBatch:
    """The detections of one camera, in order of time."""

    features: NDArray[np.float16]
    """[n, width]: the embeddings from stage 1."""
    times: NDArray[np.float64]
    """[n]: seconds. Deployments are shifted apart, so that no context window spans two."""
    frames: NDArray[np.int64]
    """[n]: an id that the detections of one frame share."""
    confidence: Floats
    """[n]: the detector's confidence, from stage 2."""
    boxes: Floats
    """[n, 4]: normalized xyxy."""
    labels: NDArray[np.object_]
    """[n]: the name that a label gives the detection, or ""."""
    sample_weights: Floats
    """[n]: the sample weight: 1 for a person's label, less for a tool's, and 0 without a label."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: Any) -> EmbeddingBatch:
        return EmbeddingBatch(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def visit_indices(self) -> Indices:
        """[n]: the visit of each detection, numbered from 0."""
        follows_gap = np.diff(self.times) > VISIT_GAP_SECONDS
        starts_period = np.diff(self.times // MAX_VISIT_SECONDS) > 0
        return self._number_groups(follows_gap | starts_period)

    @property
    def event_indices(self) -> Indices:
        """[n]: the event of each detection, regardless of species, numbered from 0."""
        return self._number_groups(np.diff(self.times) >= EVENT_GAP_SECONDS)

    def _number_groups(self, starts_group: NDArray[np.bool_]) -> Indices:
        """Return group numbers [n], from whether each detection but the first starts a group."""
        return np.concatenate([[0], np.cumsum(starts_group)]).astype(np.intp)[: len(self)]


def find_representatives(batch: EmbeddingBatch, features: Floats) -> Indices:
    """Assign each detection to the most confident one of its visit that shows the same animal.

    Args:
        batch: The detections.
        features: Their unit vectors [n, width].

    Returns:
        Indices into `batch` [n], with -1 where a detection resembles no representative.
    """
    visits = batch.visit_indices
    representatives = np.full(len(batch), -1)
    for _ in range(_MAX_REPRESENTATIVES_PER_VISIT):
        unassigned = np.flatnonzero(representatives < 0)
        if not len(unassigned):
            break
        ranked = unassigned[np.lexsort((-batch.confidence[unassigned], visits[unassigned]))]
        _, starts, inverse = np.unique(visits[ranked], return_index=True, return_inverse=True)
        candidates = ranked[starts][inverse]
        similarity = rowwise_dot(features[ranked], features[candidates])
        is_match = (similarity > _MIN_SAME_ANIMAL_SIMILARITY) | (ranked == candidates)
        representatives[ranked[is_match]] = candidates[is_match]
    return representatives


def l2_normalize(vectors: NDArray[Any]) -> Floats:
    """Scale `vectors` [..., width] to unit length, as float32. A zero vector stays zero."""
    vectors = vectors.astype(np.float32, copy=False)
    result: Floats = vectors / np.sqrt(rowwise_dot(vectors, vectors)).clip(1e-9)[..., None]
    return result


def rowwise_dot(first: Floats, second: Floats) -> Floats:
    """Return the dot products [...] of two arrays [..., width]."""
    products: Floats = np.einsum("...w,...w->...", first, second)
    return products


def segment_sum(values: NDArray[Any], groups: Indices, group_count: int) -> Floats:
    """Sum the rows of `values` [n, width] by `groups` [n], giving [group_count, width]."""
    order = np.argsort(groups, kind="stable")
    sums = np.zeros((group_count, values.shape[1]), np.float32)
    nonempty_groups, starts = np.unique(groups[order], return_index=True)
    if len(nonempty_groups):
        sums[nonempty_groups] = np.add.reduceat(values[order], starts)
    return sums


def sigmoid(values: NDArray[np.floating[Any]]) -> Floats:
    """Return the logistic function as float32, computed with tanh so that it cannot overflow."""
    result: Floats = np.asarray(0.5 + 0.5 * np.tanh(values / 2), np.float32)
    return result
