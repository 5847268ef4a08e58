"""The kinds, options, columns, file names and `about.json` keys of `camtrap export`."""

import codecs
import re

import pytest
from safetensors.numpy import load_file

from tests.contract.harness import (
    assert_has_names,
    get_file_names,
    get_values,
    read_csv,
    read_json,
)

COLUMNS = {
    "detections": """status camera source file media_id captured_at time_source category confidence
        single_frame_confidence species species_confidence x y width height labelled_by failure
        offset_seconds frame_number raw_captured_at time_warning sequence_number sequence_length
        temperature_c count model_species station deployment""",
    "events": """event_id camera station deployment category species start end count frames
        best_frame media_id confidence species_confidence checked independence""",
    "effort": """deployment camera station latitude longitude utc_offset start end dates
        planned_days camera_days""",
    "labels": """captured_at camera file media_id species scientific_name count labelled_by
        species_confidence frame_number x y width height""",
    "species": "common_name scientific_name rename_to",
    "relations": """media_id camera file captured_at subject predicate object confidence
        offset_seconds subject_x subject_y subject_width subject_height object_x object_y
        object_width object_height""",
    "zones": "camera zone species frames stays seconds",
    "together": "species other_species pictures events stations",
}
CAMTRAPR_RECORD_COLUMNS = """Station Species DateTimeOriginal Date Time delta.time.secs
    delta.time.mins delta.time.hours delta.time.days Directory FileName Camera Count"""
ABOUT_KEYS = """export made_by made_at weights context labels threshold filters corrections
    left_out notes"""


@pytest.mark.parametrize("kind", COLUMNS)
def test_table_starts_with_its_columns_in_order(shared_survey, kind):
    path, expected = shared_survey.export(kind), COLUMNS[kind].split()
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    assert list(read_csv(path)[0])[: len(expected)] == expected


@pytest.mark.parametrize("kind", [*COLUMNS, "megadetector", "report", "model"])
def test_file_export_has_an_about_file_beside_it(shared_survey, kind):
    about = shared_survey.export_about(kind)
    assert_has_names(about, ABOUT_KEYS)
    assert about["export"] == kind
    assert re.fullmatch(r"camtrap \d+\.\d+\.\d+\S*", about["made_by"])
    assert_has_names(about["weights"], "first_stage second_stage species")
    assert_has_names(about["labels"], "version by")


@pytest.mark.parametrize("kind", ["camtrap-dp", "camtrapr", "images"])
def test_directory_export_has_an_about_file_and_is_replaceable(shared_survey, kind):
    shared_survey.export(kind)
    assert_has_names(read_json(shared_survey.export(kind) / "about.json"), f"{ABOUT_KEYS} files")


def test_directory_that_0_3_0_exported_is_replaceable(shared_survey, survey):
    directory = (shared_survey.root / "expected/camtrapr").copy(survey.root / "for-r")
    survey.run("export", "camtrapr", "--output", directory, "--species", "lynx")
    assert get_values(read_csv(directory / "record_table.csv"), "Species") == {"lynx"}


def test_about_file_records_every_option(shared_survey):
    about = shared_survey.export_about(
        *("events", "--camera", "north", "--camera", "Ridge", "--category", "animal"),
        *("--since", "2024-05-01", "--until", "2024-05-31", "--species", "lynx", "--checked"),
        *("--min-confidence", 0.5, "--event-minutes", 60, "--independence", "last-independent"),
        *("--occasion-days", 3, "--boxes", "--show-people", "--relation", "lynx in salt lick"),
    )
    expected = {
        "camera": ["north", "Ridge"],
        "since": "2024-05-01",
        "until": "2024-05-31",
        "category": ["animal"],
        "species": ["lynx"],
        "min_confidence": 0.5,
        "checked": True,
        "event_minutes": 60,
        "independence": "last-independent",
        "occasion_days": 3,
        "boxes": True,
        "show_people": True,
        "relation": "lynx in salt lick",
    }
    assert {key: about["filters"][key] for key in expected} == expected
    assert about["threshold"] == 0.5


def test_option_defaults(shared_survey):
    about = shared_survey.export_about("events")
    defaults = [about["filters"][key] for key in ("event_minutes", "independence", "occasion_days")]
    assert defaults == [30, "last-record", 7]
    assert (about["threshold"], about["filters"]["show_people"]) == (0.2, False)


