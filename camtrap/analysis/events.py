"""Independent events, formed from the records of one station."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from camtrap.analysis.counts import count_individuals
from camtrap.analysis.effort import Deployment
from camtrap.db.results import FrameResult, MediaResult
from camtrap.domain.boxes import Box
from camtrap.domain.detections import BY_PERSON, Detection
from camtrap.domain.options import Independence
from camtrap.domain.sequences import (
    SEQUENCE_GAP_SECONDS,
    is_independent,
    split_by_gap,
    split_into_sequences,
)
from camtrap.utils.intervals import ALL_TIME, Interval, clip_intervals
from camtrap.utils.time import SECONDS_PER_DAY, iso_to_seconds

UNCLASSIFIED = "animal"
"""The name of a record or event of an animal whose species is unknown."""

# No video is assumed to run longer, so one that starts this far before a record cannot overlap it.
_MAX_VIDEO_SECONDS = SECONDS_PER_DAY // 2
_MARGIN_GROWTH_FACTOR = 4

_get_start = attrgetter("start")
_get_end = attrgetter("end")


class Record(NamedTuple):
    """One species in one image or video. Times are seconds on the camera's clock."""

    start: int
    end: int
    name: str
    """Its species, or else its category."""
    category: str
    individuals: int
    checked: bool
    """Whether a person has labelled any of its detections."""
    frame: int
    """The number of the frame that holds `best`."""
    best_detection: Detection
    media_id: str
    camera: str
    source: str
    file: str
    utc_offset: str
    """Empty if it is unknown."""
    deployment: Deployment | None
    boxes: tuple[tuple[int, Box], ...] = ()
    """The frame number and box of every detection in the record that has a box."""


class Event(NamedTuple):
    """The records of one species at one station that are not independent of each other."""

    name: str
    records: list[Record]
    """In order of start."""
    elapsed_seconds: int
    """Since the record that its independence was measured from. 0 for the first of a species."""

    @property
    def id(self) -> str:
        """A hash of its first record and its name, so it changes on relabelling."""
        return sha256(f"{self.records[0].media_id} {self.name}".encode()).hexdigest()[:16]

    @property
    def category(self) -> str:
        """`animal`, `person` or `vehicle`."""
        return self.records[0].category

    @property
    def camera(self) -> str:
        """The camera that took its best record."""
        return self.best_record.camera

    @property
    def station(self) -> str | None:
        """None if it is part of no deployment."""
        deployment = self.records[0].deployment
        return deployment.station if deployment else None

    @property
    def start(self) -> int:
        """The start of its first record."""
        return self.records[0].start

    @property
    def end(self) -> int:
        """The latest end of any of its records."""
        return max(record.end for record in self.records)

    @property
    def individuals(self) -> int:
        """The highest count in any one frame."""
        return max(record.individuals for record in self.records)

    @property
    def checked(self) -> bool:
        """Whether a person has labelled any of its records."""
        return any(record.checked for record in self.records)

    @property
    def best_record(self) -> Record:
        """Its clearest record, preferring those that were classified as its species."""
        return max(
            self.records,
            key=lambda record: (
                record.best_detection.name == self.name,
                _rank_detection(record.best_detection),
            ),
        )


def build_records(result: MediaResult, deployment: Deployment | None) -> Iterator[Record]:
    """Yield a record for each name in `result`. Media without a time are given the time 0."""
    captured_at = result.captured_at or ""
    start = iso_to_seconds(captured_at) if captured_at else 0
    utc_offset = captured_at[19:] or (deployment.spec.utc_offset if deployment else None) or ""
    for name, frames in _split_frames_by_name(result).items():
        best_frame = frames[0]
        if len(frames) > 1:
            best_frame = max(frames, key=lambda frame: _rank_detection(frame.detections[0]))
        individual_count = 0
        is_checked = False
        boxes = []
        for frame in frames:
            individual_count = max(individual_count, count_individuals(frame.detections))
            for detection in frame.detections:
                is_checked = is_checked or detection.labelled_by == BY_PERSON
                if detection.box:
                    boxes.append((frame.number, detection.box))
        yield Record(
            start=start + int(frames[0].offset_seconds or 0),
            end=start + int(frames[-1].offset_seconds or 0),
            name=name,
            category=best_frame.detections[0].category,
            individuals=individual_count,
            checked=is_checked,
            frame=best_frame.number,
            best_detection=best_frame.detections[0],
            media_id=result.media_id,
            camera=result.camera,
            source=result.source,
            file=result.file,
            utc_offset=utc_offset,
            deployment=deployment,
            boxes=tuple(boxes),
        )


