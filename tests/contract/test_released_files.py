"""States, weights and species models written by earlier releases open with nothing lost."""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from tests.contract.harness import (
    SPECIES_MODEL,
    TOLERANCE,
    UNPINNED_TOLERANCE,
    USER_WEIGHTS,
    Workspace,
    assert_rows_match,
    get_file_names,
    get_row,
    get_values,
    read_csv,
    read_json,
    sort_by_file,
)

EMBEDDING_VERSION = "7de7ca2fe3ed"
STORED_SOURCE = "/tmp/survey/cards"
# The paths of stream images follow the state directory, and so does the sources' common parent.
PATH_COLUMNS = {"source", "Directory", "filePath"}
TABLE_KINDS = [
    *("detections", "events", "effort", "labels"),
    *("species", "relations", "zones", "together"),
]


def read_expected(workspace, name):
    return read_csv(workspace.root / "expected" / f"{name}.csv")


def assert_export_matches(workspace, kind, expected_name=None, ignored_columns=(), **options):
    ignored_columns = {*PATH_COLUMNS, *ignored_columns}
    if not workspace.weights:
        options["tolerance"] = UNPINNED_TOLERANCE
        if kind == "events":
            ignored_columns |= {"best_frame", "media_id"}
    actual, expected = workspace.export_rows(kind), read_expected(workspace, expected_name or kind)
    if kind == "detections":
        actual, expected = sort_by_file(actual), sort_by_file(expected)
    assert_rows_match(actual, expected, ignored_columns=ignored_columns, **options)


def assert_megadetector_matches(workspace):
    actual = read_json(workspace.export("megadetector"))
    expected = read_json(workspace.root / "expected/megadetector.json")
    for key in expected.keys() - {"info", "images"}:
        assert actual[key] == expected[key]
    entries = {Path(entry["file"]).name: entry for entry in actual["images"]}
    assert len(entries) == len(expected["images"])
    for expected_entry in expected["images"]:
        entry = entries[Path(expected_entry["file"]).name]
        for key in expected_entry.keys() - {"file", "detections"}:
            assert entry[key] == expected_entry[key]
        boxes, expected_boxes = (
            [box for box in image.get("detections") or [] if box["conf"] >= 0.2]
            for image in (entry, expected_entry)
        )
        for box, expected_box in zip(boxes, expected_boxes, strict=True):
            assert box.keys() >= expected_box.keys()
            assert box["category"] == expected_box["category"]
            assert box.get("frame_number") == expected_box.get("frame_number")
            assert [box["conf"], *box["bbox"]] == pytest.approx(
                [expected_box["conf"], *expected_box["bbox"]], abs=TOLERANCE
            )
            assert dict(box.get("classifications", [])) == pytest.approx(
                dict(expected_box.get("classifications", [])), abs=TOLERANCE
            )


@pytest.mark.parametrize("kind", TABLE_KINDS)
def test_0_3_0_state_exports_the_same_table(shared_survey, kind):
    assert_export_matches(shared_survey, kind)


@pytest.mark.parametrize("kind", ["camtrap-dp", "camtrapr"])
def test_0_3_0_state_exports_the_same_package(shared_survey, kind):
    directory = shared_survey.export(kind)
    expected_paths = sorted((shared_survey.root / "expected" / kind).glob("*.csv"))
    assert len(expected_paths) >= 3
    for path in expected_paths:
        actual = read_csv(directory / path.name)
        assert_rows_match(actual, read_csv(path), ignored_columns=PATH_COLUMNS)


def test_0_3_0_state_exports_the_same_megadetector_json(shared_survey):
    assert_megadetector_matches(shared_survey)


def test_0_3_0_state_keeps_its_provenance(shared_survey):
    about = shared_survey.export_about("events")
    expected = read_json(shared_survey.root / "expected/events.csv.about.json")
    assert about["weights"]["first_stage"] == EMBEDDING_VERSION
    assert about["weights"]["second_stage"] == "2c39cd344b5b"
    assert about["labels"]["by"] == {"SpeciesNet": 1, "person": 9}
    assert about["context"] == "full"
    assert about["corrections"] == expected["corrections"]


