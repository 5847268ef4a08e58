"""Predicts the species of proposals: provisionally from their burst, finally from all memory."""

import logging
from collections.abc import Container, Iterator
from itertools import batched
from pathlib import Path

import numpy as np

from camtrap.classifiers.blank_propagation import NO_LABEL
from camtrap.classifiers.embeddings import Indices
from camtrap.classifiers.prototype.attention import apply_attention
from camtrap.classifiers.prototype.inference import predict_species
from camtrap.classifiers.prototype.model import SpeciesHead
from camtrap.db.blank_propagation import store_frame_counts
from camtrap.db.classifications import store_classifications
from camtrap.db.classifiers import SPECIES_MODEL, write_model
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.embeddings import LABELLED_ONLY, build_media_filter, build_time_range_filter
from camtrap.db.invalidation import (
    get_training_fingerprint,
    list_unclassified_cameras,
    mark_camera_classified,
)
from camtrap.db.predictions import FEW_SHOT_CLASSIFIER, Prediction, store_predictions
from camtrap.db.proposals import ProposalKey
from camtrap.db.settings import (
    read_run_settings,
    read_scoring_settings,
    read_trained_fingerprint,
    write_species_outcomes,
    write_trained_fingerprint,
)
from camtrap.db.species import clear_mapped_species
from camtrap.db.statistics import compute_camera_counts, store_camera_counts
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.detections import DEFAULT_THRESHOLD, MIN_CONFIDENCE
from camtrap.domain.options import Context
from camtrap.domain.sequences import SEQUENCE_GAP_SECONDS
from camtrap.pipeline.blank_propagation import count_changed_frames, find_blank_matches
from camtrap.pipeline.classifier_training import TrainingResult, load_species_head, train_classifier
from camtrap.pipeline.embeddings import PERSON_SAMPLE_WEIGHT, StoredEmbeddings, load_embeddings
from camtrap.utils.progress import Progress
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

_PREDICTIONS_PER_TRANSACTION = 2000
_SPECIES_CONFIDENCE_DECIMALS = 3
_SPECIES_CONFIDENCE_TOLERANCE = 1e-4


class ProvisionalClassifier:
    """Classifies newly scored media, inside the writer's transactions."""

    def __init__(self, connection: Connection) -> None:
        """Initialize a classifier that reads and writes through the writer's `connection`."""
        self._connection = connection
        self._fingerprint: str | None = None
        self._head: SpeciesHead | None = None
        self._labelled_by_camera: dict[str, StoredEmbeddings | None] = {}

    def classify_media(
        self, camera: str, media_ids: list[str], timestamps: list[int], context: Context
    ) -> None:
        """Store predictions for `media_ids`. The caller then resolves their detections.

        Args:
            camera: Their camera.
            media_ids: Media whose proposals have just been stored.
            timestamps: The capture times of their frames, in seconds.
            context: The memory that the classifier may attend to.
        """
        connection = self._connection
        if not (fingerprint := read_trained_fingerprint(connection)):
            return
        if fingerprint != self._fingerprint:
            self._head = load_species_head(connection)
            self._labelled_by_camera = {}
            self._fingerprint = fingerprint
        if camera not in self._labelled_by_camera:
            self._labelled_by_camera[camera] = _load_labelled_if_any_blank(connection, camera)

        if timestamps and max(timestamps) - min(timestamps) <= SEQUENCE_GAP_SECONDS:
            burst = build_time_range_filter(min(timestamps) - SEQUENCE_GAP_SECONDS, max(timestamps))
        else:
            burst = build_media_filter(media_ids)
        if not (stored := load_embeddings(connection, camera, burst)):
            return
        matches = find_blank_matches(connection, camera, stored, self._labelled_by_camera[camera])
        predictions = [
            prediction
            for prediction in _compute_changed_predictions(stored, self._head, matches, context)
            if prediction.key.media_id in media_ids
        ]
        store_predictions(connection, predictions, classifier=FEW_SHOT_CLASSIFIER)


