"""Species labels and the classifier, from their import to the exported rows."""

import json
import shutil

import pytest

from camtrap.classifiers.prototype.training import fit_head
from camtrap.db.connection import DATABASE_FILE_NAME, open_for_reading
from camtrap.models.weights import DetectorWeights
from camtrap.pipeline import classifier_training
from camtrap.pipeline.factory import Detector
from camtrap.services.species import import_species_model
from camtrap.services.species_report import get_species_metrics
from tests.support.commands import assert_same_export, run_camtrap
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.results import select_columns
from tests.support.states import downgrade_state, execute_sql

HOUR = 3600


def save_cat_images(directory, image_count=4, first_number=0):
    """Save images of a cat in varying positions, two hours apart."""
    for number in range(first_number, first_number + image_count):
        box = (0.05 + 0.15 * (number % 4), *CAT_BOX[1:])
        save_image(make_scene(number, box), directory / f"{number}.JPG", 2 * HOUR * number)


def test_labels_classify_other_images_and_survive_a_move_and_new_weights(project):
    save_cat_images(project.source_directory / "a")
    save_image(make_scene(9), project.source_directory / "a/9.JPG", 30 * HOUR)
    project.run()
    labels = project.write_file(
        "labels.csv", "file,species,count\n0.JPG,wildcat,\n1.JPG,wildcat,\n9.JPG,vole,2"
    )
    messages = run_camtrap("teach", labels, "--state", project.state).stdout
    assert "100% right" in messages
    assert "need more examples" in messages
    expected = [
        *[("wildcat", "person", "")] * 2,
        *[("wildcat", "model", "")] * 2,
        ("vole", "person", "2"),
    ]
    assert (
        select_columns(project.export_detections(), "species", "labelled_by", "count") == expected
    )

    (project.source_directory / "a").rename(project.source_directory / "b")
    weights = DetectorWeights.load()
    weights.first_stage.pooling.mean += 0.01
    weights.save(project.root / "new.safetensors")
    project.detector = Detector.load(
        project.load_config(weights=project.root / "new.safetensors", device="cpu")
    )
    assert project.run(context="past") == 5
    assert (
        select_columns(project.export_detections(), "species", "labelled_by", "count") == expected
    )
    assert {row["camera"] for row in project.export_detections()} == {"b"}


def test_species_directories_train_a_model_that_another_survey_can_import(project, create_project):
    save_cat_images(project.source_directory / "a")
    project.run()
    (project.root / "sorted/a/Wild cat").mkdir(parents=True)
    for number in (0, 1):
        shutil.copy(
            project.source_directory / f"a/{number}.JPG",
            project.root / f"sorted/a/Wild cat/copy {number}.jpg",
        )
    assert project.import_labels(project.root / "sorted").labels == {"Wild cat": 2}
    other = create_project()
    import_species_model(other.load_config(), project.write_export("model", "cats.safetensors"))
    other.settings = other.write_file(
        "camtrap.toml", '[alerts]\nwebhook = "http://127.0.0.1:1/"\non = "wild_cat"'
    )
    save_cat_images(other.source_directory / "z", 2, first_number=6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("camtrap.daemon.webhook.WebhookSender.deliver_alerts", lambda _: False)
        other.run()
    assert (
        select_columns(other.export_detections(), "species", "labelled_by")
        == [("Wild cat", "model")] * 2
    )
    assert other.get_status().alerts_waiting == 2
    assert [metrics.event_count for metrics in get_species_metrics(project.load_config())] == [2]


def test_imported_boxes_are_merged_with_the_proposals_and_persist(project):
    save_image(make_scene(0, CAT_BOX), project.source_directory / "a/known.JPG")
    project.run()
    save_image(make_scene(1), project.source_directory / "b/new.JPG")
    box = {"category": "3", "conf": 0.97, "bbox": [0.7, 0.1, 0.1, 0.1]}
    images = [
        {"file": name, "detections": [box]} for name in ("a\\known.JPG", "b/new.JPG", "b/gone.JPG")
    ]
    results = project.write_file("results.json", json.dumps({"images": images}))
    assert (
        "b/gone.JPG"
        in run_camtrap(
            "run",
            project.source_directory,
            "--boxes",
            results,
            "--state",
            project.state,
            "--device",
            "cpu",
        ).stdout
    )
    project.run(context="past")
    rows = project.export_detections()
    assert sorted(select_columns(rows, "file", "category")) == [
        ("a/known.JPG", "animal"),
        ("a/known.JPG", "vehicle"),
        ("b/new.JPG", "vehicle"),
    ]
    assert float(rows[-1]["x"]) == pytest.approx(0.7, abs=0.02)
    query = "SELECT DISTINCT category, source FROM proposals WHERE confidence >= 0.5 ORDER BY 1"
    expected_sources = [("animal", "camtrap"), ("vehicle", "imported")]
    assert execute_sql(project.state / DATABASE_FILE_NAME, query) == expected_sources


def test_a_state_of_schema_0001_keeps_its_results_and_accepts_labels(project, create_project):
    save_cat_images(project.source_directory / "a", 3)
    project.settings = project.write_file("camtrap.toml", '[cameras.a]\nutc_offset = "-08:00"')
    project.run()
    old = create_project()
    shutil.copytree(project.state, old.state)
    downgrade_state(old.state, "0001")
    statement = """INSERT INTO settings VALUES ('utc_offsets', '{"a": "-08:00"}')"""
    execute_sql(old.state / DATABASE_FILE_NAME, statement)
    assert old.get_status().cameras[0].animal_frames == 3
    assert_same_export(old.export_detections(), project.export_detections())
    old.import_labels("file,species\n0.JPG,cat")
    assert [row["species"] for row in old.export_detections()] == ["cat"] * 3


def test_species_head_is_fitted_outside_the_transaction(project, monkeypatch):
    save_cat_images(project.source_directory / "a", 1)
    project.run()
    project.import_labels("file,species\n0.JPG,cat")
    transaction_states = []

    def record_and_fit(*arguments, **options):
        transaction_states.append(connection.in_transaction())
        return fit_head(*arguments, **options)

    monkeypatch.setattr(classifier_training, "fit_head", record_and_fit)
    with open_for_reading(project.state) as connection:
        assert classifier_training.train_classifier(connection).head.names == ["cat"]
    assert transaction_states == [False]
