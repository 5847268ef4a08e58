"""Field sheets, however a spreadsheet saved them."""

import pytest

from camtrap.domain.deployments import DeploymentSpec
from camtrap.errors import CamtrapError
from camtrap.importers.deployments import read_field_sheet
from tests.support.surveys import (
    SHEET_HEADER,
)


@pytest.mark.parametrize(
    "text",
    [
        "camera,lat,long,UTC offset,start,end\nC1,-33.5,18.25,+02:00,2024-05-03 14:30,2024-06-25",
        (
            "Field sheet\n\nCamera ID;Latitude (WGS84);Longitude;Time zone;Setup date;Setup time;"
            "Retrieval date\nC1;-33,5;18,25;2;03.05.2024;14:30;25.06.2024\n;;\n"
        ),
        (
            "CAMERA\tLAT\tLON\tUTC\tDATE SET\tPickup date\n"
            "C1\t33°30'S\t18 15 0 E\tUTC+2\t5/3/24 2:30 PM\t6/25/24"
        ),
        (
            "camera,latitude,longitude,start,end\n"
            'C1,33.5 S,18.25,2024-05-03T14:30:00+02:00,"June 25, 2024"'
        ),
        (
            "camera,latitude,longitude,offset,start,end\n"
            "C1,-33.5,18.25,0200,45415.604166667,25-Jun-24"
        ),
    ],
)
def test_a_field_sheet_however_it_was_saved(empty_project, text):
    expected = DeploymentSpec(
        "C1", None, None, -33.5, 18.25, "+02:00", "2024-05-03T14:30:00", "2024-06-25"
    )
    assert read_field_sheet(empty_project.write_file("sheet.csv", text), None) == [expected]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,,,,,01/02/2024,03/04/2024", "line 2: 01/02/2024 could have its day or its month first"),
        ("a,,,,,2024-05-09,2024-05-01", "before its start"),
        ("a,,5123456,412345,,2024-05-01,", "grid reference"),
        ("a,,,,PST,2024-05-01,", "offset"),
        ("a,,,,,May 2024,", "needs a day"),
        ("a,,,,,2024-05-01,2024-05-09\na,,,,,2024-05-05,2024-06-01", "overlap"),
    ],
)
def test_an_ambiguous_field_sheet_is_refused_with_the_cause(empty_project, rows, cause):
    with pytest.raises(CamtrapError, match=cause):
        read_field_sheet(empty_project.write_file("sheet.csv", SHEET_HEADER + rows), None)
