"""Each stored frame as a graph of its detections and its camera's zones."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import batched, permutations, product
from typing import NamedTuple

import numpy as np

from camtrap.analysis.relations.classifier import (
    PAIR_EMBEDDING_DIM,
    Pair,
    PairClassifier,
    Predictions,
)
from camtrap.analysis.relations.geometry import (
    GEOMETRIC_PREDICATES,
    Node,
    Relation,
    build_nodes,
    build_relation,
    build_zone_node,
    find_geometric_relations,
    find_neighbor_pairs,
)
from camtrap.db.connection import Connection
from camtrap.db.embeddings import BoxEmbedding, read_box_embeddings
from camtrap.db.media_query import MediaQuery
from camtrap.db.relation_labels import list_relation_labels
from camtrap.db.results import FrameResult, MediaResult, read_media_results
from camtrap.db.settings import read_trained_fingerprint
from camtrap.db.zones import read_zones
from camtrap.domain.arrays import Floats
from camtrap.domain.boxes import is_same_box
from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.domain.sequences import ZONE_CROSSING_GAP_SECONDS
from camtrap.utils.text import normalize_name
from camtrap.utils.time import iso_to_seconds

logger = logging.getLogger(__name__)

NO_RELATION = "none"
"""The predicate of a pair that has no relation."""

_MIN_PROBABILITY = 0.5
_MAX_CAPTION_PHRASES = 4
# In a frame with more nodes, only neighbors and labelled pairs are classified.
_MAX_EXHAUSTIVE_NODES = 4
_BATCH_SIZE = 500


class PairPrediction(NamedTuple):
    """The classifier's output for one ordered pair of nodes."""

    subject: Node
    object: Node
    predictions: Predictions


class SceneGraph(NamedTuple):
    """The nodes and relations of one frame."""

    result: MediaResult
    frame: FrameResult
    seconds: float | None
    """The frame's time on the camera's clock."""
    nodes: list[Node]
    relations: list[Relation]
    pair_predictions: list[PairPrediction]
    """One for each pair that was classified."""

    @property
    def caption(self) -> str:
        """Its first few distinct relations, as text."""
        all_phrases = (
            f"{relation.subject.name} {relation.predicate} {relation.object.name}"
            for relation in drop_inverse_relations(self.relations)
        )
        phrases = list(dict.fromkeys(all_phrases))
        if len(phrases) > _MAX_CAPTION_PHRASES:
            phrases[_MAX_CAPTION_PHRASES:] = [f"and {len(phrases) - _MAX_CAPTION_PHRASES} more"]
        return "; ".join(phrases)


class _Candidate(NamedTuple):
    graph: SceneGraph
    subject: Node
    object: Node


class _CachedClassifier(NamedTuple):
    fingerprint: str
    classifier: PairClassifier | None


# By database URL. Fitting takes too long to repeat for each request or alert.
_classifier_cache: dict[object, _CachedClassifier] = {}


def drop_inverse_relations(relations: Iterable[Relation]) -> Iterator[Relation]:
    """Yield one of each two relations that state the same fact in opposite directions."""
    for relation in relations:
        is_mirrored = (
            relation.predicate == "next to" and relation.subject.box >= relation.object.box
        )
        if not is_mirrored and relation.predicate != "behind":
            yield relation


def list_phrases(relation: Relation) -> set[str]:
    """Return every normalized search phrase that `relation` matches."""
    names = product([*relation.subject.names, ""], [*relation.object.names, ""])
    return {normalize_name(f"{subject} {relation.predicate} {other}") for subject, other in names}


