from itertools import batched

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torchvision.ops import box_convert, box_iou

from camtrap.config import Config
from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.domain.options import Device
from camtrap.models.context_features import ContextFeatures
from camtrap.models.context_rcnn import Proposer, Scorer
from camtrap.models.crop_refinement import select_crops
from camtrap.models.proposal_head import Candidates
from camtrap.models.runtimes.pytorch import TorchRuntime
from camtrap.models.transform import CROP_SIZE, INPUT_SIZE, ModelInput
from camtrap.models.weights import DetectorWeights
from camtrap.pipeline.factory import Detector
from camtrap.training.synthetic.memory import retrieve_contexts
from memory_store import ContextWindow
from tests.support.images import CAT_BOX, make_scene

SUBJECTS = ["animal", "person", "vehicle", None]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def model_inputs():
    photos = map(Image.fromarray, [data.astronaut(), data.stereo_motorcycle()[0]])
    images = [make_scene(cat=CAT_BOX), *photos, make_scene()]
    return [ModelInput.from_pixels(np.asarray(image)) for image in images]


def build_features(detector, model_inputs):
    """Return features of each input as if it was also seen a second, and hours, earlier."""
    size = detector.proposer.runtime.batch_size
    features = []
    for start in range(0, len(model_inputs), size):
        for proposals in detector.proposer(model_inputs[start : start + size]):
            record, *others = (
                proposals.to_record(str(time), time) for time in (0, -1, -4000, -7000)
            )
            features += map(
                ContextFeatures.from_memory,
                retrieve_contexts([record, *others], [record], ContextWindow(future=True)),
            )
    return features


def get_best(detections):
    return max(detections, key=lambda detection: detection.single_frame_confidence, default=None)


def test_detector_finds_each_category(detector, model_inputs):
    single_frame = [frame.without_memory() for frame in build_features(detector, model_inputs)]
    best_detections = [get_best(detections) for detections in detector.scorer(single_frame)]
    names = [
        detection.category if detection and detection.confidence > DEFAULT_THRESHOLD else None
        for detection in best_detections
    ]
    assert names == SUBJECTS
    boxes = box_convert(torch.tensor([best_detections[0].box, CAT_BOX]), "xywh", "xyxy")
    assert box_iou(boxes, boxes)[0, 1] > 0.6


def test_tiny_animal_is_refined_in_a_crop_and_a_large_one_is_not(detector):
    def get_input_sizes(box):
        def backbone(pixels):
            sizes.append(pixels.shape[2:0:-1])
            return detector.proposer.runtime(pixels)

        sizes = []
        DetectorWeights.load().first_stage(
            [ModelInput.from_pixels(np.asarray(make_scene(cat=box)))], backbone
        )
        return sizes

    assert get_input_sizes(CAT_BOX) == [INPUT_SIZE]
    assert get_input_sizes((0.5, 0.5, 0.08, 0.09)) == [INPUT_SIZE, CROP_SIZE]


@pytest.mark.parametrize("size", [(1280, 720), (720, 1280), (1, 1), (900, 3)])
def test_crop_is_square_for_any_image_shape(size):
    model_input = ModelInput.from_pixels(np.zeros((*size[::-1], 3), np.uint8))
    pixels, window = model_input.crop_around(np.array([0.9, 0, 1, 0.05], np.float32))
    assert pixels.shape[1::-1] == CROP_SIZE
    assert 0 <= window.min() <= window.max() <= 1
    width, height = (window[2:] - window[:2]) * size
    assert width == pytest.approx(height, abs=0.01)


def test_adjacent_proposals_share_a_crop_and_large_ones_get_none():
    spot, beside, far = [0.4, 0.4, 0.46, 0.48], [0.43, 0.4, 0.49, 0.48], [0.8, 0.1, 0.86, 0.18]
    boxes = torch.tensor([[0, 0.5, 0.3, 0.9], spot, far, beside])
    proposals = Candidates(torch.tensor([[-0.5, -9, -9]] * 4), boxes)
    model_input = ModelInput.from_pixels(np.zeros((768, 1024, 3), np.uint8))
    assert [crop.proposal_indices for crop in select_crops(model_input, proposals)] == [[1, 3], [2]]


def load_half_precision_detector():
    """The GPU's code path, short of the GPU."""
    weights = DetectorWeights.load()
    runtime = TorchRuntime(
        None, weights.first_stage.calibration, torch.device("cpu"), torch.float16, batch_size=4
    )
    return Detector(Proposer(weights.first_stage, runtime), Scorer(weights.second_stage))


@pytest.fixture(scope="module")
def reference(model_inputs):
    detector = Detector.load(Config(device=Device.REFERENCE))
    return detector.scorer(build_features(detector, model_inputs))


@pytest.mark.parametrize(
    ("load", "name", "tolerance"),
    [
        (lambda: Detector.load(Config(device=Device.CPU)), "OpenVINO", 0.08),
        (load_half_precision_detector, "float16", 0.02),
        pytest.param(
            lambda: Detector.load(Config(device=Device.CUDA)),
            "float16",
            0.02,
            marks=needs_gpu,
        ),
    ],
    ids=["openvino", "half precision", "cuda"],
)
def test_optimized_runtimes_agree_with_the_reference(
    model_inputs, reference, load, name, tolerance
):
    detector = load()
    assert name in detector.proposer.runtime.name
    optimized = detector.scorer(build_features(detector, model_inputs))
    for subject, actual, expected in zip(
        SUBJECTS, map(get_best, optimized), map(get_best, reference), strict=True
    ):
        for score in ("confidence", "single_frame_confidence"):
            assert getattr(actual, score, 0) == pytest.approx(
                getattr(expected, score, 0), abs=tolerance
            )
        if subject:
            assert actual.category == expected.category
            assert actual.box == pytest.approx(expected.box, abs=0.04)


@needs_gpu
def test_cuda_proposals_do_not_depend_on_the_batch():
    propose = Detector.load(Config(device=Device.CUDA)).proposer
    cats = [(0.02 * n, 0.5, 0.08, 0.09) if n % 3 else CAT_BOX for n in range(32)]
    model_inputs = [
        ModelInput.from_pixels(np.asarray(make_scene(number, cat)))
        for number, cat in enumerate(cats)
    ]
    together = propose(model_inputs)
    for size in (1, 5):
        apart = [
            p
            for batch in batched(model_inputs[::-1], size, strict=False)
            for p in propose(list(batch))
        ]
        for actual, expected in zip(apart[::-1], together, strict=True):
            np.testing.assert_equal(vars(actual), vars(expected))


def test_both_attentions_are_trained_and_an_empty_memory_adds_nothing(detector, model_inputs):
    stage, features = (
        DetectorWeights.load().second_stage,
        ContextFeatures.concatenate(build_features(detector, model_inputs)),
    )
    feature = stage.embed(features)
    for attention, pair_features in (
        (stage.short_term, features.short_term),
        (stage.long_term, features.long_term),
    ):
        assert attention(feature, pair_features)[0].abs().mean() > 0.01
        assert not attention(feature, pair_features[:, :0])[0].any()
        assert not attention(feature, torch.zeros_like(pair_features))[0].any()


def test_a_frame_scores_the_same_whatever_it_is_batched_with(detector, model_inputs):
    cat, *others = build_features(detector, model_inputs)
    [single_frame] = detector.scorer([cat.without_memory()])
    beside = detector.scorer([cat.without_memory(), *others])[0]
    assert [detection.confidence for detection in beside] == pytest.approx(
        [detection.confidence for detection in single_frame], abs=1e-5
    )
