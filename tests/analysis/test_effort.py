"""Deployments and their camera-days, also under visit directories and wrong clocks."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap.db.connection import open_for_writing
from camtrap.db.settings import DaemonActivity, write_activity
from camtrap.db.stream_sessions import StreamSession, store_stream_sessions
from camtrap.utils.intervals import bin_intervals, clip_intervals, find_gaps
from tests.support.commands import read_csv
from tests.support.images import START
from tests.support.results import select_columns, store_results
from tests.support.surveys import (
    DAY_MINUTES,
    SHORT_SHEET_HEADER,
    get_effort,
    store_example_survey,
    use_field_sheet,
)

VISIT_CAMERAS = [f"Site/{name}/C1" for name in ("2024-05-11", "2024-05-21", "Deployment_20240531")]


def use_sheet(project, *rows, settings=""):
    use_field_sheet(project, *rows, header=SHORT_SHEET_HEADER, settings=settings)


@pytest.fixture
def survey(empty_project):
    return store_example_survey(empty_project)


@pytest.fixture
def two_cameras(empty_project):
    days = (0, 10, 20)
    store_results(
        empty_project,
        *((f"{camera}/{day}.JPG", day * DAY_MINUTES, "fox") for camera in "ab" for day in days),
    )
    return empty_project


def test_deployments_give_stations_and_effort_and_leave_out_the_rest(survey):
    assert select_columns(
        survey.export_table("events", category=["animal"]), "station", "species", "start"
    ) == [
        ("<b>hill", "coyote", "2024-05-01T12:00:00+01:00"),
        ("NA ford", "Rød ræv", "2024-05-01T12:00:00+01:00"),
        ("wood", "coyote", "2024-05-13T12:00:00+01:00"),
    ]
    assert any("1 files of =1+1, outside" in warning for warning in survey.warnings)
    survey.settings = None
    effort = select_columns(survey.export_table("effort"), "station", "planned_days", "camera_days")
    assert effort == [
        ("<b>hill", "9.0", "9.0"),
        ("wood", "5.5", "5.5"),
        ("moor", "20.0", "0.0"),
        ("NA ford", "13.0", "13.0"),
        ("NA ford", "4.0", "4.0"),
    ]
    assert [row["file"] for row in survey.export_table("detections", camera=["wood"])] == [
        "'=1+1/2.JPG"
    ]
    assert (
        survey.export_table("effort", camera=["wood"], until="2024-05-11")[0]["camera_days"]
        == "1.75"
    )


def test_a_streams_outages_and_a_backlog_are_no_effort(empty_project):
    store_results(empty_project, ("pond/1.JPG", 10), ("card/1.JPG", 0), ("card/2.JPG", DAY_MINUTES))
    use_field_sheet(
        empty_project, "pond,,,,,2024-05-01,2024-05-11,,", "card,,,,,2024-05-01,2024-05-11,,"
    )
    sessions = [
        StreamSession("pond", *((START + timedelta(days=day)).timestamp() for day in days))
        for days in ((0, 2), (5, 6))
    ]
    with open_for_writing(empty_project.state) as connection:
        store_stream_sessions(connection, sessions)
        write_activity(connection, DaemonActivity(backlog={"card": 7}))
        connection.commit()
    assert [
        float(row["camera_days"]) for row in empty_project.export_table("effort")
    ] == pytest.approx([1, 3], abs=0.001)
    assert "Left out: 7 files that are not read yet." in empty_project.warnings


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60))), st.integers(1, 9))
def test_effort_and_outages_add_up_to_the_deployment(periods, step):
    seconds = {
        second for start, end in periods for second in range(start, end) if 10 <= second < 50
    }
    assert sum(bin_intervals(clip_intervals(periods, 10, 50), 3, step).values()) == len(seconds)
    assert sum(end - start for start, end in find_gaps(periods, 10, 50)) == 40 - len(seconds)


@pytest.mark.parametrize(
    ("dates", "expected_days"),
    [(["01,2024-05-11", "11,2024-05-21"], [10, 10]), (["01,2024-05-31"] * 2, [30])],
)
def test_sheet_rows_that_name_visit_directories_apply_to_the_camera(
    empty_project, dates, expected_days
):
    store_results(empty_project, ("Site/C1/1.JPG", 10), ("Site/C1/2.JPG", 15 * DAY_MINUTES))
    use_sheet(
        empty_project,
        *(f"{VISIT_CAMERAS[index]},Ford,2024-05-{text}" for index, text in enumerate(dates)),
    )
    assert get_effort(empty_project) == [("Site/C1", days) for days in expected_days]


@pytest.mark.parametrize(("end", "expected_total"), [("2024-05-31", 30), ("", 21)])
def test_a_sheet_row_counts_its_days_once_however_many_cameras_match(
    empty_project, end, expected_total
):
    days_by_directory = {"spring": 1, "later": 11, "last": 21}
    store_results(
        empty_project,
        *(
            (f"{name}/C1/1.JPG", day * DAY_MINUTES, "fox")
            for name, day in days_by_directory.items()
        ),
    )
    store_results(empty_project, ("old/C1/1.JPG", -100 * DAY_MINUTES))
    use_sheet(empty_project, f"C1,,2024-05-01,{end}")
    assert sum(days for _, days in get_effort(empty_project)) == expected_total
    assert "Several cameras match one row" in str(empty_project.warnings)
    assert select_columns(empty_project.export_table("events"), "station") == [("C1",)] * 3


@pytest.mark.parametrize(
    ("camera", "times"),
    [
        ("a", [datetime(2017, 1, 1, 0, 3)]),
        ("a", [datetime(2017, 1, day, 5) for day in range(1, 9)]),
        ("a", [datetime(2024, 1, 1, 0, 0, 7)]),
        ("a", [datetime(2023, 5, 9)]),
        ("a", [datetime(2026, 7, 9)]),
        ("a", [datetime(1, 1, 1), datetime(1970, 1, 1), datetime(9999, 12, 31, 23, 59, 59)]),
        ("c", [datetime(2000, 3, 1), datetime(2000, 3, 9)]),
        ("c", [datetime(2017, 1, day, 5) for day in range(1, 9)]),
    ],
)
def test_impossible_times_count_toward_nothing(two_cameras, camera, times):
    project = two_cameras
    store_results(
        project, *((f"{camera}/wrong{index}.JPG", time, "fox") for index, time in enumerate(times))
    )
    expected_warning = f"Left out: {len(times)} files with an impossible time"
    assert get_effort(project) == [("a", 20), ("b", 20)]
    assert expected_warning in str(project.warnings)
    assert len(project.export_table("events")) == 6
    assert str(project.warnings).count("Left out") == 1
    assert expected_warning in str(project.warnings)
    flagged = [row["file"] for row in project.export_detections() if row["time_warning"]]
    assert flagged == [f"{camera}/wrong{index}.JPG" for index in range(len(times))]
    summaries = project.get_status().cameras
    assert not any("silent" in summary.notices for summary in summaries)
    assert {summary.last for summary in summaries} - {None} == {"2024-05-21T12:00:00"}


def test_impossible_times_add_no_occasion_to_an_open_ended_deployment(two_cameras):
    store_results(two_cameras, ("a/wrong.JPG", datetime(2026, 7, 9), "fox"))
    use_sheet(two_cameras, "a,,2024-05-01,", "b,,2024-05-01,2999-01-01")
    [row] = read_csv(two_cameras.write_export("camtrapr", camera=["a"]) / "effort.csv")
    assert list(row) == ["Station", "o1", "o2", "o3"]


def test_another_season_and_dates_that_the_sheet_confirms_count(two_cameras):
    store_results(
        two_cameras, *((f"a/old{day}.JPG", datetime(2021, 5, day), "fox") for day in (1, 5, 9))
    )
    store_results(two_cameras, ("b/lone.JPG", datetime(2018, 5, 5), "fox"))
    assert len(two_cameras.export_table("events")) == 9
    use_sheet(two_cameras, "b,,2018-05-01,2018-05-11")
    assert select_columns(two_cameras.export_table("events"), "start") == [("2018-05-05T00:00:00",)]
    assert not any(row["time_warning"] for row in two_cameras.export_detections())


def test_a_camera_with_one_image_from_another_year_keeps_its_event(two_cameras):
    store_results(two_cameras, ("sample/1.JPG", datetime(2015, 6, 7, 8), "fox"))
    assert "sample" in {row["camera"] for row in two_cameras.export_table("events")}
