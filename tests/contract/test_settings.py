"""The settings of camtrap.toml, and the alerts and exports of a `run` that they configure."""

import json
import shutil

import pytest

from tests.contract.harness import (
    Workspace,
    get_file_names,
    get_row,
    get_values,
    read_json,
    run_command,
    serve_webhook,
)

EVERY_SETTING = """
sources = ["cards"]
camera = "{year}/{site}/{camera}/**"
file_times = false
state = "state"
context = "full"
device = "auto"
min_confidence = 0.2
rescan_seconds = 300
settle_after_seconds = 30
gate = true
stream_gigabytes = 10
silent_after_hours = 72
backbone = "dinov2-small"
weights = "heads.safetensors"
deployments = "field-sheet.csv"
date_order = "dmy"
hosts = ["station.example.org"]
word_model = "sentence-transformers/all-MiniLM-L6-v2"

[project]
title = "Ridge survey"
contact = "The field station"
sampling_design = "targeted"

[alerts]
webhook = "https://example.org/hook/${HOOK_TOKEN}"
on = ["animal", "person", "vehicle", "black bear", "deer in salt lick"]
min_confidence = 0.7
event_minutes = 30

[cameras."Waterhole"]
source = "rtsp://viewer:${WATERHOLE_PASSWORD}@waterhole.local/stream1"

[cameras."North ridge"]
source = "cards/north"
utc_offset = "-08:00"
latitude = 37.42
longitude = -122.17
station = "Ridge"
start = "2024-05-01 09:30"
end = "2024-06-14"
problems = [["2024-05-20", "2024-05-23"]]
zones = { "salt lick" = [[0.1, 0.6], [0.4, 0.6], [0.4, 0.9], [0.1, 0.9]] }

[[cameras."Rover".deployments]]
station = "Ford"
start = 2024-05-01
end = 2024-05-20
"""

RUN_SETTINGS = """
sources = ["cards"]
camera = "{year}/{site}/{camera}/**"
file_times = true
state = "state"
context = "past"
device = "cpu"
deployments = "field-sheet.csv"
date_order = "mdy"

[alerts]
webhook = "WEBHOOK_URL/hook/${HOOK_TOKEN}"
on = ["person", "animal in salt lick"]
min_confidence = 0.5
event_minutes = 30

[cameras."North ridge"]
source = "north"
utc_offset = "-08:00"
latitude = 37.42
longitude = -122.17
station = "Ridge"
start = "2024-05-01 12:00"
end = "2024-05-11"
problems = [["2024-05-07", "2024-05-08"]]
zones = { "salt lick" = [[0.0, 0.6], [0.5, 0.6], [0.5, 1.0], [0.0, 1.0]] }
"""

RUN_FILES = {
    "north/IMG_0002.JPG": "north/IMG_0002.JPG",
    "north/IMG_0009.JPG": "north/IMG_0009.JPG",
    "north/IMG_0010.JPG": "cards/2024/valley/C1/DCIM/IMG_0010.JPG",
    "south/IMG_0104.JPG": "cards/2024/valley/C1/DCIM/IMG_0104.JPG",
}


def get_status(directory, settings, exit_status=0):
    """Load `settings` through `status`, which opens none of the addresses or models in them."""
    path = Workspace(directory).write_file("camtrap.toml", settings)
    return run_command("status", "--json", "--config", path, exit_status=exit_status)


def test_every_documented_setting_is_accepted(tmp_path):
    status = json.loads(get_status(tmp_path, EVERY_SETTING).stdout)
    assert status["state"] == str(tmp_path.resolve() / "state")


@pytest.mark.parametrize(
    "setting",
    [
        *(f'context = "{value}"' for value in ("none", "past", "full")),
        *(f'device = "{value}"' for value in ("auto", "cpu", "cuda", "reference")),
        *(f'date_order = "{value}"' for value in ("dmy", "mdy")),
    ],
)
def test_documented_value_is_accepted(tmp_path, setting):
    assert json.loads(get_status(tmp_path, f'state = "state"\n{setting}').stdout)["frames"] == 0


def test_unknown_setting_is_rejected(tmp_path):
    result = get_status(tmp_path, 'state = "state"\nno_such_setting = 1', exit_status=1)
    assert "no_such_setting" in result.stderr


