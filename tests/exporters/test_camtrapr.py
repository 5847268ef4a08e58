"""camtrapR's station table and detection histories."""

import pytest

from tests.support.commands import read_csv
from tests.support.results import select_columns
from tests.support.surveys import (
    store_example_survey,
)


@pytest.fixture
def survey(empty_project):
    return store_example_survey(empty_project)


def test_an_occasion_that_was_not_surveyed_is_never_an_absence(survey):
    directory = survey.write_export("camtrapr")
    history = {
        row.pop("Station"): list(row.values())
        for row in read_csv(directory / "detection_history_coyote.csv")
    }
    assert history == {
        "<b>hill": ["1", "0", "NA"],
        "NA ford": ["0", "NA", "0"],
        "moor": ["NA"] * 3,
        "wood": ["NA", "1", "0"],
    }
    assert list(read_csv(directory / "effort.csv")[1].values()) == ["NA ford", "6.5", "NA", "6.5"]
    stations = select_columns(
        read_csv(directory / "station_table.csv"),
        "Setup_date",
        "Retrieval_date",
        "Problem1_from",
        "Problem1_to",
    )
    assert stations[1] == ("2024-05-01", "2024-05-21", "2024-05-08", "2024-05-14")
