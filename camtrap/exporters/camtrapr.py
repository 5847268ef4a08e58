"""The tables that camtrapR reads, and detection histories for occupancy models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from camtrap.analysis.activity import Sighting
from camtrap.analysis.caveats import Caveats, count_unclassified, find_event_caveats
from camtrap.analysis.detection_history import (
    DetectionHistory,
    build_detection_history,
    get_day_range,
)
from camtrap.analysis.effort import Deployment, compute_station_effort, count_days, group_by_station
from camtrap.analysis.events import Event, Record
from camtrap.analysis.survey import Survey
from camtrap.errors import CamtrapError
from camtrap.exporters.tables import Row
from camtrap.utils.files import FileNameAllocator
from camtrap.utils.intervals import Interval, bin_intervals
from camtrap.utils.spreadsheets import escape_formula, open_csv_writer, write_sheet
from camtrap.utils.time import SECONDS_PER_DAY, seconds_to_iso

_RECORD_COLUMNS = (
    "Station",
    "Species",
    "DateTimeOriginal",
    "Date",
    "Time",
    "delta.time.secs",
    "delta.time.mins",
    "delta.time.hours",
    "delta.time.days",
    "Directory",
    "FileName",
    "Camera",
    "Count",
)
_STATION_COLUMNS = (
    "Station",
    "Longitude",
    "Latitude",
    "Setup_date",
    "Retrieval_date",
    "Dates",
    "Camera_days",
    "Station_days",
)
# The matrices have a column for each day or occasion, so a wrong year would make them huge.
_MAX_SURVEY_YEARS = 50
_MISSING = "NA"


class _Station:
    """The days and the effort of one station."""

    def __init__(
        self, name: str, deployments: Sequence[Deployment], effort: list[Interval]
    ) -> None:
        self.name = name
        self.deployments = sorted(deployments, key=lambda deployment: deployment.span)
        self.effort = effort
        self.days = get_day_range(deployments)
        self.seconds_by_day = bin_intervals(effort, 0, SECONDS_PER_DAY)


def write_camtrapr(survey: Survey, output_directory: Path) -> Caveats:
    """Write the record, station and operation tables, and a detection history for each species."""
    effort = compute_station_effort(survey.deployments)
    stations = [
        _Station(name, deployments, effort[name])
        for name, deployments in group_by_station(survey.deployments).items()
    ]
    if not stations:
        raise CamtrapError("no picture has both a time and a deployment, which camtrapR needs")
    first_day = min(station.days.start for station in stations)
    days = range(first_day, max(station.days.stop for station in stations))
    if len(days) > _MAX_SURVEY_YEARS * 366:
        raise CamtrapError(
            f"the deployments span over {_MAX_SURVEY_YEARS} years: check their dates"
        )

    sightings, unclassified_counts = _write_records(survey, output_directory)
    _write_station_table(output_directory / "station_table.csv", stations)
    _write_camera_operation(output_directory / "camera_operation.csv", stations, days)
    occasion_days = survey.event_options.occasion_days
    history = build_detection_history(sightings, survey.deployments, days, occasion_days)
    _write_history(output_directory, history)
    note = f"Occasions last {occasion_days} days, and the first starts on {_format_day(first_day)}."
    return find_event_caveats(survey, unclassified_counts) + Caveats(notes=(note,))


def _write_records(survey: Survey, output_directory: Path) -> tuple[list[Sighting], dict[str, int]]:
    """Write both record tables. Return the sightings, and the unclassified count by station."""
    sightings = []
    unclassified_counts = {}
    with (
        open_csv_writer(output_directory / "record_table.csv", _RECORD_COLUMNS) as event_writer,
        open_csv_writer(output_directory / "all_pictures.csv", _RECORD_COLUMNS) as media_writer,
    ):
        for station, events in survey.read_station_events():
            unclassified_counts[station] = count_unclassified(events)
            by_species = sorted(events, key=lambda event: (event.name, event.start))
            event_writer.writerows(_build_record_row(station, event) for event in by_species)
            for _, species_events in groupby(by_species, key=lambda event: event.name):
                records = (record for event in species_events for record in event.records)
                media_writer.writerows(
                    _build_record_row(station, event) for event in _split_by_media(records)
                )
            sightings += [
                Sighting(event.name, station, event.camera, event.start) for event in events
            ]
    return sightings, unclassified_counts


def _split_by_media(records: Iterable[Record]) -> Iterator[Event]:
    """Yield the first of `records` of each image or video as an event of its own."""
    # It is built backwards, so that the first record of each media id is the one that remains.
    first_records = {record.media_id: record for record in reversed(list(records))}
    previous_start = None
    for record in reversed(first_records.values()):
        elapsed_seconds = 0 if previous_start is None else record.start - previous_start
        yield Event(record.name, [record], elapsed_seconds)
        previous_start = record.start


def _build_record_row(station: str, event: Event) -> Row:
    first_record = event.records[0]
    date, time = seconds_to_iso(event.start).split("T")
    directory, _, file_name = f"{first_record.source}/{first_record.file}".rpartition("/")
    return (
        escape_formula(station),
        escape_formula(event.name),
        f"{date} {time}",
        date,
        time,
        event.elapsed_seconds,
        round(event.elapsed_seconds / 60),
        round(event.elapsed_seconds / 3600, 1),
        round(event.elapsed_seconds / SECONDS_PER_DAY, 1),
        escape_formula(directory),
        escape_formula(file_name),
        escape_formula(first_record.camera),
        event.individuals,
    )


def _write_station_table(path: Path, stations: Sequence[_Station]) -> None:
    """Give every row as many pairs of problem columns as any row needs, and at least one."""
    problems = {station.name: _find_problem_days(station) for station in stations}
    problem_count = max(1, *map(len, problems.values()))
    header = list(_STATION_COLUMNS)
    for number in range(1, problem_count + 1):
        header += [f"Problem{number}_from", f"Problem{number}_to"]
    rows = []
    for station in stations:
        deployments = station.deployments
        row: list[object] = [
            station.name,
            deployments[0].spec.longitude,
            deployments[0].spec.latitude,
            _format_day(station.days[0]),
            _format_day(station.days[-1]),
            "guessed" if any(deployment.dates_inferred for deployment in deployments) else "known",
            round(sum(deployment.camera_days for deployment in deployments), 4),
            round(count_days(station.effort), 4),
        ]
        for run in problems[station.name]:
            row += [_format_day(run[0]), _format_day(run[-1])]
        rows.append(row + [None] * (len(header) - len(row)))
    write_sheet(path, header, rows)


def _find_problem_days(station: _Station) -> list[list[int]]:
    """Return the runs of days without any effort. The table has no room for shorter outages.

    The days of set-up and retrieval count only if the station has no effort at all.
    """
    candidates = station.days[1:-1] if station.seconds_by_day else station.days
    runs = groupby(candidates, key=lambda day: day in station.seconds_by_day)
    return [list(run) for has_effort, run in runs if not has_effort]


def _write_camera_operation(path: Path, stations: Sequence[_Station], days: range) -> None:
    def format_fraction(station: _Station, day: int) -> float | str:
        if day not in station.days:
            return _MISSING
        return round(station.seconds_by_day.get(day, 0) / SECONDS_PER_DAY, 4)

    rows = (
        [station.name, *(format_fraction(station, day) for day in days)] for station in stations
    )
    write_sheet(path, ["Station", *map(_format_day, days)], rows)


def _write_history(output_directory: Path, history: DetectionHistory) -> None:
    header = ["Station", *(f"o{number}" for number in range(1, history.occasion_count + 1))]
    write_sheet(output_directory / "effort.csv", header, _format_matrix(history.effort_days))
    allocate_file_name = FileNameAllocator()
    for species, matrix in history.detections.items():
        path = output_directory / f"detection_history_{allocate_file_name(species, species)}.csv"
        write_sheet(path, header, _format_matrix(matrix))


def _format_matrix(matrix: Mapping[str, Sequence[float | None]]) -> Iterator[Row]:
    """Round each value, which also turns a boolean into 0 or 1."""
    for station, values in matrix.items():
        yield station, *(_MISSING if value is None else round(value, 4) for value in values)


def _format_day(day: int) -> str:
    return seconds_to_iso(day * SECONDS_PER_DAY)[:10]
