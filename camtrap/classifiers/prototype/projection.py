"""Learns, without labels, which directions of the embedding space do not indicate the species."""

from collections.abc import Sequence

import numpy as np

from camtrap.classifiers.embeddings import EmbeddingBatch, segment_sum
from camtrap.classifiers.prototype.attention import MIN_KEY_CONFIDENCE
from camtrap.domain.arrays import Floats

_BACKGROUND_WEIGHT = 3.0
_RIDGE = 4.0
# Shrinks a covariance that few rows estimate, since they span arbitrary directions.
_PRIOR_ROW_COUNT = 100
_MIN_POSE_VARIANCE = 0.2


def fit_projection(batches: Sequence[EmbeddingBatch], background: Floats) -> Floats:
    """Return a whitening matrix [width, width] that suppresses pose and background.

    Args:
        batches: One for each camera. A visit is assumed to show one animal in many poses.
        background: Embeddings [rows, width] of boxes that show no animal.
    """
    width = background.shape[1]
    pose_scatter = np.zeros((width, width), np.float32)
    degrees_of_freedom = 0
    for batch in batches:
        confident = batch[batch.confidence >= MIN_KEY_CONFIDENCE]
        features = confident.features.astype(np.float32)
        visits = confident.visit_indices
        visit_sizes = np.bincount(visits)
        visit_means = segment_sum(features, visits, len(visit_sizes)) / visit_sizes[:, None]
        residuals = features - visit_means[visits]
        pose_scatter += residuals.T @ residuals
        degrees_of_freedom += len(confident) - len(visit_sizes)
    min_trace = _MIN_POSE_VARIANCE * (degrees_of_freedom + _PRIOR_ROW_COUNT)
    covariance = pose_scatter / max(np.trace(pose_scatter), min_trace)
    covariance += (
        _BACKGROUND_WEIGHT * background.T @ background / (len(background) + _PRIOR_ROW_COUNT)
    )
    variances, components = np.linalg.eigh(covariance)
    whitening = components / np.sqrt(variances * width / _RIDGE + 1) @ components.T
    return np.asarray(whitening, np.float32)