def test_0_3_0_state_keeps_its_sources_counts_and_outbox(shared_survey):
    status = shared_survey.get_status()
    cameras = {camera["camera"]: camera for camera in status["cameras"]}
    frame_counts = {name: camera["frames"] for name, camera in cameras.items()}
    assert frame_counts == {"Waterhole": 3, "north": 14, "south": 4}
    assert STORED_SOURCE in status["sources"]
    assert status["excluded"] == [f"{STORED_SOURCE}/holiday"]
    assert (status["unreadable"], status["alerts_waiting"]) == (1, 1)
    assert cameras["Waterhole"]["stream"]["saved"] == 3
    rows = shared_survey.export_rows("detections", "--camera", "north")
    assert get_values(rows, "source") == {STORED_SOURCE}


def test_0_3_0_state_finds_its_stream_images_at_its_new_path(shared_survey):
    exported = {path.read_bytes() for path in shared_survey.export("images").rglob("*.jpg")}
    assert len(exported) == 3
    assert exported == {path.read_bytes() for path in shared_survey.state.rglob("*.jpg")}


def test_0_3_0_state_keeps_its_borrowed_species_model(survey):
    # Actions 1 and 5 gave the only lynx labels, and action 2 replaced a label of action 1.
    for action in (5, 2, 1):
        survey.run("teach", "--undo", action)
    assert "lynx" not in get_values(survey.export_rows("labels"), "species")
    assert get_row(survey.export_rows("detections"), "IMG_0006")["species"] == "lynx"


def test_0_1_0_state_gives_the_same_exports(tmp_path, pinned_weights):
    workspace = Workspace(tmp_path, pinned_weights).extract("state-0.1.0")
    assert_export_matches(workspace, "detections")
    assert_megadetector_matches(workspace)
    workspace.run("teach", SPECIES_MODEL)
    assert get_row(workspace.export_rows("detections"), "IMG_0006")["species"] == "lynx"


@pytest.mark.parametrize(
    ("release", "expected_name", "arguments"),
    [
        ("0.1.0", "undo-correction", ["correct", "--undo", 1]),
        ("0.1.0", "undo-exclusion", ["exclude", f"{STORED_SOURCE}/holiday", "--undo"]),
        ("0.3.0", "undo-correction", ["correct", "--undo", 1]),
        ("0.3.0", "undo-exclusion", ["exclude", f"{STORED_SOURCE}/holiday", "--undo"]),
        ("0.3.0", "undo-labels", ["teach", "--undo", 2]),
    ],
)
def test_undo_works_after_the_upgrade(tmp_path, pinned_weights, release, expected_name, arguments):
    workspace = Workspace(tmp_path, pinned_weights).extract(f"state-{release}")
    workspace.run(*arguments)
    assert_export_matches(workspace, "detections", expected_name)


@pytest.mark.parametrize(
    ("release", "kinds"), [("0.1.0", ["detections"]), ("0.3.0", TABLE_KINDS)], ids=["0.1", "0.3"]
)
def test_state_exports_with_the_shipped_weights(tmp_path, release, kinds):
    workspace = Workspace(tmp_path).extract(f"state-{release}")
    for kind in kinds:
        # Results stay provisional until `run` has scored them with a new stage 2.
        assert_export_matches(workspace, kind, ignored_columns=["status"])


@pytest.mark.parametrize("release", ["0.1.0", "0.3.0"])
def test_stored_images_are_not_extracted_again(tmp_path, originals, pinned_weights, release):
    """Uses weights of the same embedding version that detect nothing in what they extract."""
    tensors = load_file(pinned_weights)
    for head in ("whole", "close_up"):
        tensors[f"first_stage.{head}.predict.2.weight"] *= 0
        tensors[f"first_stage.{head}.predict.2.bias"][:] = -8
    save_file(tensors, weights := tmp_path / "no-detections.safetensors")
    workspace = Workspace(tmp_path, weights).extract(f"state-{release}")
    shutil.copytree(originals / "south", tmp_path / "cards/south")
    (tmp_path / "cards/control").mkdir()
    with Image.open(originals / "south/IMG_0102.JPG") as image:
        image.save(tmp_path / "cards/control/NEW.JPG", quality=90)

    workspace.run("run", tmp_path / "cards")

    rows = workspace.export_rows("detections")
    assert get_row(rows, "NEW")["category"] == "blank"
    stored_rows = [row for row in rows if row["camera"] != "control"]
    expected = read_expected(workspace, "detections")
    assert_rows_match(
        sort_by_file(stored_rows), sort_by_file(expected), ignored_columns=PATH_COLUMNS
    )


