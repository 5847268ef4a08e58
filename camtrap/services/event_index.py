"""An in-memory index of a survey's events, rebuilt only for the stations that have changed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from camtrap.analysis.effort import Deployment, group_by_station
from camtrap.analysis.events import UNCLASSIFIED, Event
from camtrap.analysis.options import QueryFilter
from camtrap.analysis.survey import Survey
from camtrap.config import Config
from camtrap.db.conflicts import get_label_revisions
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.invalidation import get_camera_revisions
from camtrap.db.review import list_suppressed_detections
from camtrap.services.detection_refs import DetectionRef, PackedRefs, pack_detection_refs

# Ranks an animal without a species between the confidently and the doubtfully classified.
_UNCLASSIFIED_SPECIES_CONFIDENCE = 0.5

type CameraRevisions = Mapping[str, Hashable]


class EventSummary(NamedTuple):
    """An event without its records, compact enough to keep a whole season in memory."""

    id: str
    name: str
    category: str
    station: str | None
    """None if the event is outside every deployment."""
    camera: str
    start: int | None
    individual_count: int
    confidence: float
    review_score: float
    """The detector's confidence times the classifier's. The lowest is reviewed first."""
    checked: bool
    unclassified_count: int
    """The number of its media that show an animal without a species."""
    best: DetectionRef
    joined_media_ids: str
    """Separated by one space."""
    joined_revisions: str
    """The label revision of each of the media, separated by one space."""
    packed_boxes: PackedRefs

    @property
    def revisions(self) -> dict[str, str]:
        """The label revision by media id, in order of time."""
        media_ids = self.joined_media_ids.split(" ")
        return dict(zip(media_ids, self.joined_revisions.split(" "), strict=True))


class SuppressedBox(NamedTuple):
    """A box that would be exported if there were no memory. Sorts by time."""

    captured_at: str
    """Empty if the media has no time."""
    camera: str
    category: str
    ref: DetectionRef


@dataclass(frozen=True)
class EventIndex:
    """One snapshot of the events. The default is that of a state without a database."""

    newest_first: list[EventSummary] = field(default_factory=list)
    lowest_score_first: list[EventSummary] = field(default_factory=list)
    latest_animal_by_camera: dict[str, EventSummary] = field(default_factory=dict)
    unclassified_count: int = 0
    suppressed: list[SuppressedBox] = field(default_factory=list)
    deployments: list[Deployment] = field(default_factory=list)
    camera_revisions: CameraRevisions | None = None
    """The revisions that the snapshot was built from."""


class _Partition(NamedTuple):
    """The events of one station, or the undeployed events and suppressed boxes of one camera."""

    events: list[EventSummary]
    suppressed: list[SuppressedBox]


class EventIndexBuilder:
    """Builds successive snapshots, reusing each partition whose inputs are unchanged."""

    def __init__(self, config: Config, query_filter: QueryFilter) -> None:
        """Form events from the cameras and at the threshold of `query_filter`."""
        self._config = config
        self._query_filter = query_filter
        self._partitions: dict[Hashable, _Partition] = {}
        self._index = EventIndex()

    def build_index(self) -> EventIndex:
        """Return a snapshot of the state. Only one thread may call this at a time."""
        with open_for_reading(self._config.state) as connection:
            if connection is None:
                return EventIndex()
            survey = Survey(connection, self._config, self._query_filter)
            revisions = get_camera_revisions(connection)
            deployments = survey.all_deployments
            partitions = self._load_partitions(survey, revisions)
        if partitions.keys() != self._partitions.keys():
            self._index = _merge_partitions(list(partitions.values()))
        self._partitions = partitions
        return replace(self._index, deployments=deployments, camera_revisions=revisions)

    def _load_partitions(
        self, survey: Survey, revisions: CameraRevisions
    ) -> dict[Hashable, _Partition]:
        by_camera = defaultdict[str, list[Deployment]](list)
        for deployment in survey.all_deployments:
            by_camera[deployment.camera].append(deployment)

        partitions = {}
        for station, deployments in group_by_station(survey.unclipped_deployments).items():
            key: Hashable = "station", station, _get_cache_key(deployments, revisions)
            partitions[key] = self._partitions.get(key) or _load_station(survey, deployments)
        for camera in survey.cameras:
            deployment_key = _get_cache_key(by_camera[camera], revisions)
            key = "camera", camera, revisions.get(camera), deployment_key
            partitions[key] = self._partitions.get(key) or _load_camera(survey, camera)
        return partitions


def _get_cache_key(deployments: Iterable[Deployment], revisions: CameraRevisions) -> Hashable:
    return tuple(
        (deployment.id, tuple(deployment.valid_intervals), revisions.get(deployment.camera))
        for deployment in deployments
    )


def _merge_partitions(partitions: Sequence[_Partition]) -> EventIndex:
    events = [event for partition in partitions for event in partition.events]
    events.sort(key=lambda event: -(event.start or 0))
    suppressed = [detection for partition in partitions for detection in partition.suppressed]
    return EventIndex(
        newest_first=events,
        lowest_score_first=sorted(events, key=lambda event: event.review_score),
        latest_animal_by_camera={
            event.camera: event for event in reversed(events) if event.category == "animal"
        },
        unclassified_count=sum(event.unclassified_count for event in events),
        suppressed=sorted(suppressed, reverse=True),
    )


def _load_station(survey: Survey, deployments: Sequence[Deployment]) -> _Partition:
    return _Partition(_summarize_events(survey.connection, survey.read_events(deployments)), [])


def _load_camera(survey: Survey, camera: str) -> _Partition:
    """Load what no deployment contains, which is not exported as events but must be reviewed."""
    events = survey.read_undeployed_events(camera)
    suppressed = [
        SuppressedBox(
            captured_at=row.captured_at or "",
            camera=camera,
            category=row.category,
            ref=DetectionRef(row.media_id, row.frame, row.box),
        )
        for row in list_suppressed_detections(survey.connection, camera, survey.threshold)
    ]
    return _Partition(_summarize_events(survey.connection, events), suppressed)


def _summarize_events(connection: Connection, events: Sequence[Event]) -> list[EventSummary]:
    media_ids = (record.media_id for event in events for record in event.records)
    revisions = get_label_revisions(connection, media_ids)
    return [_summarize_event(event, revisions) for event in events]


def _summarize_event(event: Event, revisions: Mapping[str, str]) -> EventSummary:
    best_record = event.best_record
    detection = best_record.best_detection
    review_score = detection.confidence
    if detection.category == "animal":
        review_score *= detection.species_confidence or _UNCLASSIFIED_SPECIES_CONFIDENCE
    media_ids = dict.fromkeys(record.media_id for record in event.records)
    return EventSummary(
        id=event.id,
        name=event.name,
        category=best_record.category,
        station=event.station,
        camera=best_record.camera,
        start=event.start or None,
        individual_count=event.individuals,
        confidence=round(detection.confidence, 4),
        review_score=round(review_score, 3),
        checked=event.checked,
        unclassified_count=sum(
            record.best_detection.name == UNCLASSIFIED for record in event.records
        ),
        best=DetectionRef(best_record.media_id, best_record.frame, detection.box),
        joined_media_ids=" ".join(media_ids),
        joined_revisions=" ".join(revisions[media_id] for media_id in media_ids),
        packed_boxes=pack_detection_refs(
            [
                (record.media_id, frame, box)
                for record in event.records
                for frame, box in record.boxes
            ]
        ),
    )
