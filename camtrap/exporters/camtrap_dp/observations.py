"""The package's `observations.csv`, at both the event level and the media level."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from camtrap import __version__
from camtrap.analysis.counts import distribute_individuals
from camtrap.analysis.effort import Deployment
from camtrap.analysis.events import Event
from camtrap.db.connection import Connection
from camtrap.db.mappings import find_setup_media
from camtrap.db.results import MediaResult
from camtrap.db.species import read_species_table
from camtrap.domain.boxes import Box
from camtrap.domain.detections import BY_MODEL, BY_PERSON, Detection
from camtrap.exporters.camtrap_dp.fields import format_capture_time, format_id, format_time
from camtrap.exporters.tables import NO_BOX, Row
from camtrap.utils.spreadsheets import escape_formula
from camtrap.utils.time import iso_to_seconds

# What camtrap does not know of an animal.
_EMPTY_COLUMNS = (
    "lifeStage",
    "sex",
    "behavior",
    "individualID",
    "individualPositionRadius",
    "individualPositionAngle",
    "individualSpeed",
)
OBSERVATION_COLUMNS = (
    "observationID",
    "deploymentID",
    "mediaID",
    "eventID",
    "eventStart",
    "eventEnd",
    "observationLevel",
    "observationType",
    "cameraSetupType",
    "scientificName",
    "count",
    *_EMPTY_COLUMNS,
    "bboxX",
    "bboxY",
    "bboxWidth",
    "bboxHeight",
    "classificationMethod",
    "classifiedBy",
    "classificationTimestamp",
    "classificationProbability",
    "observationTags",
    "observationComments",
)

_EMPTY_CELLS = (None,) * len(_EMPTY_COLUMNS)
_MODEL_NAME = f"camtrap {__version__}"
_format_fraction = "%.6f".__mod__


@dataclass
class EventGroup:
    """Overlapping events of one deployment. They share an `eventID`, so no animal counts twice."""

    id: str
    deployment: Deployment
    start: int
    end: int
    events: dict[str, Event]
    """By species."""

    def add_event(self, event: Event) -> None:
        """Extend the group to `event`, and merge it with an earlier event of its species."""
        self.end = max(self.end, event.end)
        if earlier := self.events.get(event.name):
            event = event._replace(records=earlier.records + event.records)
        self.events[event.name] = event


class _EventSpan(NamedTuple):
    start: int
    end: int
    id: str


class EventGrouper:
    """Groups the events of the deployments with `deployment_ids`, one station at a time."""

    def __init__(self, deployment_ids: Collection[str]) -> None:
        self._deployment_ids = deployment_ids
        self._open_groups: dict[str, EventGroup] = {}

    def add_events(self, events: Iterable[Event]) -> list[EventGroup]:
        """Add `events`, which are in order of start, and return the groups that are complete."""
        complete_groups = []
        for event in events:
            if not (deployment := self._find_deployment(event)):
                continue
            group = self._open_groups.get(deployment.id)
            if group and event.start <= group.end:
                group.add_event(event)
                continue
            if group:
                complete_groups.append(group)
            self._open_groups[deployment.id] = EventGroup(
                event.id, deployment, event.start, event.end, {event.name: event}
            )
        return complete_groups

    def list_open_groups(self) -> list[EventGroup]:
        """Return the last group of each deployment."""
        return list(self._open_groups.values())

    def _find_deployment(self, event: Event) -> Deployment | None:
        """Prefer that of the best record, which may lie past the period and so not be exported."""
        for record in (event.best_record, *event.records):
            if record.deployment and record.deployment.id in self._deployment_ids:
                return record.deployment
        return None


class ObservationBuilder:
    """Builds rows of OBSERVATION_COLUMNS: first those of all events, then those of the media."""

    def __init__(self, connection: Connection) -> None:
        self._scientific_names = read_species_table(connection)
        self._setup_media_ids = find_setup_media(connection)
        self._event_spans = defaultdict[str, list[_EventSpan]](list)
        self.observed_species: dict[str, str | None] = {}
        """The scientific name of each species in the rows built so far."""

    def build_event_rows(self, groups: Iterable[EventGroup]) -> Iterator[Row]:
        """Yield a row for each species of each group. A deployment's must be in order of start."""
        for group in groups:
            yield from self._build_group_rows(group)

    def _build_group_rows(self, group: EventGroup) -> Iterator[Row]:
        deployment = group.deployment
        self._event_spans[deployment.id].append(_EventSpan(group.start, group.end, group.id))
        for event in group.events.values():
            record = event.best_record
            detection = record.best_detection
            if event.checked:
                detection = detection._replace(labelled_by=BY_PERSON)
            yield (
                event.id,
                format_id(deployment.id),
                None,  # mediaID
                group.id,
                format_time(group.start, deployment),
                format_time(group.end, deployment),
                "event",
                *self._describe_detection(record.media_id, detection, event.individuals, None),
            )

    def build_media_rows(self, result: MediaResult, deployment: Deployment) -> Iterator[Row]:
        """Yield a row for each detection, or one blank row."""
        media_id = result.media_id
        offset_seconds, detections = _select_detections(result)
        event_id = None
        if detections:
            seconds = iso_to_seconds(result.captured_at or "") + offset_seconds
            event_id = self._find_event_id(deployment, seconds)
        captured_at = format_capture_time(result, deployment)
        media_cells = (
            format_id(deployment.id),
            media_id,
            event_id,
            captured_at,
            captured_at,
            "media",
        )
        if not detections:
            blank = Detection("blank", 0, 0, None, labelled_by=result.blank_by)
            yield (
                f"{media_id}_0",
                *media_cells,
                *self._describe_detection(media_id, blank, None, None),
            )
            return
        for index, count in enumerate(distribute_individuals(detections)):
            if count:
                detection = detections[index]
                box = detection.box if count == 1 and not result.frame_rate else None
                detection_cells = self._describe_detection(media_id, detection, count, box)
                yield f"{media_id}_{index}", *media_cells, *detection_cells

    def _find_event_id(self, deployment: Deployment, seconds: int) -> str | None:
        spans = self._event_spans[deployment.id]
        index = bisect_right(spans, seconds, key=attrgetter("start")) - 1
        return spans[index].id if index >= 0 and seconds <= spans[index].end else None

    def _describe_detection(
        self, media_id: str, detection: Detection, count: int | None, box: Box | None
    ) -> Row:
        """Return the cells from `observationType` on."""
        observation_type = detection.category
        setup_type = scientific_name = tags = None
        if detection.category == "person":
            observation_type = "human"
            scientific_name = "Homo sapiens"
            setup_type = "setup" if media_id in self._setup_media_ids else None
        if species := detection.species:
            scientific_name = self._scientific_names.get(species)
            self.observed_species[species] = scientific_name
            tags = f"commonName:{species.replace('|', '/')}"
        labelled_by = detection.labelled_by
        if labelled_by == BY_PERSON:
            method, classifier, probability = "human", None, 0.0
        else:
            method = "machine"
            classifier = _MODEL_NAME if labelled_by == BY_MODEL else escape_formula(labelled_by)
            probability = detection.confidence * (detection.species_confidence or 1)
        return (
            observation_type,
            setup_type,
            scientific_name and escape_formula(scientific_name),
            count,
            *_EMPTY_CELLS,
            *(map(_format_fraction, box) if box else NO_BOX),
            method,
            classifier,
            None,  # classificationTimestamp
            _format_fraction(probability) if probability else None,
            tags,
            None,  # observationComments
        )


def _select_detections(result: MediaResult) -> tuple[int, list[Detection]]:
    """Return the offset in seconds and the detections that represent `result`.

    A video counts its animals once: in its fullest frame, plus one of each species not in it.
    """
    if not result.frame_rate:
        return 0, result.detections
    frame = result.fullest_frame
    names = {detection.name for detection in frame.detections}
    others = {
        detection.name: detection for detection in result.detections if detection.name not in names
    }
    return int(frame.offset_seconds or 0), [*frame.detections, *others.values()]
