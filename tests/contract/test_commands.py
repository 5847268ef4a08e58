"""The documented commands, their options and exit statuses, and the JSON that they print."""

import json
import shlex
import shutil

import pytest

from tests.contract.harness import (
    Workspace,
    assert_has_names,
    get_file_names,
    get_row,
    get_values,
    run_command,
)

# The options that are too slow to run here are only parsed: `--help` exits before any work.
COMMAND_LINES = [
    "run a b --context past --camera C --boxes F --ray ADDRESS --device reference --weights F",
    "serve a b --host H --port 1 --context none --camera C --device cuda --weights F",
    "teach F --undo 3",
    "species F",
    "deployments F --date-order dmy --forget",
    "search deer in salt-lick --camera C --since T --until T --min-confidence 0.5",
    "export events -o F",
    "status --json",
    "correct C --shift=-12h --starts-at T --to-camera C --from F --to F --since T --until T",
    "correct --card 2 --undo 1",
    "exclude D --undo",
    "backup --output D",
    "train a b -o F --from F --steps 20 --hold-out L --hold-out-photographs --device cpu",
    "train a --output F",
    "evaluate a --camera L --held-out-photographs --weights F --json --device auto",
    "evaluate a --ablate --out-of-context --shots 2",
]


@pytest.mark.parametrize("command_line", COMMAND_LINES)
def test_command_accepts_its_options(command_line):
    arguments = [*command_line.split(), "--state", "DIR", "--config", "FILE"]
    assert f"camtrap {arguments[0]}" in run_command(*arguments, "--help").stdout
    run_command(*arguments, "--no-such-option", "--help", exit_status=2)


@pytest.mark.parametrize(
    ("command_line", "exit_status"),
    [("export no-such-kind -o out.csv", 2), ("correct no-such-camera --shift=1h", 1)],
)
def test_error_is_one_line_with_status_1_or_2(survey, command_line, exit_status):
    result = survey.run(*command_line.split(), exit_status=exit_status)
    assert len(result.stderr.splitlines()) == 1


def test_status_json_keys(shared_survey):
    status = shared_survey.get_status()
    assert_has_names(
        status,
        """state running disk context runtime backlog files_a_minute frames provisional unreadable
        alerts_waiting problems sources excluded cameras""",
    )
    assert_has_names(status["disk"], "free_bytes days_left warning")
    [camera] = (camera for camera in status["cameras"] if camera["camera"] == "Waterhole")
    assert_has_names(
        camera,
        """camera frames animal_frames blank_frames provisional first last last_read unreadable
        backlog stream notices""",
    )
    assert_has_names(
        camera["stream"], "last_seen watched_seconds frames saved dropped outage_seconds outages"
    )
    assert (status["running"], status["frames"], camera["animal_frames"]) == (False, 21, 3)


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("status", "Waterhole"),
        ("teach", "wildcat"),
        ("species", "Felis silvestris"),
        ("deployments", "13.1"),
        ("correct", "south/IMG_0101.JPG"),
        ("search lynx in salt-lick", "north/IMG_0006.JPG"),
    ],
)
def test_listing(shared_survey, command_line, expected_text):
    assert expected_text in shared_survey.run(*command_line.split()).stdout


@pytest.mark.parametrize(
    ("options", "expected_times"),
    [
        (
            "--from IMG_0102.JPG --starts-at '2024-05-03 14:30:00'",
            ["01T12:00", "03T14:30", "10T14:30"],
        ),
        ("--to IMG_0102.JPG --shift=-12h", ["01T00:00", "02T00:00", "09T12:00"]),
        ("--since 2024-05-02 --until 2024-05-03 --shift 30m", ["01T12:00", "02T12:30", "09T12:00"]),
    ],
)
def test_correct_shifts_times(survey, options, expected_times):
    survey.run("correct", "south", *shlex.split(options))
    rows = survey.export_rows("detections", "--camera", "south")
    assert [row["captured_at"][8:16] for row in rows if row["captured_at"]] == expected_times


def test_correct_moves_a_card_to_another_camera(survey):
    survey.run("correct", "south", "--card", 1, "--to-camera", "east")
    assert get_row(survey.export_rows("detections"), "IMG_0102")["camera"] == "east"


def test_exclude_omits_a_directory(survey):
    survey.run("exclude", "/tmp/survey/cards/south")
    assert get_values(survey.export_rows("detections"), "camera") == {"north", "Waterhole"}