class SceneGraphBuilder:
    """Builds scene graphs from one snapshot of a state's zones and relation labels."""

    def __init__(
        self, connection: Connection, word_model: str | None, *, may_fit: bool = True
    ) -> None:
        """Read the zones and relation labels.

        Args:
            connection: An open state.
            word_model: The name or directory of a text encoder for species and zone names.
            may_fit: If False, as in a write transaction, the last fitted classifier is used.
        """
        self._connection = connection
        self._word_model = word_model
        self._may_fit = may_fit
        self._labels = list_relation_labels(connection)
        self.zones = read_zones(connection)

    @property
    def predicates(self) -> list[str]:
        """The geometric and the learned predicates, sorted."""
        learned = {label.predicate for labels in self._labels.values() for label in labels}
        return sorted({*GEOMETRIC_PREDICATES, *learned} - {NO_RELATION})

    def build_graphs(self, results: Iterable[MediaResult]) -> Iterator[SceneGraph]:
        """Yield the graphs of `build_geometric_graphs`, with the learned relations added."""
        for graphs in batched(self.build_geometric_graphs(results), _BATCH_SIZE, strict=False):
            self._add_learned_relations(graphs)
            yield from graphs

    def build_geometric_graphs(self, results: Iterable[MediaResult]) -> Iterator[SceneGraph]:
        """Yield a graph for each frame with detections. `results` must be in order of time."""
        previous: SceneGraph | None = None
        for result in results:
            zones = self.zones.get(result.camera, {})
            for frame in result.frames:
                if not frame.detections:
                    continue
                seconds = None
                if result.captured_at:
                    seconds = iso_to_seconds(result.captured_at) + (frame.offset_seconds or 0)
                nodes = build_nodes(frame.detections)
                previous_nodes = _get_previous_nodes(previous, result.camera, seconds)
                relations = list(find_geometric_relations(nodes, previous_nodes, zones))
                previous = SceneGraph(result, frame, seconds, nodes, relations, pair_predictions=[])
                yield previous

    def update_classifier(self) -> None:
        """Fit the classifier once in each process, and again when labels or species change."""
        species_fingerprint = read_trained_fingerprint(self._connection)
        fingerprint = repr((self._labels, self.zones, self._word_model, species_fingerprint))
        url = self._connection.engine.url
        if url not in _classifier_cache or _classifier_cache[url].fingerprint != fingerprint:
            _classifier_cache[url] = _CachedClassifier(fingerprint, self._fit_classifier())

    @cached_property
    def _classifier(self) -> PairClassifier | None:
        if self._may_fit:
            self.update_classifier()
        cached = _classifier_cache.get(self._connection.engine.url)
        return cached.classifier if cached else None

    def _add_learned_relations(self, graphs: Sequence[SceneGraph]) -> None:
        if not (self._labels and self._classifier):
            return
        candidates = [candidate for graph in graphs for candidate in self._list_candidates(graph)]
        outputs = self._classifier(self._build_pairs(candidates)) if candidates else []
        for candidate, predictions in zip(candidates, outputs, strict=True):
            graph, subject, other = candidate
            graph.pair_predictions.append(PairPrediction(subject, other, predictions))
            predicate, probability = predictions[0]
            if labelled_predicate := self._find_label(candidate):
                predicate, probability = labelled_predicate, 1.0
            if predicate == NO_RELATION or probability < _MIN_PROBABILITY:
                continue
            edges = ((edge.subject, edge.predicate, edge.object) for edge in graph.relations)
            if (subject, predicate, other) not in edges:
                graph.relations.append(build_relation(subject, predicate, other, probability))

    def _list_candidates(self, graph: SceneGraph) -> list[_Candidate]:
        candidates = [_Candidate(graph, *nodes) for nodes in permutations(graph.nodes, 2)]
        if len(graph.nodes) > _MAX_EXHAUSTIVE_NODES:
            neighbors = set(map(frozenset, find_neighbor_pairs(graph.nodes)))
            candidates = [
                candidate
                for candidate in candidates
                if {candidate.subject, candidate.object} in neighbors or self._find_label(candidate)
            ]
        zones = self.zones.get(graph.result.camera, {})
        zone_nodes = [build_zone_node(name, vertices) for name, vertices in zones.items()]
        return candidates + [
            _Candidate(graph, *nodes) for nodes in product(graph.nodes, zone_nodes)
        ]

    def _find_label(self, candidate: _Candidate) -> str | None:
        """Return the predicate that a person last gave to `candidate`."""
        graph, subject, other = candidate
        for label in reversed(self._labels.get(graph.result.media_id, [])):
            if label.frame != graph.frame.number or not is_same_box(label.subject, subject.box):
                continue
            if (
                is_same_box(label.object, other.box)
                if other.detection
                else label.zone == other.name
            ):
                return label.predicate
        return None

    def _build_pairs(self, candidates: Sequence[_Candidate]) -> list[Pair]:
        media_ids = list({candidate.graph.result.media_id for candidate in candidates})
        stored = read_box_embeddings(self._connection, media_ids)
        return [
            Pair(
                names=(subject.name, other.name),
                boxes=(subject.box, other.box),
                embeddings=np.stack(
                    [_find_embedding(stored, graph, node) for node in (subject, other)]
                ),
            )
            for graph, subject, other in candidates
        ]

    def _fit_classifier(self) -> PairClassifier | None:
        """Fit to the labelled frames, in which every unlabelled pair counts as NO_RELATION."""
        query = MediaQuery(has_relation_labels=True)
        results = read_media_results(self._connection, DEFAULT_THRESHOLD, query)
        candidates = [
            candidate
            for graph in self.build_geometric_graphs(results)
            if any(
                label.frame == graph.frame.number for label in self._labels[graph.result.media_id]
            )
            for candidate in self._list_candidates(graph)
        ]
        pairs = self._build_pairs(candidates)
        predicates = [self._find_label(candidate) or NO_RELATION for candidate in candidates]
        negatives = [
            negative
            for pair, predicate in zip(pairs, predicates, strict=True)
            if predicate != NO_RELATION
            for negative in _separate_pair(pair)
        ]
        predicates += [NO_RELATION] * len(negatives)
        if len(set(predicates)) < 2:
            return None
        logger.info("Fitting the relation classifier to %d pairs", len(predicates))
        return PairClassifier(pairs + negatives, predicates, self._word_model)


def _get_previous_nodes(
    previous: SceneGraph | None, camera: str, seconds: float | None
) -> list[Node]:
    """Return the nodes of `previous` if it is recent enough to tell entering and leaving."""
    if not (previous and previous.result.camera == camera and seconds and previous.seconds):
        return []
    return previous.nodes if 0 <= seconds - previous.seconds <= ZONE_CROSSING_GAP_SECONDS else []


def _find_embedding(
    stored: Mapping[tuple[str, int], Sequence[BoxEmbedding]], graph: SceneGraph, node: Node
) -> Floats:
    """Return zeros for a zone, and for a box that was drawn by hand."""
    if node.detection:
        for embedding in stored.get((graph.result.media_id, graph.frame.number), []):
            if is_same_box(embedding.box, node.box):
                return np.frombuffer(embedding.feature, "<f2", PAIR_EMBEDDING_DIM).astype(
                    np.float32
                )
    return np.zeros(PAIR_EMBEDDING_DIM, np.float32)


def _separate_pair(pair: Pair) -> list[Pair]:
    """Return two negative examples, with the subject moved away horizontally and vertically."""
    subject, other = pair.boxes
    beside = subject._replace(x=subject.x + 3 * (subject.width + other.width))
    below = subject._replace(y=subject.y + subject.height + other.height)
    return [pair._replace(boxes=(box, other)) for box in (beside, below)]
