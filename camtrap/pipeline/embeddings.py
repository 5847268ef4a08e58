"""Loads a camera's stored embeddings as the arrays that classifiers work on."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.embeddings import UNTIMED, EmbeddingBatch
from camtrap.db.connection import Connection
from camtrap.db.deployments import read_deployment_specs
from camtrap.db.embeddings import EmbeddingFilter, EmbeddingRows, read_camera_embeddings
from camtrap.db.settings import read_scoring_settings
from camtrap.domain.deployments import get_deployment_starts
from camtrap.domain.detections import BY_PERSON
from camtrap.domain.labels import NOT_ANIMALS

PERSON_SAMPLE_WEIGHT = 1.0
# A tool's labels are wrong more often than a person's.
_TOOL_SAMPLE_WEIGHT = 0.3

# Added to timestamps, so that attention cannot reach across deployments or untimed media.
_DEPLOYMENT_SPACING_SECONDS = 1e9
_UNTIMED_SPACING_SECONDS = 86_400.0

_FRAME_NUMBER_BITS = 32

type _Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class StoredEmbeddings:
    """A classifier's input, with the key and current prediction of each of its n proposals."""

    batch: EmbeddingBatch
    media_ids: NDArray[np.object_]
    frame_numbers: NDArray[np.int64]
    ranks: NDArray[np.int64]
    offset_seconds: NDArray[np.object_]
    """[n]: the frame's offset into its video, or None for an image."""
    categories: NDArray[np.object_]
    detector_confidence: NDArray[np.float64]
    confidence: NDArray[np.float64]
    """[n]: after the stored prediction's adjustment."""
    species: NDArray[np.object_]
    """[n]: the predicted species, or None."""
    species_confidence: NDArray[np.float64]
    """[n]: 0 without a predicted species."""
    is_discarded: NDArray[np.bool_]
    """[n]: whether a label overrides the proposal without giving it a training label."""

    def __getitem__(self, index: Any) -> StoredEmbeddings:
        """Apply a NumPy index to every field."""
        return StoredEmbeddings(
            **{field.name: getattr(self, field.name)[index] for field in fields(self)}
        )

    @property
    def is_animal(self) -> NDArray[np.bool_]:
        """[n]: according to the proposal's label if it has one, and otherwise to its category."""
        labels = self.batch.labels
        has_animal_label = np.logical_and.reduce([labels != name for name in NOT_ANIMALS])
        return np.asarray(np.where(labels == "", self.categories == "animal", has_animal_label))


def load_embeddings(
    connection: Connection, camera: str, *filters: EmbeddingFilter
) -> StoredEmbeddings | None:
    """Return the confident or labelled proposals of `camera` in order of time, or None if none."""
    embedding_version = read_scoring_settings(connection).first_stage_version
    partitions = [
        _convert_rows(rows)
        for rows in read_camera_embeddings(connection, camera, embedding_version, *filters)
    ]
    if not partitions:
        return None
    # Popping frees each partition's array as soon as it is copied.
    columns = {
        name: np.concatenate([partition.pop(name) for partition in partitions])
        for name in list(partitions[0])
    }
    deployment_starts = get_deployment_starts(read_deployment_specs(connection), camera)
    batch = _build_batch(columns, np.array(deployment_starts, float))
    stored = StoredEmbeddings(
        batch=batch,
        media_ids=columns["media_id"],
        frame_numbers=columns["frame"].astype(np.int64),
        ranks=columns["rank"].astype(np.int64),
        offset_seconds=columns["offset_seconds"],
        categories=columns["category"],
        detector_confidence=columns["detector_confidence"].astype(float),
        confidence=columns["confidence"].astype(float),
        species=columns["species"],
        species_confidence=np.nan_to_num(columns["species_confidence"].astype(float)),
        is_discarded=columns["label_source"].astype(bool) & (batch.labels == ""),
    )
    return stored[np.lexsort((stored.ranks, batch.frames, batch.times))]


def _convert_rows(rows: EmbeddingRows) -> _Columns:
    """Transpose `rows` into object arrays, and their features into one float16 matrix."""
    values_by_name = dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))
    features = np.frombuffer(b"".join(values_by_name.pop("feature")), "<f2")
    columns = {name: np.array(values, object) for name, values in values_by_name.items()}
    return {"feature": features.reshape(len(rows), -1), **columns}


def _build_batch(columns: _Columns, deployment_starts: NDArray[np.float64]) -> EmbeddingBatch:
    _, media_indices = np.unique(columns["media_id"].astype("S"), return_inverse=True)
    frame_ids = media_indices.astype(np.int64) << _FRAME_NUMBER_BITS
    frame_ids |= columns["frame"].astype(np.int64)

    seconds = columns["seconds"].astype(float)
    deployment_indices = deployment_starts.searchsorted(seconds, "right")
    times = np.where(
        np.isnan(seconds),
        UNTIMED + _UNTIMED_SPACING_SECONDS * media_indices,
        seconds + _DEPLOYMENT_SPACING_SECONDS * deployment_indices,
    )
    times += np.nan_to_num(columns["offset_seconds"].astype(float))

    corners = np.stack(
        [columns.pop(name).astype(np.float32) for name in ("x", "y", "width", "height")], axis=1
    )
    corners[:, 2:] += corners[:, :2]

    has_label = columns["label"].astype(bool)
    source_weights = np.where(
        columns["label_source"] == BY_PERSON, PERSON_SAMPLE_WEIGHT, _TOOL_SAMPLE_WEIGHT
    )
    return EmbeddingBatch(
        features=columns.pop("feature"),
        times=times,
        frames=frame_ids,
        confidence=columns["detector_confidence"].astype(np.float32),
        boxes=corners,
        labels=np.where(has_label, columns["label"], ""),
        sample_weights=np.where(has_label, source_weights, 0).astype(np.float32),
    )
