"""The filter gives a cache of unfiltered events, as the web UI has, the events of an export."""

import pytest

from camtrap.analysis.filters import resolve_filter
from camtrap.analysis.options import QueryFilter
from camtrap.services.exports import open_survey, prepare_state
from tests.support.results import make_detection, select_columns, store_results
from tests.support.surveys import (
    DAY_MINUTES,
    use_field_sheet,
)


@pytest.fixture
def paired_cameras(empty_project):
    """Two cameras at one station and a third elsewhere. One of three frames is checked."""
    store_results(
        empty_project,
        ("left/1.JPG", 0, "red fox"),
        ("right/2.JPG", 20, make_detection("red fox", confidence=0.4)),
        ("left/3.JPG", 40, "red fox"),
        ("far/4.JPG", DAY_MINUTES, "red fox", "person"),
    )
    use_field_sheet(
        empty_project,
        "left,Ford,,,,2024-05-01",
        "right,Ford,,,,2024-05-01",
        "far,Far Hill,,,,2024-05-01",
    )
    empty_project.import_labels("file,species\n1.JPG,red fox")
    return empty_project


@pytest.mark.parametrize(
    ("options", "expected_count", "changes_events"),
    [
        ({"species": ["Red_fox"]}, 2, False),
        ({"category": ["Human"]}, 1, False),
        ({"checked": True}, 1, False),
        ({"camera": ["far_hill"]}, 2, False),
        ({"camera": ["ford"]}, 1, False),
        ({"since": "2024-05-01 12:10"}, 2, False),
        ({"camera": ["left"]}, 2, True),
        ({"min_confidence": 0.5}, 4, True),
    ],
)
def test_filtering_cached_events_gives_the_exported_events_unless_they_change(
    paired_cameras, options, expected_count, changes_events
):
    exported_ids = [row["event_id"] for row in paired_cameras.export_table("events", **options)]
    assert len(exported_ids) == expected_count
    with (
        prepare_state(paired_cameras.load_config(), paired_cameras) as state,
        open_survey(state) as survey,
    ):
        events = [event for station in survey.read_station_events() for event in station.events]
        survey_filter = resolve_filter(
            survey.connection, QueryFilter(**options), survey.deployments
        )
        assert survey_filter.changes_events(survey.deployments, survey.threshold) == changes_events
    matching_ids = [event.id for event in events if survey_filter.matches_event(event)]
    assert (matching_ids != exported_ids) == changes_events


def test_an_event_is_checked_if_a_person_labelled_any_of_its_frames(paired_cameras):
    events = paired_cameras.export_table("events", checked=True)
    assert select_columns(events, "station", "frames", "checked") == [("Ford", "3", "True")]
