import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.nn.functional import cosine_similarity

from camtrap.config import Config
from camtrap.domain.options import Device
from camtrap.errors import CamtrapError
from camtrap.models.backbones.dinov2 import EMBEDDING_DIM, Backbone
from camtrap.models.backbones.token_merging import TokenMerging
from camtrap.models.transform import INPUT_SIZE, ModelInput, resize_image
from camtrap.models.weights import SHIPPED_WEIGHTS_PATH, DetectorWeights, compute_version
from camtrap.pipeline.factory import Detector
from tests.support.images import CAT_BOX, make_scene


@pytest.fixture(scope="module")
def backbone():
    return Backbone(INPUT_SIZE)


@pytest.fixture(scope="module")
def pixels():
    model_inputs = [
        ModelInput.from_pixels(np.asarray(make_scene(seed, CAT_BOX))) for seed in range(2)
    ]
    return torch.from_numpy(np.stack([model_input.full_frame for model_input in model_inputs]))


@settings(max_examples=20)
@given(st.lists(st.integers(0, 5), min_size=8, max_size=30), st.integers(6, 8))
def test_merging_is_exact_where_tokens_are_duplicates(backbone, token_indices, group_count):
    random, network = torch.Generator().manual_seed(0), backbone.transformer
    tokens = torch.randn(6, EMBEDDING_DIM, generator=random)[token_indices][None]
    merging = TokenMerging(
        len(token_indices), group_count, torch.randn(EMBEDDING_DIM + 1, generator=random)
    )
    blocks = network.blocks[5:7]
    merged = merging(tokens, network.norm(tokens), blocks)
    assert merged.numpy() == pytest.approx(blocks(tokens).numpy(), abs=2e-3)


def test_merged_features_are_near_the_unmerged_and_independent_of_the_batch(backbone, pixels):
    merged = Backbone(INPUT_SIZE, None, DetectorWeights.load().first_stage.calibration.salience)
    together = merged(pixels)
    assert 0.9 < cosine_similarity(together, backbone(pixels), -1).mean() < 0.999
    assert cosine_similarity(together[1:], merged(pixels[1:]), -1).mean() > 0.9999


def test_shipped_weights_keep_the_first_embedding_version():
    assert compute_version(DetectorWeights.load().first_stage) == "7de7ca2fe3ed"


def test_weights_trained_without_merging_run_without_it(backbone, pixels, tmp_path):
    state, file = load_file(SHIPPED_WEIGHTS_PATH), tmp_path / "user.safetensors"
    del state["first_stage.salience"]
    state.pop("first_stage.lineage", None)
    save_file(state, file)
    DetectorWeights.load(file).save(tmp_path / "again.safetensors")
    assert load_file(tmp_path / "again.safetensors").keys() == state.keys()
    runtime = Detector.load(Config(weights=file, device=Device.REFERENCE)).proposer.runtime
    assert torch.equal(runtime(pixels.numpy()), backbone(pixels))


@settings(max_examples=20)
@given(st.integers(100, 1700), st.integers(100, 1300))
def test_image_of_any_size_is_resized_without_shifting(width, height):
    image = np.zeros((height, width, 3), np.uint8)
    image[height // 2 :, width // 2 :] = 200
    small = resize_image(image, INPUT_SIZE)
    assert small.shape[1::-1] == INPUT_SIZE
    assert small.mean() == pytest.approx(image.mean(), abs=0.3)


def test_saved_weights_state_their_backbone_and_another_backbone_is_refused(tmp_path):
    path = tmp_path / "weights.safetensors"
    DetectorWeights.load().save(path)
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    assert metadata == {
        "backbone": "facebook/dinov2-small",
        "input_size": "392x280",
        "embedding_version": "7de7ca2fe3ed",
    }
    assert compute_version(DetectorWeights.load(path).first_stage) == "7de7ca2fe3ed"
    save_file(load_file(SHIPPED_WEIGHTS_PATH), path, metadata | {"input_size": "448x336"})
    with pytest.raises(CamtrapError, match="need input_size '448x336'"):
        DetectorWeights.load(path)
