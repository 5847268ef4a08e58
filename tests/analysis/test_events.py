"""Independent events, and how a period selects them."""

from datetime import datetime, timedelta

import pytest

from camtrap.analysis.events import build_records
from camtrap.api import table
from camtrap.domain.options import Independence
from tests.support.commands import read_csv
from tests.support.results import select_columns, store_results
from tests.support.surveys import (
    DAY_MINUTES,
)


@pytest.mark.parametrize(
    ("rule", "times", "deltas"),
    [
        ("last-record", ["12:00", "13:29"], ["0", "1800"]),
        ("last-independent", ["12:00", "12:40", "13:29"], ["0", "2400", "2940"]),
    ],
)
def test_events_follow_camtrapr_under_both_rules(empty_project, rule, times, deltas):
    store_results(
        empty_project, *((f"a/{minute}.JPG", minute, "fox") for minute in (0, 20, 40, 59, 89))
    )
    assert [
        row["start"][11:16] for row in empty_project.export_table("events", independence=rule)
    ] == times
    directory = empty_project.write_export("camtrapr", independence=rule)
    assert [row["delta.time.secs"] for row in read_csv(directory / "record_table.csv")] == deltas
    assert len(read_csv(directory / "all_pictures.csv")) == 5


def test_deer_unclassified_deer_is_one_event_and_the_unclassified_are_reported(empty_project):
    store_results(
        empty_project,
        ("a/1.JPG", 0, "deer"),
        ("a/2.JPG", 0.1, "animal"),
        ("a/3.JPG", 0.2, "deer", "deer", "fox"),
    )
    store_results(empty_project, ("a/4.JPG", 20, "animal"), ("a/5.JPG", None, "fox"))
    assert select_columns(empty_project.export_table("events"), "species", "count", "frames") == [
        ("deer", "2", "3"),
        ("fox", "1", "1"),
        ("animal", "1", "1"),
    ]
    assert {"Animal events without a species: 1 at a.", "Left out: 1 files without a time."} < set(
        empty_project.warnings
    )
    empty_project.import_labels("file,species,count\n3.JPG,deer,5")
    assert select_columns(
        empty_project.export_table("events", checked=True), "species", "count", "checked"
    ) == [("deer", "5", "True")]


def test_an_event_across_midnight_is_whole_in_exactly_one_month(empty_project):
    midnight = datetime(2024, 6, 1)
    store_results(
        empty_project,
        *(
            (f"a/{minutes}.JPG", midnight + timedelta(minutes=minutes), "fox")
            for minutes in (-10, 5, 20, 120)
        ),
    )
    may = empty_project.export_table("events", until="2024-05-31")
    june = empty_project.export_table("events", since="2024-06-01")
    assert select_columns(may, "start", "end", "frames") == [
        ("2024-05-31T23:50:00", "2024-06-01T00:20:00", "3")
    ]
    assert may + june == empty_project.export_table("events")
    records = read_csv(
        empty_project.write_export("camtrapr", since="2024-06-01") / "record_table.csv"
    )
    assert select_columns(records, "Time", "delta.time.secs") == [("02:00:00", "0")]


@pytest.mark.parametrize("independence", list(Independence))
def test_days_partition_the_events_of_a_station_that_is_never_quiet(empty_project, independence):
    """Each event depends on a chain of records that is longer than the first range read."""
    store_results(
        empty_project,
        *((f"a/{minutes}.JPG", minutes, "fox") for minutes in range(0, 5 * DAY_MINUTES, 100)),
    )
    options = {"event_minutes": 250, "independence": independence}
    days = [f"2024-05-{day:02}" for day in range(1, 7)]
    daily_events = [
        event
        for day in days
        for event in table("events", empty_project.state, since=day, until=day, **options)
    ]
    assert daily_events == list(table("events", empty_project.state, **options))


def test_a_short_period_reads_only_nearby_media(empty_project, monkeypatch):
    store_results(empty_project, *((f"a/{day}.JPG", day * DAY_MINUTES, "fox") for day in range(30)))
    read_files = []

    def record_file(result, deployment):
        read_files.append(result.file)
        return build_records(result, deployment)

    monkeypatch.setattr("camtrap.analysis.survey.build_records", record_file)
    assert len(empty_project.export_table("events", since="2024-05-15", until="2024-05-15")) == 1
    assert read_files == ["a/13.JPG", "a/14.JPG", "a/15.JPG"]
