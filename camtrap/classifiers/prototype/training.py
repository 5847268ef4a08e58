"""Fits the species head to labelled events, and then self-trains it on unlabelled visits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.clustering import cluster_embeddings
from camtrap.classifiers.embeddings import EmbeddingBatch, Indices, l2_normalize, segment_sum
from camtrap.classifiers.prototype.attention import MIN_KEY_CONFIDENCE, AttentionOutput
from camtrap.classifiers.prototype.model import MIN_SPECIES_CONFIDENCE, SpeciesHead
from camtrap.domain.arrays import Floats
from camtrap.domain.labels import NOT_SPECIES

_EVENTS_PER_PROTOTYPE = 6
_MAX_PROTOTYPES_PER_SPECIES = 32
_MAX_STORED_EXAMPLES_PER_SPECIES = 100
_SPACING_NEIGHBOR_COUNT = 4
_SELF_TRAINING_ROUNDS = 3
_MIN_PSEUDO_LABEL_CONFIDENCE = 0.9
_FOLD_COUNT = 5


@dataclass(frozen=True)
class TrainingExamples:
    """One example for each species in each labelled event, and one for each unlabelled visit."""

    raw_features: Floats
    """[n, width]: the embeddings from stage 1, as unit vectors."""
    features: Floats
    """[n, width]: after projection and attention."""
    spacing: Floats
    """[n]: as in `AttentionOutput`."""
    names: NDArray[np.object_]
    """[n]: the species, or "" for an unlabelled example."""
    weights: Floats
    """[n]: sample weights. Those of the unlabelled examples of one event sum to 1."""

    def __getitem__(self, index: Any) -> TrainingExamples:
        return TrainingExamples(*(getattr(self, field.name)[index] for field in fields(self)))

    @staticmethod
    def concatenate(parts: Sequence[TrainingExamples]) -> TrainingExamples:
        """Join one or more sets of examples, in order."""
        arrays = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(TrainingExamples)
        }
        return TrainingExamples(**arrays)

    @staticmethod
    def from_embeddings(batch: EmbeddingBatch, attended: AttentionOutput) -> TrainingExamples:
        """Build the labelled and then the unlabelled examples of `batch`."""
        labelled = np.flatnonzero((batch.sample_weights > 0) & ~np.isin(batch.labels, NOT_SPECIES))
        return TrainingExamples.concatenate(
            [
                _pool_labelled_events(batch, attended, labelled),
                _select_unlabelled_visits(batch, attended, labelled),
            ]
        )

    @staticmethod
    def from_imported_head(head: SpeciesHead, projection: Floats) -> TrainingExamples:
        """Return the examples stored in `head`, under this state's `projection`."""
        ones = np.ones(len(head.examples), np.float32)
        return TrainingExamples(
            raw_features=head.examples,
            features=l2_normalize(head.examples @ projection),
            spacing=ones,
            names=np.array(head.names, object)[head.example_species],
            weights=ones,
        )


class ValidationCounts(NamedTuple):
    """The cross-validation outcomes of the labelled events of one species."""

    correct_count: int
    incorrect_count: int
    unclassified_count: int


def fit_head(
    examples: TrainingExamples, projection: Floats, embedding_version: str, *, from_unlabelled: bool
) -> SpeciesHead | None:
    """Cluster each species' examples into prototypes. Return None if no example is labelled.

    Args:
        examples: Labelled and unlabelled examples, under `projection`.
        projection: Stored in the head.
        embedding_version: Stored in the head.
        from_unlabelled: Whether confidently classified unlabelled examples move the prototypes.
    """
    labelled = examples[examples.names != ""]
    unlabelled = examples[examples.names == ""]
    names, species = np.unique(labelled.names, return_inverse=True)
    if not len(names):
        return None
    cluster_sums = []
    prototype_species = []
    stored_indices = []
    for species_index in range(len(names)):
        indices = np.flatnonzero(species == species_index)
        sums = _sum_clusters(labelled[indices])
        cluster_sums.append(sums)
        prototype_species += [species_index] * len(sums)
        stride = len(indices) // _MAX_STORED_EXAMPLES_PER_SPECIES + 1
        stored_indices += indices[::stride].tolist()
    labelled_sums = np.concatenate(cluster_sums)

    def build_head(prototype_sums: Floats) -> SpeciesHead:
        prototypes = l2_normalize(prototype_sums)
        return SpeciesHead(
            names=names.tolist(),
            embedding_version=embedding_version,
            projection=projection,
            prototypes=prototypes,
            prototype_species=np.array(prototype_species),
            prototype_spacing=_compute_spacing(prototypes, examples.features),
            examples=labelled.raw_features[stored_indices],
            example_species=species[stored_indices],
            scientific_names={},
        )

    head = build_head(labelled_sums)
    if not from_unlabelled:
        return head
    for _ in range(_SELF_TRAINING_ROUNDS):
        nearest, confidence = head.predict_prototypes(unlabelled.features, unlabelled.spacing)
        weights = np.where(confidence >= _MIN_PSEUDO_LABEL_CONFIDENCE, unlabelled.weights, 0)
        weighted_features = unlabelled.features * weights[:, None]
        head = build_head(
            labelled_sums + segment_sum(weighted_features, nearest, len(labelled_sums))
        )
    return head