def build_events(records: Iterable[Record], gap_seconds: float, rule: Independence) -> list[Event]:
    """Group one station's `records` into events, in order of start, as camtrapR does."""
    events = []
    open_events: dict[str, Event] = {}
    latest_ends: dict[str, int] = {}
    for record in _assign_unclassified(sorted(records, key=_get_start)):
        elapsed_seconds = 0
        if event := open_events.get(record.name):
            reference = (
                latest_ends[record.name] if rule == Independence.LAST_RECORD else event.start
            )
            elapsed_seconds = record.start - reference
        if event and not is_independent(elapsed_seconds, gap_seconds):
            event.records.append(record)
        else:
            open_events[record.name] = Event(record.name, [record], elapsed_seconds)
            events.append(open_events[record.name])
        latest_ends[record.name] = max(record.end, latest_ends.get(record.name, record.end))
    return events


def read_records_around(
    read_records: Callable[[Interval], list[Record]], period: Interval, gap_seconds: float
) -> list[Record]:
    """Return the records on which the events that start in `period` depend.

    Nothing carries across a gap in a station's records that ends both an event and a sequence. So
    the range that is read grows from `period` only until it has such a gap at both ends.

    Args:
        read_records: Returns the station's records of the media captured in an interval.
        period: The interval in which the events start.
        gap_seconds: The shortest gap that starts a new event.
    """
    if period == ALL_TIME:
        return read_records(ALL_TIME)
    start, end = period
    max_gap = int(max(gap_seconds, SEQUENCE_GAP_SECONDS)) + 1
    margin = 2 * (max_gap + _MAX_VIDEO_SECONDS)
    while True:
        [read_range] = clip_intervals([(start - margin, end + margin)], *ALL_TIME)
        records = sorted(read_records(read_range), key=_get_start)
        runs = split_by_gap(records, max_gap, get_start=_get_start, get_end=_get_end)
        records = list(
            chain.from_iterable(
                run for run in runs if run[0].start < end and run[-1].start >= start
            )
        )
        if not records:
            return []
        is_start_complete = records[0].start - max_gap - _MAX_VIDEO_SECONDS >= start - margin
        is_end_complete = max(map(_get_end, records)) + max_gap < end + margin
        if is_start_complete and is_end_complete:
            return records
        margin *= _MARGIN_GROWTH_FACTOR


def reset_first_elapsed(events: Iterable[Event]) -> list[Event]:
    """Set `elapsed_seconds` to 0 for the first of each name, whose predecessor is out of period."""
    names = set()
    updated = []
    for event in events:
        updated.append(event if event.name in names else event._replace(elapsed_seconds=0))
        names.add(event.name)
    return updated


def _split_frames_by_name(result: MediaResult) -> dict[str, list[FrameResult]]:
    """Return, for each name, the frames that show it, with only its detections."""
    frames_by_name = defaultdict(list)
    for frame in result.frames:
        detections_by_name = defaultdict(list)
        for detection in frame.detections:
            detections_by_name[detection.name].append(detection)
        for name, detections in detections_by_name.items():
            frames_by_name[name].append(FrameResult(frame.number, frame.offset_seconds, detections))
    return frames_by_name


def _assign_unclassified(records: Sequence[Record]) -> Iterator[Record]:
    """Give an unclassified animal the nearest species of its sequence, without adding to its count.

    A record that a person has labelled as just an animal is left as it is.
    """
    animals = (record for record in records if record.category == "animal")
    replacements = {}
    for sequence in split_into_sequences(animals, get_start=_get_start, get_end=_get_end):
        classified = [record for record in sequence if record.name != UNCLASSIFIED]
        if not classified:
            continue
        for record in sequence:
            if record.name == UNCLASSIFIED and not record.checked:
                index = bisect_left(classified, record.start, key=_get_start)
                neighbors = classified[max(0, index - 1) : index + 1]
                _, name = min((abs(other.start - record.start), other.name) for other in neighbors)
                replacements[id(record)] = record._replace(name=name, individuals=1)
    return (replacements.get(id(record), record) for record in records)


def _rank_detection(detection: Detection) -> tuple[bool, float]:
    """Return a sort key by which the detection that best illustrates a species is the highest."""
    confidence = detection.confidence * (detection.species_confidence or 1)
    return bool(detection.box), confidence + detection.single_frame_confidence / 10
