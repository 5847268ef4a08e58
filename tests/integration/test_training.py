import json

import pytest

from camtrap.models.weights import SHIPPED_WEIGHTS_PATH, DetectorWeights, compute_version
from tests.support.commands import run_camtrap
from tests.support.datasets import write_dataset


def train_weights(dataset_directory, *options):
    path = dataset_directory / "heads.safetensors"
    run_camtrap("train", dataset_directory, "-o", path, "--state", dataset_directory, *options)
    return path


def find_changed_modules(weights):
    shipped, trained = DetectorWeights.load().state_dict(), weights.state_dict()
    return {name.split(".")[1] for name in shipped if not shipped[name].equal(trained[name])}


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """Shared between tests, so that they share the feature cache."""
    return write_dataset(tmp_path_factory.mktemp("dataset"), unboxed_indices=[5])


def test_trained_weights_detect_animals_on_a_camera_whose_files_were_never_opened(tmp_path):
    training_directory = write_dataset(tmp_path / "training")
    for index in range(6, 10):
        (training_directory / f"images/{index}.jpg").write_text("not an image")
    path = train_weights(training_directory, "--hold-out", "b", "--steps", 40, "--batch-size", 8)
    assert DetectorWeights.load(path).second_stage.short_term.output.weight.any()
    dataset = write_dataset(tmp_path / "evaluation")
    output = run_camtrap("evaluate", dataset, "--camera", "b", "--weights", path, "--json").stdout
    metrics = json.loads(output)
    assert list(metrics) == ["none", "past", "full"]
    assert metrics["full"]["animal AP50"] > 60


def test_finetuning_changes_only_the_proposal_head_and_keeps_the_version(dataset_directory):
    options = "--from", SHIPPED_WEIGHTS_PATH, "--steps", 20, "--batch-size", 2
    weights = DetectorWeights.load(train_weights(dataset_directory, *options))
    assert find_changed_modules(weights) == {"full_frame_head"}
    assert compute_version(weights.first_stage) == compute_version(
        DetectorWeights.load().first_stage
    )


def test_keep_embeddings_retrains_the_heads_and_keeps_the_version(dataset_directory):
    options = "--keep-embeddings", SHIPPED_WEIGHTS_PATH, "--steps", 20, "--batch-size", 2
    weights = DetectorWeights.load(train_weights(dataset_directory, *options))
    changed_modules = find_changed_modules(weights)
    assert changed_modules >= {"full_frame_head", "crop_head", "short_term", "long_term"}
    assert changed_modules.isdisjoint({"pooling", "ranges", "salience"})
    assert compute_version(weights.first_stage) == compute_version(
        DetectorWeights.load().first_stage
    )


def test_from_and_keep_embeddings_are_mutually_exclusive(tmp_path):
    result = run_camtrap(
        "train",
        tmp_path,
        "--from",
        SHIPPED_WEIGHTS_PATH,
        "--keep-embeddings",
        SHIPPED_WEIGHTS_PATH,
        status=1,
    )
    assert "only one of --from and --keep-embeddings" in result.stderr
