"""Predicts a species, or none, for each of one camera's detections."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.embeddings import EmbeddingBatch, rowwise_dot
from camtrap.classifiers.prototype.attention import AttentionOutput
from camtrap.classifiers.prototype.model import MIN_SPECIES_CONFIDENCE, SpeciesHead
from camtrap.domain.arrays import Floats
from camtrap.domain.labels import NOT_SPECIES

# Attention does not override a single-frame prediction with at least this confidence.
_DECISIVE_CONFIDENCE = 0.9
_PROPAGATION_RADIUS_SECONDS = 300
# How many labelled detections are compared on each side.
_PROPAGATION_RADIUS_LABELS = 4
_MIN_PROPAGATION_SIMILARITY = 0.8
_MIN_SUPPORT_SIMILARITY = 0.5


@dataclass(frozen=True)
class SpeciesPredictions:
    """The predictions for an `EmbeddingBatch`, in its order."""

    top_species: NDArray[np.object_]
    """[n]: the most likely species, however unlikely."""
    species_confidence: Floats
    """[n]: the confidence in that species."""
    confidence: Floats
    """[n]: the confidence that the box is an animal, which is at least the detector's."""

    @property
    def species(self) -> NDArray[np.object_]:
        """[n]: the most likely species, or "" where its confidence is too low."""
        return np.where(self.species_confidence >= MIN_SPECIES_CONFIDENCE, self.top_species, "")


def predict_species(
    batch: EmbeddingBatch, attended: AttentionOutput, head: SpeciesHead
) -> SpeciesPredictions:
    """Classify `batch`, from the output of `apply_attention` for it and from nearby labels."""
    prototypes, confidence = head.predict_prototypes(attended.long_term, attended.spacing)
    single_frame_prototypes, single_frame_confidence = head.predict_prototypes(
        attended.single_frame, np.ones_like(confidence)
    )
    species = head.get_species_names(prototypes)
    disagrees = (
        head.prototype_species[prototypes] != head.prototype_species[single_frame_prototypes]
    )
    use_single_frame = (
        (disagrees | (confidence < MIN_SPECIES_CONFIDENCE))
        & (single_frame_confidence >= _DECISIVE_CONFIDENCE)
        & (single_frame_confidence * batch.confidence >= _DECISIVE_CONFIDENCE**2)
    )
    species[use_single_frame] = head.get_species_names(single_frame_prototypes[use_single_frame])
    confidence = np.where(use_single_frame, single_frame_confidence, confidence)
    _propagate_labels(batch, attended, species, confidence)

    # A frame's top box gains confidence if it resembles a classified animal of its sequence.
    is_supported = (
        _is_top_of_frame(batch)
        & (confidence >= MIN_SPECIES_CONFIDENCE)
        & (attended.support >= _MIN_SUPPORT_SIMILARITY)
    )
    supported_confidence = np.where(is_supported, attended.support / 2, 0)
    return SpeciesPredictions(
        species, confidence, np.maximum(batch.confidence, supported_confidence)
    )


def _is_top_of_frame(batch: EmbeddingBatch) -> NDArray[np.bool_]:
    """Return whether each detection is the most confident one of its frame."""
    order = np.lexsort((-batch.confidence, batch.frames))
    _, frame_starts = np.unique(batch.frames[order], return_index=True)
    is_top = np.zeros(len(batch), bool)
    is_top[order[frame_starts]] = True
    return is_top


def _propagate_labels(
    batch: EmbeddingBatch,
    attended: AttentionOutput,
    species: NDArray[np.object_],
    confidence: Floats,
) -> None:
    """Overwrite `species` and `confidence` where a person labelled the same animal nearby."""
    labelled = np.flatnonzero((batch.sample_weights == 1) & ~np.isin(batch.labels, NOT_SPECIES))
    has_context = attended.short_term is not attended.single_frame
    if not (len(labelled) and has_context):
        return
    features = attended.short_term
    best_similarity = np.full(len(batch), _MIN_PROPAGATION_SIMILARITY, np.float32)
    next_labelled = labelled.searchsorted(np.arange(len(batch)))
    for offset in range(-_PROPAGATION_RADIUS_LABELS, _PROPAGATION_RADIUS_LABELS):
        sources = labelled[(next_labelled + offset).clip(0, len(labelled) - 1)]
        elapsed_seconds = np.abs(batch.times[sources] - batch.times)
        in_range = np.flatnonzero(elapsed_seconds <= _PROPAGATION_RADIUS_SECONDS)
        similarity = rowwise_dot(features[in_range], features[sources[in_range]]).clip(max=1)
        is_better = similarity > best_similarity[in_range]
        targets = in_range[is_better]
        species[targets] = batch.labels[sources[targets]]
        confidence[targets] = best_similarity[targets] = similarity[is_better]
