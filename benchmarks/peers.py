"""Times another detector on a directory of JPEGs, running it as its own package does.

    python -m benchmarks.peers NAME DIRECTORY COUNT

MegaDetector's networks are built from YOLOv5's architecture files, with untrained weights.
"""

import importlib.metadata
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageOps

_LITE_WEIGHTS = "zamba/object_detection/yolox/assets/yolox_tiny_640_20220528.pth"
_LITE_INPUT_SIZE = (640, 640)
_MIN_CONFIDENCE = 0.25
_NMS_IOU = 0.45

type PeerDetector = Callable[[Image.Image], object]


def build_megadetector_lite() -> PeerDetector:
    """Reproduce zamba's `detect_image`, which on a CPU is faster than its batched inference."""
    from yolox.config import YoloxConfig
    from yolox.utils import postprocess

    config = YoloxConfig.get_named_config("yolox_tiny")
    config.num_classes = 1
    model = config.get_model().eval()
    weights_path = str(importlib.metadata.distribution("zamba").locate_file(_LITE_WEIGHTS))
    model.load_state_dict(torch.load(weights_path, "cpu", weights_only=False)["model"])

    def detect_objects(image: Image.Image) -> object:
        padded = ImageOps.pad(image, _LITE_INPUT_SIZE, Image.Resampling.BICUBIC, centering=(0, 0))
        pixels = torch.from_numpy(np.moveaxis(np.asarray(padded, np.float32), 2, 0))
        return postprocess(model(pixels[None]), config.num_classes, _MIN_CONFIDENCE, _NMS_IOU)

    return detect_objects


def build_yolov5(architecture: str, *, input_size: int, use_openvino: bool = False) -> PeerDetector:
    """Reproduce MegaDetector's `PTDetector`: a full decode, and a letterbox to the stride."""
    from yolov5.models.yolo import Model
    from yolov5.utils.augmentations import letterbox
    from yolov5.utils.general import non_max_suppression

    distribution = importlib.metadata.distribution("yolov5")
    architecture_path = distribution.locate_file(f"yolov5/models/{architecture}.yaml")
    model = Model(str(architecture_path), nc=3).fuse().eval()
    compiled_by_shape: dict[torch.Size, Any] = {}
    cv2.setNumThreads(-1)

    def detect_objects(image: Image.Image) -> object:
        stride = int(model.stride.max())
        padded = letterbox(np.asarray(image), input_size, stride=stride, auto=True)[0]
        channels_first = np.ascontiguousarray(padded.transpose(2, 0, 1))
        pixels = torch.from_numpy(channels_first).float()[None] / 255
        if use_openvino:
            if pixels.shape not in compiled_by_shape:
                compiled_by_shape[pixels.shape] = _compile_with_openvino(model, pixels)
            predictions = torch.from_numpy(compiled_by_shape[pixels.shape](pixels)[0])
        else:
            predictions = model(pixels)[0]
        return non_max_suppression(predictions, _MIN_CONFIDENCE)

    return detect_objects


def _compile_with_openvino(model: Any, example_pixels: torch.Tensor) -> Any:
    import openvino

    model.model[-1].export = True
    model(example_pixels)  # The first forward pass builds the anchor grids.
    graph = openvino.convert_model(torch.export.export(model, (example_pixels,)))
    return openvino.compile_model(graph, "CPU")


PEER_BUILDERS: dict[str, Callable[[], PeerDetector]] = {
    "MegadetectorLite": build_megadetector_lite,
    "spruce": partial(build_yolov5, "yolov5s", input_size=640),
    "spruce-openvino": partial(build_yolov5, "yolov5s", input_size=640, use_openvino=True),
    "v5a": partial(build_yolov5, "hub/yolov5x6", input_size=1280),
}


@torch.no_grad()
def main() -> None:
    """Print the mean seconds per image. The first image of each size is a warm-up."""
    name, directory, image_count = sys.argv[1:]
    detect_objects = PEER_BUILDERS[name]()
    warmed_up_sizes = set()
    durations = []
    for path in sorted(Path(directory).rglob("*.JPG"))[: int(image_count)]:
        start = time.perf_counter()
        with Image.open(path) as image:
            detect_objects(image if image.mode == "RGB" else image.convert("RGB"))
        if image.size in warmed_up_sizes:
            durations.append(time.perf_counter() - start)
        warmed_up_sizes.add(image.size)
    print(np.mean(durations))


if __name__ == "__main__":
    main()