def test_min_confidence_is_the_default_of_the_option(shared_survey):
    settings = "min_confidence = 0.9"
    assert shared_survey.export_about("events", settings=settings)["threshold"] == 0.9
    about = shared_survey.export_about("events", "--min-confidence", 0.3, settings=settings)
    assert about["threshold"] == 0.3


@pytest.fixture(scope="module")
def configured_run(tmp_path_factory, originals, pinned_weights):
    """The workspace after a `run` with RUN_SETTINGS, and the alerts that it delivered."""
    workspace = Workspace(tmp_path_factory.mktemp("configured"), pinned_weights)
    for name, destination in RUN_FILES.items():
        (workspace.root / destination).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(originals / name, workspace.root / destination)
    workspace.write_file(
        "field-sheet.csv", "Camera,Station,Start,End\nC1,Ford,05/01/2024,05/09/2024"
    )
    box = {"category": "3", "conf": 0.95, "bbox": [0.6, 0.05, 0.35, 0.3]}
    results = {
        "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
        "images": [{"file": "2024/valley/C1/DCIM/IMG_0010.JPG", "detections": [box]}],
    }
    boxes = workspace.write_file("results.json", json.dumps(results))
    with serve_webhook() as (url, payloads), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("HOOK_TOKEN", "token")
        settings = workspace.write_settings(RUN_SETTINGS.replace("WEBHOOK_URL", url))
        run_command("run", "--config", settings, "--boxes", boxes)
    return workspace, payloads


def test_source_camera_time_and_context_settings(configured_run):
    workspace, _ = configured_run
    rows = workspace.export_rows("detections")
    assert get_values(rows, "camera") == {"North ridge", "valley/C1"}
    assert get_values(rows, "status") == {"final"}
    assert get_row(rows, "IMG_0002")["captured_at"] == "2024-05-01T14:00:00-08:00"
    assert get_row(rows, "IMG_0104")["time_source"] == "file_modified"
    assert workspace.get_status()["context"] == "past"


def test_boxes_option_imports_detections(configured_run):
    workspace, _ = configured_run
    rows = workspace.export_rows("detections", "--category", "vehicle")
    assert get_file_names(rows) == {"IMG_0010"}


def test_deployment_settings(configured_run):
    workspace, _ = configured_run
    rows = {row["station"]: row for row in workspace.export_rows("effort")}
    assert {name: float(row["camera_days"]) for name, row in rows.items()} == {
        "Ridge": 8,
        "Ford": 8,
    }
    assert (rows["Ridge"]["latitude"], rows["Ridge"]["longitude"]) == ("37.42", "-122.17")


def test_alert_payload(configured_run):
    workspace, payloads = configured_run
    assert sorted(payload["on"] for payload in payloads) == ["animal in salt lick", "person"]
    [payload] = (payload for payload in payloads if payload["on"] == "person")
    row = get_row(workspace.export_rows("detections"), "IMG_0009")
    expected = {
        "id": f"{row['media_id']}-person",
        "on": "person",
        "camera": "North ridge",
        "category": "person",
        "species": None,
        "confidence": pytest.approx(float(row["confidence"]), abs=0.1),
        "captured_at": "2024-05-05T12:00:00",
        "file": "IMG_0009.JPG",
        "media_id": row["media_id"],
        "box": pytest.approx([float(row[key]) for key in ("x", "y", "width", "height")], abs=0.1),
    }
    assert {key: payload[key] for key in expected} == expected


def test_images_export_file_names_and_options(configured_run, originals):
    workspace, _ = configured_run

    def is_original(name, *options):
        directory = workspace.export("images", *options)
        [path] = (path for path in directory.rglob("*.*") if path.match(f"{name}.*"))
        assert (
            path.relative_to(directory).as_posix() in read_json(directory / "about.json")["files"]
        )
        return path.read_bytes() == (originals / "north" / f"{name[-8:]}.JPG").read_bytes()

    assert is_original("animal/North ridge_IMG_0002")
    assert not is_original("animal/North ridge_IMG_0002", "--boxes")
    assert not is_original("person/North ridge_IMG_0009")
    assert is_original("person/North ridge_IMG_0009", "--show-people")
