"""The tables of relations, of dwell times in zones, and of co-occurrence."""

from collections.abc import Iterator

from camtrap.analysis.caveats import count_unclassified, find_event_caveats, find_period_caveats
from camtrap.analysis.cooccurrence import CooccurrenceCounter
from camtrap.analysis.relations.search import RelationSearch
from camtrap.analysis.survey import Survey
from camtrap.analysis.zones import read_dwell_times
from camtrap.exporters.tables import Row, Table

_RELATION_COLUMNS = (
    "media_id",
    "camera",
    "file",
    "captured_at",
    "subject",
    "predicate",
    "object",
    "confidence",
    "offset_seconds",
    "subject_x",
    "subject_y",
    "subject_width",
    "subject_height",
    "object_x",
    "object_y",
    "object_width",
    "object_height",
)
_ZONE_COLUMNS = ("camera", "zone", "species", "frames", "stays", "seconds")
_COOCCURRENCE_COLUMNS = ("species", "other_species", "pictures", "events", "stations")


def build_relation_table(survey: Survey) -> Table:
    """Return a row for each relation in each frame."""
    return Table(_RELATION_COLUMNS, _build_relation_rows(survey), find_period_caveats(survey))


def build_zone_table(survey: Survey) -> Table:
    """Return a row for each species that was in each zone."""
    rows = [
        (
            dwell_time.camera,
            dwell_time.zone,
            dwell_time.species,
            dwell_time.frame_count,
            dwell_time.period_count,
            dwell_time.milliseconds / 1000,
        )
        for dwell_time in read_dwell_times(survey)
    ]
    return Table(_ZONE_COLUMNS, rows, find_period_caveats(survey))


def build_cooccurrence_table(survey: Survey) -> Table:
    """Return a row for each pair of species that shares a station."""
    counter = CooccurrenceCounter(survey.event_options.gap_seconds)
    unclassified_counts = {}
    for station, events in survey.read_station_events():
        counter.add_station(station, events)
        unclassified_counts[station] = count_unclassified(events)
    rows = [
        (pair.species, pair.other_species, pair.media_count, pair.event_count, pair.station_count)
        for pair in counter.list_pairs()
    ]
    return Table(_COOCCURRENCE_COLUMNS, rows, find_event_caveats(survey, unclassified_counts))


def _build_relation_rows(survey: Survey) -> Iterator[Row]:
    for graph, relation in RelationSearch(survey).find_relations():
        result = graph.result
        yield (
            result.media_id,
            result.camera,
            result.file,
            survey.format_capture_time(result, survey.find_deployment(result)),
            relation.subject.name,
            relation.predicate,
            relation.object.name,
            round(relation.confidence, 4),
            graph.frame.offset_seconds,
            *(round(coordinate, 4) for coordinate in relation.subject.box),
            *(round(coordinate, 4) for coordinate in relation.object.box),
        )
