"""Creates the alerts that the user's rule asks for. daemon/webhook.py delivers them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from camtrap.analysis.relations.scene_graph import SceneGraphBuilder, list_phrases
from camtrap.db.alerts import create_alert
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.media_query import MediaQuery
from camtrap.db.results import MediaResult, read_media_results
from camtrap.domain.detections import Detection
from camtrap.domain.options import AlertRule
from camtrap.domain.sequences import ZONE_CROSSING_GAP_SECONDS
from camtrap.utils.text import normalize_name
from camtrap.utils.time import iso_to_seconds


def prepare_alerts(state_directory: Path, rule: AlertRule | None) -> None:
    """Fit the relation classifier that `create_alerts` uses. Call it outside any transaction."""
    if not rule:
        return
    with open_for_reading(state_directory) as connection:
        if not connection:
            return
        graph_builder = SceneGraphBuilder(connection, rule.word_model)
        if _mentions_relation(rule, graph_builder):
            graph_builder.update_classifier()


def create_alerts(connection: Connection, rule: AlertRule, query: MediaQuery) -> None:
    """Create the alerts for the media that `query` selects.

    Call it in the transaction that stores their results, so that no crash loses or repeats one.
    """
    graph_builder = SceneGraphBuilder(connection, rule.word_model, may_fit=False)
    needs_relations = _mentions_relation(rule, graph_builder)
    pending_query = replace(query, is_alert_pending=True)
    for result in read_media_results(connection, rule.min_confidence, pending_query):
        # Of several detections of one subject, the most confident is assigned last.
        detections_by_subject = {
            normalize_name(name): detection
            for detection in sorted(result.detections, key=lambda detection: detection.confidence)
            for name in (detection.category, detection.name)
        }
        if detections_by_subject and needs_relations:
            detections_by_subject.update(
                _find_relations(connection, graph_builder, result, rule.min_confidence)
            )
        for subject in sorted(detections_by_subject.keys() & rule.subjects):
            detection = detections_by_subject[subject]
            create_alert(connection, result, subject, detection, rule.gap_seconds)


def find_previous_result(
    connection: Connection, result: MediaResult, threshold: float
) -> list[MediaResult]:
    """Return the preceding result from which an animal may have entered or left a zone.

    The list has one element, or none if the camera detected nothing shortly before.
    """
    if not result.captured_at:
        return []
    timestamp = iso_to_seconds(result.captured_at)
    period = (timestamp - ZONE_CROSSING_GAP_SECONDS, timestamp + 1)
    query = MediaQuery(camera=result.camera, period=period)
    earlier_results = [
        other
        for other in read_media_results(connection, threshold, query)
        if other.detections and (other.captured_at, other.file) < (result.captured_at, result.file)
    ]
    return earlier_results[-1:]


def _mentions_relation(rule: AlertRule, graph_builder: SceneGraphBuilder) -> bool:
    subject_words = " ".join(rule.subjects).split()
    return any(
        normalize_name(predicate).split()[0] in subject_words
        for predicate in graph_builder.predicates
    )


def _find_relations(
    connection: Connection, graph_builder: SceneGraphBuilder, result: MediaResult, threshold: float
) -> Iterator[tuple[str, Detection]]:
    """Yield each phrase that describes a relation in `result`, with its subject's detection."""
    previous_results = find_previous_result(connection, result, threshold)
    for graph in graph_builder.build_graphs([*previous_results, result]):
        if graph.result is not result:
            continue
        for relation in graph.relations:
            assert relation.subject.detection
            for phrase in list_phrases(relation):
                yield phrase, relation.subject.detection