@pytest.fixture(scope="module")
def retrained_survey(tmp_path_factory, shared_survey, originals):
    """The 0.3.0 state after user-trained weights have extracted some of its images again."""
    workspace = shared_survey.copy_to(tmp_path_factory.mktemp("retrained"))
    source = workspace.extract("user-weights-expected").root / "cards"
    shutil.copytree(originals / "south", source / "south")
    (source / "north").mkdir()
    for name in ("IMG_0002.JPG", "IMG_0010.JPG"):
        shutil.copy2(originals / "north" / name, source / "north")
    workspace.run("run", source, "--weights", USER_WEIGHTS, "--device", "cpu")
    workspace.weights = USER_WEIGHTS
    return workspace


def test_user_weights_load_with_the_same_versions_and_results(retrained_survey):
    versions = retrained_survey.export_about("detections")["weights"]
    assert (versions["first_stage"], versions["second_stage"]) == ("d2a75199fee0", "cfc026ae7128")
    columns = "media_id", "category", "single_frame_confidence", "x", "y", "width", "height"
    expected = [
        {column: row[column] for column in columns}
        for row in read_expected(retrained_survey, "detections")
    ]
    assert_rows_match(retrained_survey.export_rows("detections", "--camera", "south"), expected)
    retrained_survey.run("teach", SPECIES_MODEL, exit_status=1)


def test_labels_corrections_and_imported_boxes_outlast_extraction(retrained_survey, shared_survey):
    assert retrained_survey.export_rows("labels") == shared_survey.export_rows("labels")
    rows = retrained_survey.export_rows("detections")
    labelled, corrected, imported = (
        get_row(rows, name) for name in ("IMG_0002", "IMG_0103", "IMG_0010")
    )
    assert (labelled["species"], labelled["count"]) == ("wildcat", "2")
    assert corrected["captured_at"] == "2024-05-09T12:00:00-08:00"
    assert imported["category"] == "vehicle"
    assert float(imported["single_frame_confidence"]) > 0.9


@pytest.fixture(scope="module")
def new_survey(tmp_path_factory, originals, shared_survey):
    """A state that this code and the shipped weights create from files that 0.3.0 has seen."""
    workspace = Workspace(tmp_path_factory.mktemp("new-survey"))
    (source := workspace.root / "cards").mkdir()
    stream_image = min(shared_survey.state.rglob("*.jpg"))
    names = ("IMG_0001.JPG", "IMG_0002.JPG", "IMG_0006.JPG", "VID_0013.MP4")
    for path in (stream_image, *(originals / "north" / name for name in names)):
        shutil.copy2(path, source)
    workspace.run("run", source, "--camera", "north")
    return workspace


def test_media_ids_and_time_sources_are_those_of_0_3_0(new_survey, shared_survey):
    def get_identities(rows):
        return {(Path(row["file"]).name, row["media_id"], row["time_source"]) for row in rows}

    rows = new_survey.export_rows("detections")
    assert len(get_file_names(rows)) == 5
    assert get_values(rows, "camera") == {"north"}
    assert get_values(rows, "time_source") == {"exif_original", "container", "station_clock"}
    assert get_identities(rows) <= get_identities(read_expected(shared_survey, "detections"))


def test_0_3_0_species_model_classifies_new_images(new_survey, tmp_path):
    workspace = new_survey.copy_to(tmp_path)
    workspace.run("teach", SPECIES_MODEL)
    rows = workspace.export_rows("detections")
    assert get_row(rows, "IMG_0002")["species"] == "wildcat"
    assert get_row(rows, "IMG_0006")["species"] == "lynx"
    species = {
        row["common_name"]: row["scientific_name"] for row in workspace.export_rows("species")
    }
    assert species == {"lynx": "Lynx lynx", "wildcat": "Felis silvestris"}


def test_0_3_0_label_export_imports_into_a_new_state(new_survey, shared_survey, tmp_path):
    workspace = new_survey.copy_to(tmp_path)
    workspace.run("teach", shared_survey.root / "expected/labels.csv")
    labels = [
        (row["file"], row["species"], row["count"]) for row in workspace.export_rows("labels")
    ]
    assert labels == [
        ("IMG_0001.JPG", "blank", ""),
        ("IMG_0002.JPG", "wildcat", "2"),
        ("IMG_0006.JPG", "lynx", "1"),
    ]
