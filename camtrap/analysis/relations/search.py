"""Finds the relations of a survey that match its filter."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from camtrap.analysis.relations.geometry import Relation
from camtrap.analysis.relations.scene_graph import SceneGraph, SceneGraphBuilder, list_phrases
from camtrap.analysis.survey import Survey
from camtrap.db.media_query import MediaQuery
from camtrap.db.species import read_species_table
from camtrap.domain.detections import CATEGORIES
from camtrap.errors import CamtrapError
from camtrap.utils.text import normalize_name

_MAX_LISTED_NAMES = 40
_CROSSING_PREDICATES = ("entering", "leaving")


class RelationQuery(NamedTuple):
    """A search for a relation. An empty field matches anything."""

    subject: str = ""
    predicate: str = ""
    object: str = ""

    def matches_relation(self, relation: Relation) -> bool:
        """Match each end of `relation` by its name or its category."""
        return not self.predicate or normalize_name(" ".join(self)) in list_phrases(relation)


class RelationSearch:
    """Matches `survey.query_filter.relation`, or every relation if that is unset.

    The filter's species, category and `checked` may be satisfied by either end of a relation.
    """

    def __init__(self, survey: Survey) -> None:
        """Parse the relation, and raise CamtrapError if it has an unknown name or predicate."""
        self._survey = survey
        self.builder = SceneGraphBuilder(survey.connection, survey.config.word_model)
        self.query = RelationQuery()
        if text := survey.query_filter.relation:
            self.query = _parse_query(text, self.builder, read_species_table(survey.connection))

    def find_relations(
        self, media_query: MediaQuery | None = None
    ) -> Iterator[tuple[SceneGraph, Relation]]:
        """Yield the matches by camera and time.

        Args:
            media_query: Restricts the search, for example to one camera and one page of times.
        """
        media_query = media_query or MediaQuery()
        for camera in self._survey.cameras:
            if media_query.camera not in (None, camera):
                continue
            names = self._list_required_names(camera)
            camera_query = replace(media_query, camera=camera, detected_names=names)
            results = self._survey.read_results_with_detections(camera_query)
            for graph in self.builder.build_graphs(results):
                for relation in filter(self._matches_relation, graph.relations):
                    yield graph, relation

    def _list_required_names(self, camera: str) -> list[list[str]]:
        """Return `MediaQuery.detected_names`, omitting only media that no match depends on."""
        if self.query.predicate in _CROSSING_PREDICATES:
            # They depend on the previous frame, whatever it shows.
            return []
        names = [self.query.subject]
        if self.query.object not in self.builder.zones.get(camera, {}):
            names.append(self.query.object)
        return [[name] for name in names if name]

    def _matches_relation(self, relation: Relation) -> bool:
        detections = filter(None, (relation.subject.detection, relation.object.detection))
        has_matching_end = any(map(self._survey.filter.matches_detection, detections))
        return has_matching_end and self.query.matches_relation(relation)


def _parse_query(text: str, builder: SceneGraphBuilder, species: Iterable[str]) -> RelationQuery:
    """Parse a search such as `deer in salt-lick`, of which either end may be omitted.

    Raises:
        CamtrapError: If `text` is not a known predicate between known names.
    """
    zone_names = (name for zones in builder.zones.values() for name in zones)
    names = {normalize_name(name): name for name in (*species, *zone_names, *CATEGORIES, "")}
    padded_text = f" {normalize_name(text)} "
    for predicate in sorted(builder.predicates, key=len, reverse=True):
        parts = padded_text.partition(f" {normalize_name(predicate)} ")
        subject, separator, other = map(str.strip, parts)
        if separator and subject in names and other in names:
            return RelationQuery(names[subject], predicate, names[other])
    listed_names = sorted(filter(None, names.values()))[:_MAX_LISTED_NAMES]
    raise CamtrapError(
        f"write {text!r} as `deer in salt-lick`, with one of {', '.join(builder.predicates)} "
        f"between two of {', '.join(listed_names)}"
    )