def test_backup_is_a_state_directory(survey):
    backup = Workspace(survey.root / "backup", survey.weights)
    backup.root.mkdir()
    survey.run("backup", "-o", backup.state)
    assert (backup.state / "camtrap.sqlite").is_file()
    assert len(list((backup.state / "streams").rglob("*.jpg"))) == 3
    assert backup.export_rows("labels") == survey.export_rows("labels")


def test_deployments_imports_and_forgets_a_field_sheet(survey):
    sheet = survey.write_file(
        "field-sheet.csv",
        "Camera,Site,Lat,Longitude,UTC offset,Setup date,Retrieval date\n"
        "north,Bridge,55.12,-3.21,+01:00,01/05/2024,11/05/2024\n",
    )
    survey.run("deployments", sheet, "--date-order", "dmy")
    [row] = survey.export_rows("effort", "--camera", "north")
    assert (row["station"], row["dates"], float(row["camera_days"])) == ("Bridge", "known", 10)
    survey.run("deployments", "--forget")
    [row] = survey.export_rows("effort", "--camera", "north")
    assert (row["station"], row["dates"]) == ("north", "guessed")


def test_species_table_sets_scientific_names_and_renames(survey):
    table = "common_name,scientific_name,rename_to\nwood mouse,Apodemus sylvaticus,\nlynx,,bobcat\n"
    survey.run("species", survey.write_file("species.csv", table))
    rows = survey.export_rows("labels")
    assert get_row(rows, "IMG_0004")["scientific_name"] == "Apodemus sylvaticus"
    assert get_row(rows, "IMG_0006")["species"] == "bobcat"


@pytest.mark.parametrize(
    "labels",
    [
        "File,RelativePath,Species,Count,Empty\nIMG_0103.JPG,south,stoat,2,false",
        "file,species,count,camera,media_id,scientific_name\n"
        "IMG_0103.JPG,stoat,2,south,775fe05ecada92a57f8fe22c2936b992,Mustela erminea",
    ],
    ids=["timelapse", "plain"],
)
def test_teach_reads_label_columns(survey, labels):
    survey.run("teach", survey.write_file("labels.csv", labels))
    row = get_row(survey.export_rows("detections"), "IMG_0103")
    assert (row["species"], row["count"], row["labelled_by"]) == ("stoat", "2", "person")


def test_teach_reads_an_edited_detections_export(survey):
    path = survey.export("detections", "--species", "lynx")
    lines = path.read_text(encoding="utf-8").splitlines()
    edited = [line.replace("lynx", "bobcat", 1) if "IMG_0007" in line else line for line in lines]
    survey.run("teach", survey.write_file("edited.csv", "\n".join(edited)))
    assert get_file_names(survey.export_rows("labels", "--species", "bobcat")) == {"IMG_0007"}


def test_evaluate_reads_a_dataset_and_prints_its_metrics(tmp_path, originals):
    (tmp_path / "dataset/images").mkdir(parents=True)
    images = []
    for index, name in enumerate(["IMG_0001.JPG", "IMG_0002.JPG"]):
        shutil.copy2(originals / "north" / name, tmp_path / "dataset/images")
        images.append(
            {"id": index, "file_name": name, "width": 400, "height": 300, "location": "north"}
            | {"datetime": f"2024-05-01 1{index}:00:00"}
        )
    dataset = {
        "info": {"boxed": ["animal"]},
        "images": images,
        "categories": [{"id": 0, "name": "empty"}, {"id": 1, "name": "wildcat"}],
        "annotations": [
            {"image_id": 0, "category_id": 0},
            {"image_id": 1, "category_id": 1, "bbox": [20, 135, 160, 135], "iscrowd": False},
        ],
    }
    (tmp_path / "dataset/annotations.json").write_text(json.dumps(dataset))
    arguments = "evaluate", tmp_path / "dataset", "--camera", "north", "--json"
    metrics = json.loads(run_command(*arguments, "--state", tmp_path / "work").stdout)
    assert_has_names(metrics, "none past full")
    assert metrics["full"].keys() >= {
        *("animal AP50", "missed", "animal frames kept", "false alarms"),
        *("animal events kept", "false events", "calibration error"),
    }
    assert metrics["full"]["animal frames kept"] == 100
