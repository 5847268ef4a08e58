import json
from dataclasses import replace

import pytest

from camtrap.config import Config
from camtrap.domain.options import Context
from camtrap.evaluation.detection import evaluate_detection
from camtrap.training.datasets import HoldOut, load_dataset
from camtrap.utils.progress import Progress
from tests.support.commands import run_camtrap
from tests.support.datasets import write_dataset


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))


def test_ablations_and_baselines_are_printed(dataset_directory):
    table = run_camtrap("evaluate", dataset_directory, "--ablate").stdout
    for name in ("short-term only", "a week", "burst average", "repeat rule", "animal events kept"):
        assert name in table


def test_few_detections_are_lost_out_of_context(dataset_directory):
    rows = json.loads(
        run_camtrap("evaluate", dataset_directory, "--out-of-context", "--json").stdout
    )
    assert len(rows) == 4
    assert all(row["flipped"] < 25 for row in rows.values())


def test_the_shipped_weights_detect_real_animals_and_memory_helps(shared_data):
    nacti = load_dataset(shared_data / "test/nacti")
    subset = replace(nacti, images=nacti.images[:300])
    metrics = evaluate_detection(subset, HoldOut(), Config(), Progress())
    assert metrics[Context.FULL]["animal frames kept"] > 85
    assert metrics[Context.FULL]["missed"] <= metrics[Context.NONE]["missed"]
