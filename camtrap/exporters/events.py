"""The events CSV: a row for each independent event."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from camtrap.analysis.caveats import Caveats, count_unclassified, find_event_caveats
from camtrap.analysis.events import Event
from camtrap.analysis.options import EventOptions
from camtrap.analysis.survey import Survey
from camtrap.exporters.tables import Row, Table
from camtrap.utils.spreadsheets import escape_formula, open_csv_writer
from camtrap.utils.time import seconds_to_iso

_COLUMNS = (
    "event_id",
    "camera",
    "station",
    "deployment",
    "category",
    "species",
    "start",
    "end",
    "count",
    "frames",
    "best_frame",
    "media_id",
    "confidence",
    "species_confidence",
    "checked",
    "independence",
)


def write_events(survey: Survey, path: Path) -> Caveats:
    """Write one station at a time, so that memory does not grow with the survey."""
    unclassified_counts = {}
    with open_csv_writer(path, _COLUMNS) as writer:
        for station, events in survey.read_station_events():
            unclassified_counts[station] = count_unclassified(events)
            writer.writerows(
                [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
                for row in _build_rows(events, survey.event_options)
            )
    return find_event_caveats(survey, unclassified_counts)


def build_event_table(survey: Survey) -> Table:
    """Return the rows of `write_events` unescaped, without the caveats that need every event."""
    events = chain.from_iterable(station.events for station in survey.read_station_events())
    return Table(_COLUMNS, _build_rows(events, survey.event_options))


def _build_rows(events: Iterable[Event], options: EventOptions) -> Iterator[Row]:
    rule = f"{options.event_minutes:g} minutes from the {options.independence}"
    for event in events:
        record = event.best_record
        detection = record.best_detection
        assert record.deployment
        yield (
            event.id,
            record.deployment.camera,
            record.deployment.station,
            record.deployment.id,
            record.category,
            event.name,
            seconds_to_iso(event.start) + record.utc_offset,
            seconds_to_iso(event.end) + record.utc_offset,
            event.individuals,
            len({member.media_id for member in event.records}),
            record.file,
            record.media_id,
            round(detection.confidence, 4),
            detection.species_confidence and round(detection.species_confidence, 4),
            event.checked,
            rule,
        )