def cross_validate(
    examples: TrainingExamples, fit: Callable[[TrainingExamples], SpeciesHead | None]
) -> dict[str, ValidationCounts]:
    """Classify each labelled example with a head that was fitted without its label.

    Returns:
        The outcomes of each species that has at least two examples.
    """
    folds = np.full(len(examples.names), -1)
    for species_index, name in enumerate(np.unique(examples.names[examples.names != ""])):
        indices = np.flatnonzero(examples.names == name)
        if len(indices) > 1:
            folds[indices] = (np.arange(len(indices)) + species_index) % _FOLD_COUNT

    predictions = np.full(len(folds), "", object)
    for fold in np.unique(folds[folds >= 0]):
        is_held_out = folds == fold
        if head := fit(replace(examples, names=np.where(is_held_out, "", examples.names))):
            held_out = examples[is_held_out]
            nearest, confidence = head.predict_prototypes(held_out.features, held_out.spacing)
            is_confident = confidence >= MIN_SPECIES_CONFIDENCE
            predictions[is_held_out] = np.where(is_confident, head.get_species_names(nearest), "")

    outcomes = {}
    for name in np.unique(examples.names[folds >= 0]):
        predicted = predictions[examples.names == name]
        correct_count = int((predicted == name).sum())
        unclassified_count = int((predicted == "").sum())
        incorrect_count = len(predicted) - correct_count - unclassified_count
        outcomes[name] = ValidationCounts(correct_count, incorrect_count, unclassified_count)
    return outcomes


def _pool_labelled_events(
    batch: EmbeddingBatch, attended: AttentionOutput, labelled: Indices
) -> TrainingExamples:
    """Average the rows `labelled` by event and species, weighted by squared confidence."""
    names, species = np.unique(batch.labels[labelled], return_inverse=True)
    event_species_keys = batch.event_indices[labelled] * len(names) + species
    group_keys, groups = np.unique(event_species_keys, return_inverse=True)
    weights = batch.confidence[labelled, None] ** 2
    weight_sums = segment_sum(weights, groups, len(group_keys))

    def average_by_group(values: NDArray[Any]) -> Floats:
        return segment_sum(weights * values[labelled], groups, len(group_keys)) / weight_sums

    spacing, sample_weights = average_by_group(
        np.stack([attended.spacing, batch.sample_weights], 1)
    ).T
    return TrainingExamples(
        raw_features=l2_normalize(average_by_group(batch.features)),
        features=l2_normalize(average_by_group(attended.long_term)),
        spacing=spacing,
        names=names[group_keys % max(1, len(names))],
        weights=sample_weights,
    )


def _select_unlabelled_visits(
    batch: EmbeddingBatch, attended: AttentionOutput, labelled: Indices
) -> TrainingExamples:
    """Return the confident representatives that represent none of the rows `labelled`."""
    is_selected = (
        (attended.representatives == np.arange(len(batch)))
        & (batch.confidence >= MIN_KEY_CONFIDENCE)
        & ~np.isin(attended.representatives, attended.representatives[labelled])
        & (batch.labels != "blank")
    )
    events = batch.event_indices[is_selected]
    return TrainingExamples(
        raw_features=l2_normalize(batch.features[is_selected]),
        features=attended.long_term[is_selected],
        spacing=attended.spacing[is_selected],
        names=np.full(len(events), "", object),
        weights=(1 / np.bincount(events)[events]).astype(np.float32),
    )


def _sum_clusters(examples: TrainingExamples) -> Floats:
    """Cluster one species' examples, and return each cluster's weighted sum [clusters, width]."""
    cluster_count = math.ceil(len(examples.features) / _EVENTS_PER_PROTOTYPE)
    clusters = cluster_embeddings(
        examples.features, min(cluster_count, _MAX_PROTOTYPES_PER_SPECIES)
    )
    weighted_features = examples.features * examples.weights[:, None]
    return segment_sum(weighted_features, clusters, int(clusters.max()) + 1)


def _compute_spacing(prototypes: Floats, features: Floats) -> Floats:
    """Return each prototype's mean cosine distance to its nearest rows of `features`.

    The very nearest is omitted, because the prototype may consist of that row alone.
    """
    top_count = _SPACING_NEIGHBOR_COUNT + 1
    similarity = np.pad(prototypes @ features.T, ((0, 0), (0, top_count)))
    top_similarity = np.sort(np.partition(similarity, -top_count)[:, -top_count:])
    return np.asarray(1 - top_similarity[:, :-1].mean(1), np.float32)
