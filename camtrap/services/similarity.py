"""Visits and their embeddings, for clustering unclassified animals and for similarity search."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.clustering import (
    SimilarityIndex,
    cluster_embeddings,
    merge_similar_clusters,
)
from camtrap.classifiers.embeddings import Indices, l2_normalize, rowwise_dot, segment_sum
from camtrap.classifiers.prototype.attention import apply_attention
from camtrap.config import Config
from camtrap.db.conflicts import get_label_revisions
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.embeddings import count_embeddings
from camtrap.db.invalidation import get_camera_revisions
from camtrap.domain.arrays import Floats
from camtrap.domain.options import Context
from camtrap.pipeline.classifier_training import TrainingSet
from camtrap.pipeline.embeddings import load_embeddings
from camtrap.services.detection_refs import (
    PACKED_REF_DTYPE,
    DetectionRef,
    PackedRefs,
    unpack_detection_refs,
)

_MAX_CLUSTERED_VISITS = 4000
_MAX_CLUSTERS = 120
_MAX_GROUP_SIZE = 48
# The projection is fitted again when the number of embeddings has grown by this factor.
_REFIT_GROWTH_FACTOR = 2


class Visit(NamedTuple):
    """One animal, or several similar ones, in consecutive frames."""

    camera: str
    representative: DetectionRef
    name: str
    unclassified_refs: PackedRefs
    """Its boxes that have neither a predicted species nor a label."""
    revision: str
    """The label revision of the media of its representative box."""


@dataclass(frozen=True)
class CameraVisits:
    """The visits of one camera, with their embeddings [len(visits), projected dimension]."""

    visits: list[Visit]
    embeddings: NDArray[np.float16]


@dataclass(frozen=True)
class VisitIndex:
    """One snapshot of the visits. The default is that of a state without embeddings."""

    visits: list[Visit] = field(default_factory=list)
    groups: list[list[Visit]] = field(default_factory=list)
    similarity_index: SimilarityIndex | None = None
    """Its row numbers are indexes into `visits`."""
    camera_revisions: Mapping[str, Hashable] | None = None
    """The revisions that the snapshot was built from."""


class VisitIndexBuilder:
    """Builds successive snapshots, reusing the visits of each camera that is unchanged."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._projection: Floats | None = None
        self._fitted_embedding_count = 0
        self._cameras: dict[Hashable, CameraVisits] = {}
        self._index = VisitIndex()

    def build_index(self) -> VisitIndex:
        """Return a snapshot of the state. Only one thread may call this at a time."""
        with open_for_reading(self._config.state) as connection:
            if connection is None:
                return VisitIndex()
            revisions = get_camera_revisions(connection)
            projection = self._update_projection(connection)
            if projection is None:
                return VisitIndex(camera_revisions=revisions)
            cameras: dict[Hashable, CameraVisits] = {}
            for camera, revision in revisions.items():
                key = camera, revision
                cameras[key] = self._cameras.get(key) or load_camera_visits(
                    connection, camera, projection, self._config.min_confidence
                )
                connection.rollback()  # A long read transaction would block WAL checkpoints.
        if cameras.keys() != self._cameras.keys():
            parts = list(cameras.values())
            self._index = VisitIndex(
                visits=[visit for part in parts for visit in part.visits],
                groups=cluster_unclassified_visits(parts),
                similarity_index=SimilarityIndex(projection, [part.embeddings for part in parts]),
            )
        self._cameras = cameras
        return replace(self._index, camera_revisions=revisions)

    def _update_projection(self, connection: Connection) -> Floats | None:
        """Return the projection, or None if the state has no embeddings to fit one to."""
        embedding_count = count_embeddings(connection)
        has_grown = embedding_count > _REFIT_GROWTH_FACTOR * self._fitted_embedding_count
        if self._projection is None or has_grown:
            training_set = TrainingSet.from_database(connection)
            if not training_set:
                return None
            connection.rollback()  # The projection is fitted outside the transaction.
            self._projection = training_set.projection
            self._fitted_embedding_count = embedding_count
            self._cameras = {}
        return self._projection


