"""Trains the species head on the stored labels and proposals."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from camtrap.classifiers.embeddings import EmbeddingBatch
from camtrap.classifiers.prototype.attention import apply_attention
from camtrap.classifiers.prototype.filtering import remove_species
from camtrap.classifiers.prototype.model import SpeciesHead
from camtrap.classifiers.prototype.projection import fit_projection
from camtrap.classifiers.prototype.training import TrainingExamples, cross_validate, fit_head
from camtrap.db.classifiers import IMPORTED_MODEL, SPECIES_MODEL, read_model
from camtrap.db.connection import Connection
from camtrap.db.embeddings import build_hour_sample_filter, count_embeddings
from camtrap.db.invalidation import get_camera_revisions
from camtrap.db.mappings import read_mappings
from camtrap.db.settings import SpeciesOutcomes, read_scoring_settings
from camtrap.db.species import read_species_table
from camtrap.domain.arrays import Floats
from camtrap.domain.options import Context
from camtrap.pipeline.embeddings import load_embeddings
from memory_store import sample_frames

logger = logging.getLogger(__name__)

# This many unlabelled embeddings suffice to represent a survey's animals.
_MAX_UNLABELLED_COUNT = 20_000
_BACKGROUND_FRAME_COUNT = 2000
_MAX_BACKGROUND_LOGIT = -1


@dataclass(frozen=True)
class TrainingSet:
    """A sample of every camera's animals, including all that are labelled."""

    camera_batches: list[EmbeddingBatch]
    background_features: Floats
    context: Context
    embedding_version: str

    @staticmethod
    def from_database(connection: Connection) -> TrainingSet | None:
        """Load the sample, or return None if no camera has an animal."""
        cameras = sorted(get_camera_revisions(connection))
        sample_fraction = _MAX_UNLABELLED_COUNT / max(1, count_embeddings(connection))
        camera_batches = []
        for camera in cameras:
            filters = []
            if sample_fraction < 1:
                filters.append(build_hour_sample_filter(camera, sample_fraction))
            stored = load_embeddings(connection, camera, *filters)
            if stored and stored.is_animal.any():
                camera_batches.append(stored.batch[stored.is_animal])
        if not camera_batches:
            return None
        scoring = read_scoring_settings(connection)
        background = _sample_background_features(connection, cameras, scoring.first_stage_version)
        return TrainingSet(
            camera_batches=camera_batches,
            background_features=background.reshape(-1, camera_batches[0].features.shape[1]),
            context=scoring.context,
            embedding_version=scoring.first_stage_version,
        )

    @cached_property
    def projection(self) -> Floats:
        """The linear map that suppresses background and variation within a visit."""
        return fit_projection(self.camera_batches, self.background_features)

    def build_examples(self) -> TrainingExamples:
        """Project the embeddings and apply attention within each camera."""
        return TrainingExamples.concatenate(
            [
                TrainingExamples.from_embeddings(batch[part], attended)
                for batch in self.camera_batches
                for part, attended in apply_attention(batch, self.projection, self.context)
            ]
        )

    def train_head(self, examples: TrainingExamples) -> SpeciesHead | None:
        """Fit a head to `examples`. With `Context.NONE`, the unlabelled ones are ignored."""
        return fit_head(
            examples,
            self.projection,
            self.embedding_version,
            from_unlabelled=self.context != Context.NONE,
        )


@dataclass(frozen=True)
class TrainingResult:
    """A trained head, and its cross-validation results by species."""

    head: SpeciesHead | None
    outcomes: dict[str, SpeciesOutcomes]


def train_classifier(connection: Connection) -> TrainingResult:
    """Read the labels, end the read transaction of `connection`, and fit the head."""
    imported_head = remove_species(
        load_species_head(connection, IMPORTED_MODEL), read_mappings(connection)
    )
    training_set = TrainingSet.from_database(connection)
    scientific_names = {
        name: scientific_name
        for name, scientific_name in read_species_table(connection).items()
        if scientific_name
    }
    connection.rollback()  # An open snapshot would block WAL checkpoints during the fit.
    if not training_set:
        return TrainingResult(imported_head, {})
    examples = training_set.build_examples()
    local_names = examples.names
    if not (local_names != "").any():
        return TrainingResult(imported_head, {})
    if imported_head:
        imported = TrainingExamples.from_imported_head(imported_head, training_set.projection)
        examples = TrainingExamples.concatenate([examples, imported])
    head = training_set.train_head(examples)
    assert head
    validation_counts = cross_validate(examples, training_set.train_head)
    outcomes = {}
    for name in head.names:
        correct_count, incorrect_count, unclassified_count = validation_counts.get(name, (0, 0, 0))
        outcomes[name] = SpeciesOutcomes(
            event_count=int((local_names == name).sum()),
            correct_count=correct_count,
            incorrect_count=incorrect_count,
            unclassified_count=unclassified_count,
        )
    logger.info("Trained the species head on %d species", len(head.names))
    return TrainingResult(replace(head, scientific_names=scientific_names), outcomes)


def load_species_head(connection: Connection, name: str = SPECIES_MODEL) -> SpeciesHead | None:
    """Return the stored head `name`, or None if it is absent or for another embedding version."""
    if not (content := read_model(connection, name)):
        return None
    head = SpeciesHead.from_bytes(content)
    embedding_version = read_scoring_settings(connection).first_stage_version
    return head if head.embedding_version == embedding_version else None


def _sample_background_features(
    connection: Connection, cameras: list[str], embedding_version: str
) -> Floats:
    """Return, for a sample of frames, the weakest proposal that does not overlap the best one."""
    frames_per_camera = _BACKGROUND_FRAME_COUNT // len(cameras) + 1
    features = []
    for camera in cameras:
        for frame in sample_frames(connection, camera, embedding_version, frames_per_camera):
            corners, best_corners = frame.boxes, frame.boxes[0]
            is_disjoint = (corners[:, :2] > best_corners[2:]) | (corners[:, 2:] < best_corners[:2])
            is_weak = frame.logits.max(axis=1) < _MAX_BACKGROUND_LOGIT
            features += list(frame.features[is_disjoint.any(axis=1) & is_weak][-1:])
    return np.array(features, np.float32)
