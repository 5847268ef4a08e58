"""The Camtrap DP package."""

import json
from datetime import datetime

import frictionless
import jsonschema
import pytest

from camtrap.errors import CamtrapError
from tests.support.commands import read_csv
from tests.support.results import make_detection, select_columns, store_results
from tests.support.surveys import (
    store_example_survey,
    use_field_sheet,
)


@pytest.fixture
def survey(empty_project):
    return store_example_survey(empty_project)


def test_camtrap_dp_passes_the_official_schemas(survey, shared_data):
    survey.import_labels("file,species,count\nleft/1.JPG,Rød ræv,3")
    directory, specs = survey.write_export("camtrap-dp"), shared_data.parent / "specs/camtrap-dp"
    package = json.loads((directory / "datapackage.json").read_text())
    profile = json.loads((specs / "camtrap-dp-profile.json").read_text())
    del profile["allOf"][0], profile["allOf"][0]["properties"]["spatial"]  # They refer to the web.
    jsonschema.validate(package, profile)
    resources = [
        resource
        | {"schema": json.loads((specs / f"{resource['name']}-table-schema.json").read_text())}
        for resource in package["resources"]
    ]
    report = frictionless.Package({"resources": resources}, basepath=str(directory)).validate()
    assert report.flatten(["message"]) == []
    assert [task.stats["rows"] for task in report.tasks] == [4, 5, 10]


def test_camtrap_dp_keeps_people_private_and_counts_each_animal_once(survey):
    directory = survey.write_export("camtrap-dp")
    assert [
        row["filePath"] for row in read_csv(directory / "media.csv") if row["filePublic"] == "false"
    ] == ["right/1.JPG"]
    events = [
        row
        for row in read_csv(directory / "observations.csv")
        if row["observationLevel"] == "event"
    ]
    assert sorted(select_columns(events, "observationType", "scientificName", "count")) == [
        ("animal", "", "1"),
        *[("animal", "Canis latrans", "1")] * 2,
        ("human", "Homo sapiens", "1"),
    ]
    assert "sampling_design = opportunistic" in str(survey.warnings)
    use_field_sheet(survey, "left,,55.1,,,,,,")
    with pytest.raises(CamtrapError, match="needs longitude, utc_offset for left"):
        survey.write_export("camtrap-dp")
    assert len(read_csv(directory / "deployments.csv")) == 4


def test_an_event_that_runs_into_a_later_deployment_refers_to_an_exported_one(empty_project):
    store_results(
        empty_project,
        ("a/1.JPG", datetime(2024, 5, 31, 23, 55), make_detection("fox", confidence=0.5)),
        ("a/2.JPG", datetime(2024, 6, 1, 0, 5), "fox"),
    )
    use_field_sheet(
        empty_project,
        "a,Ford,55,-3,+01:00,2024-05-01,2024-05-31,,",
        "a,Ford,55,-3,+01:00,2024-06-01,2024-06-30,,",
    )
    directory = empty_project.write_export("camtrap-dp", until="2024-05-31")
    assert select_columns(read_csv(directory / "deployments.csv"), "deploymentID") == [("a_1",)]
    observations = read_csv(directory / "observations.csv")
    assert select_columns(observations, "observationLevel", "deploymentID") == [
        ("event", "a_1"),
        ("media", "a_1"),
    ]