def load_camera_visits(
    connection: Connection, camera: str, projection: Floats, threshold: float
) -> CameraVisits:
    """Group the camera's exported animal boxes into visits, each with one embedding."""
    visits: list[Visit] = []
    embeddings = [np.empty((0, len(projection)), np.float16)]
    stored = load_embeddings(connection, camera)
    if not stored:
        return CameraVisits(visits, embeddings[0])
    stored = stored[stored.is_animal & (stored.confidence >= threshold) & ~stored.is_discarded]
    batch = stored.batch
    names = np.where(batch.labels != "", batch.labels, stored.species)
    refs = np.empty(len(batch), PACKED_REF_DTYPE)
    refs["media_id"] = stored.media_ids
    refs["frame"] = stored.frame_numbers
    top_left, bottom_right = batch.boxes[:, :2], batch.boxes[:, 2:]
    refs["box"] = np.hstack([top_left, bottom_right - top_left])
    revisions = get_label_revisions(connection, stored.media_ids)

    for chunk, attended in apply_attention(batch, projection, Context.FULL):
        chunk_names, chunk_refs = names[chunk], refs[chunk]
        is_unclassified = ~chunk_names.astype(bool)
        representatives, member_lists = _group_by_representative(attended.representatives)
        for name, ref, members in zip(
            chunk_names[representatives],
            unpack_detection_refs(chunk_refs[representatives]),
            member_lists,
            strict=True,
        ):
            unclassified = chunk_refs[members[is_unclassified[members]]]
            visits.append(
                Visit(camera, ref, name or "animal", unclassified, revisions[ref.media_id])
            )
        embeddings.append(attended.long_term[representatives].astype(np.float16))
    return CameraVisits(visits, np.concatenate(embeddings))


def _group_by_representative(assignments: Indices) -> tuple[Indices, list[Indices]]:
    """Return each representative's index and its members'. A box assigned -1 represents itself."""
    assignments = np.where(assignments < 0, np.arange(len(assignments)), assignments)
    order = np.argsort(assignments, kind="stable")
    representatives, starts = np.unique(assignments[order], return_index=True)
    return representatives, np.split(order, starts[1:])


def cluster_unclassified_visits(cameras: Sequence[CameraVisits]) -> list[list[Visit]]:
    """Cluster the visits that have unclassified boxes.

    Returns:
        The groups, those with the most such boxes first. Each starts with its most typical visit.
    """
    candidates = [
        (visit, camera.embeddings[index])
        for camera in cameras
        for index, visit in enumerate(camera.visits)
        if len(visit.unclassified_refs)
    ]
    if not candidates:
        return []
    candidates.sort(key=lambda candidate: -len(candidate[0].unclassified_refs))
    del candidates[_MAX_CLUSTERED_VISITS:]
    visits = [visit for visit, _ in candidates]
    embeddings = l2_normalize(np.stack([embedding for _, embedding in candidates]))

    cluster_ids = cluster_embeddings(embeddings, min(_MAX_CLUSTERS, int(2 * len(visits) ** 0.5)))
    cluster_ids = merge_similar_clusters(_compute_centroids(embeddings, cluster_ids))[cluster_ids]
    centroids = _compute_centroids(embeddings, cluster_ids)
    similarities = rowwise_dot(embeddings, centroids[cluster_ids])

    clusters: list[list[Visit]] = [[] for _ in centroids]
    for index in np.argsort(-similarities, kind="stable"):
        clusters[cluster_ids[index]].append(visits[index])
    groups = [
        list(group)
        for cluster in clusters
        for group in batched(cluster, _MAX_GROUP_SIZE, strict=False)
    ]
    return sorted(groups, key=lambda group: -sum(len(visit.unclassified_refs) for visit in group))


def _compute_centroids(embeddings: Floats, cluster_ids: Indices) -> Floats:
    return l2_normalize(segment_sum(embeddings, cluster_ids, int(cluster_ids.max()) + 1))