def update_classifications(
    state_directory: Path,
    writer: DatabaseWriter,
    supervisor: ThreadSupervisor,
    progress: Progress,
    only: Container[str] | None = None,
) -> None:
    """Retrain the head if the labels have changed, then classify and count the outdated cameras.

    Args:
        state_directory: The state, which is read through a connection of its own.
        writer: Stores the results in short transactions.
        supervisor: Interrupts the work on shutdown.
        progress: Reports the cameras that are done.
        only: The cameras to consider, or None for all. After retraining, all are considered.
    """
    with open_for_reading(state_directory) as connection:
        assert connection
        training_fingerprint = get_training_fingerprint(connection)
        if training_fingerprint != read_trained_fingerprint(connection):
            writer.run_with_connection(
                _store_head, train_classifier(connection), training_fingerprint
            )
            only = None
        connection.rollback()  # The next snapshot includes the new head.
        fingerprints = list_unclassified_cameras(connection)
        cameras = [camera for camera in fingerprints if only is None or camera in only]
        head = load_species_head(connection)
        context = read_scoring_settings(connection).context
        threshold = read_run_settings(connection).min_confidence or DEFAULT_THRESHOLD
        for camera in progress.track_items(cameras, "Naming species", len(cameras)):
            if stored := load_embeddings(connection, camera):
                labelled = stored[stored.batch.sample_weights == PERSON_SAMPLE_WEIGHT]
                matches = find_blank_matches(connection, camera, stored, labelled)
                connection.rollback()  # An open snapshot would block WAL checkpoints.
                predictions = _compute_changed_predictions(stored, head, matches, context)
                for batch in batched(predictions, _PREDICTIONS_PER_TRANSACTION, strict=False):
                    supervisor.raise_if_stopping()
                    writer.run_with_connection(store_classifications, batch, FEW_SHOT_CLASSIFIER)
                frame_counts = count_changed_frames(stored, labelled, matches, threshold)
                writer.run_with_connection(store_frame_counts, camera, frame_counts)
                logger.debug("Classified %d proposals of camera %s", len(stored.batch), camera)
            writer.run_with_connection(mark_camera_classified, camera, fingerprints[camera])
        connection.rollback()
        writer.run_with_connection(
            store_camera_counts, compute_camera_counts(connection, threshold)
        )


def _compute_changed_predictions(
    stored: StoredEmbeddings, head: SpeciesHead | None, blank_matches: Indices, context: Context
) -> Iterator[Prediction]:
    """Yield the predictions that differ from the stored ones, in the order of their table."""
    confidence = stored.detector_confidence.copy()
    species = np.full(len(confidence), None)
    species_confidence = np.zeros(len(confidence))
    is_background = blank_matches != NO_LABEL
    animal_indices = np.flatnonzero(stored.is_animal & ~is_background)
    if head and len(animal_indices):
        animals = stored.batch[animal_indices]
        for part, attended in apply_attention(animals, head.projection, context):
            output = predict_species(animals[part], attended, head)
            indices = animal_indices[part]
            has_species = (output.species != "") & (stored.categories[indices] == "animal")
            species[indices[has_species]] = output.species[has_species]
            species_confidence[indices[has_species]] = output.species_confidence[has_species]
            is_raised = has_species & (output.confidence > animals.confidence[part])
            confidence[indices[is_raised]] = output.confidence[is_raised]
    confidence[is_background] = MIN_CONFIDENCE
    species_confidence = species_confidence.round(_SPECIES_CONFIDENCE_DECIMALS)

    changed_indices = np.flatnonzero(
        (species != stored.species)
        | (confidence != stored.confidence)
        | (np.abs(species_confidence - stored.species_confidence) > _SPECIES_CONFIDENCE_TOLERANCE)
    )
    order = changed_indices[np.argsort(stored.batch.frames[changed_indices], kind="stable")]
    species_confidence_or_none = species_confidence.astype(object)
    species_confidence_or_none[~species.astype(bool)] = None
    adjusted_confidence = confidence.astype(object)
    adjusted_confidence[confidence == stored.detector_confidence] = None
    keys = map(
        ProposalKey,
        stored.media_ids[order].tolist(),
        stored.frame_numbers[order].tolist(),
        stored.ranks[order].tolist(),
        strict=True,
    )
    return map(
        Prediction,
        keys,
        species[order].tolist(),
        species_confidence_or_none[order].tolist(),
        adjusted_confidence[order].tolist(),
        strict=True,
    )


def _load_labelled_if_any_blank(connection: Connection, camera: str) -> StoredEmbeddings | None:
    """Return the labelled proposals of `camera`, or None if there is no blank to propagate."""
    labelled = load_embeddings(connection, camera, LABELLED_ONLY)
    return labelled if labelled and (labelled.batch.labels == "blank").any() else None


def _store_head(connection: Connection, result: TrainingResult, fingerprint: str | None) -> None:
    write_model(connection, SPECIES_MODEL, result.head.to_bytes() if result.head else None)
    write_trained_fingerprint(connection, fingerprint)
    write_species_outcomes(connection, result.outcomes)
    clear_mapped_species(connection)