@pytest.mark.parametrize(
    ("options", "expected_files"),
    [
        ("--camera south", "IMG_0101 IMG_0102 IMG_0103 IMG_0104"),
        ("--since 2024-05-03 --until 2024-05-04", "IMG_0006 IMG_0007 IMG_0008"),
        ("--category person --category vehicle", "IMG_0009 IMG_0010"),
        ("--species lynx --species Rötelmaus", "IMG_0006 IMG_0007 IMG_0008 IMG_0011"),
        ("--species lynx --checked", "IMG_0006 IMG_0008"),
        ("--species lynx --min-confidence 1", "IMG_0006 IMG_0008"),
    ],
)
def test_filter_selects_files(shared_survey, options, expected_files):
    rows = shared_survey.export_rows("detections", *options.split())
    assert get_file_names(rows) == set(expected_files.split())


def test_camera_filter_accepts_a_station(shared_survey):
    rows = shared_survey.export_rows("events", "--camera", "Ridge")
    assert [row["best_frame"] for row in rows] == ["south/IMG_0102.JPG"]


@pytest.mark.parametrize(("rule", "event_count"), [("last-record", 1), ("last-independent", 2)])
def test_independence_rule(shared_survey, rule, event_count):
    # The lynx records are 4 and 24 hours after the first.
    options = "--species", "lynx", "--event-minutes", 22 * 60, "--independence", rule
    assert len(shared_survey.export_rows("events", *options)) == event_count


def test_relation_filter(shared_survey):
    rows = shared_survey.export_rows("relations", "--relation", "animal next to lynx")
    assert [(row["subject"], row["predicate"], row["object"]) for row in rows] == [
        ("wildcat", "next to", "lynx")
    ]


def test_camtrapr_files_and_columns(shared_survey):
    options = "--since", "2024-05-01", "--until", "2024-05-06", "--occasion-days", 2
    directory = shared_survey.export("camtrapr", *options)
    for name, columns in {
        "record_table.csv": CAMTRAPR_RECORD_COLUMNS,
        "all_pictures.csv": CAMTRAPR_RECORD_COLUMNS,
        "station_table.csv": """Station Longitude Latitude Setup_date Retrieval_date Dates
            Camera_days Station_days Problem1_from Problem1_to""",
        "camera_operation.csv": "Station 2024-05-01",
        "detection_history_lynx.csv": "Station o1 o2 o3",
        "effort.csv": "Station o1 o2 o3",
    }.items():
        assert_has_names(read_csv(directory / name)[0], columns)


def test_camtrap_dp_files_tags_and_project_settings(shared_survey):
    settings = '[project]\ntitle = "Ridge"\ncontact = "Office"\nsampling_design = "targeted"'
    directory = shared_survey.export("camtrap-dp", settings=settings)
    package = read_json(directory / "datapackage.json")
    assert "/camtrap-dp/1.0.2/" in package["profile"]
    assert (package["title"], package["contributors"][0]["title"]) == ("Ridge", "Office")
    assert package["project"]["samplingDesign"] == "targeted"
    paths = [resource["path"] for resource in package["resources"]]
    assert paths == ["deployments.csv", "media.csv", "observations.csv"]
    deployments, media, observations = (read_csv(directory / path) for path in paths)
    [north] = (row for row in deployments if row["deploymentID"] == "north")
    assert "cameraDays:13.1042" in north["deploymentTags"]
    assert "2024-05-13" in north["deploymentComments"]
    assert {row["fileName"] for row in media if row["filePublic"] == "false"} >= {"IMG_0009.JPG"}
    assert get_values(observations, "observationLevel") == {"media", "event"}
    assert "commonName:wood mouse" in get_values(observations, "observationTags")


def test_megadetector_format(shared_survey):
    results = read_json(shared_survey.export("megadetector"))
    assert results["info"]["format_version"] == "1.6"
    assert results["detection_categories"] == {"1": "animal", "2": "person", "3": "vehicle"}
    [video] = (entry for entry in results["images"] if entry["file"].endswith("north/VID_0013.MP4"))
    assert_has_names(video, "frame_rate frames_processed")
    assert_has_names(video["detections"][0], "category conf bbox classifications frame_number")


def test_report_is_one_html_file(shared_survey):
    html = shared_survey.export("report", settings='[project]\ntitle = "Ridge survey"').read_text(
        encoding="utf-8"
    )
    assert "<html" in html
    assert "Ridge survey" in html
    assert "wildcat" in html


def test_species_model_keys(shared_survey):
    assert_has_names(
        load_file(shared_survey.export("model")),
        "about projection modes mode_species mode_spacing examples example_species",
    )
