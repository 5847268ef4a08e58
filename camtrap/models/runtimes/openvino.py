"""Runs the backbone in OpenVINO on the CPU, with one image on each core."""

import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from camtrap.models.runtimes.base import get_calibrations, get_image_size
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.runtimes.conversion import convert_to_openvino
from camtrap.models.transform import CROP_SIZE


class OpenVinoRuntime:
    """A `BackboneRuntime` whose linear layers are int8 on x86."""

    device = torch.device("cpu")
    batch_size = 1

    def __init__(
        self, backbone_directory: Path | None, calibration: Calibration, core_count: int
    ) -> None:
        import openvino

        self.worker_count = core_count + 1  # One spare, so that no core waits while a head runs.
        quantize = platform.machine().lower() in ("x86_64", "amd64")
        core = openvino.Core()
        # OpenVINO lists bf16 even where oneDNN has been told not to use it, and then fails.
        self.fast_bfloat16 = (
            "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
            and torch.backends.mkldnn.is_available()
            and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )
        precision = "bf16" if self.fast_bfloat16 else "f32"
        precisions = f"int8 and {precision}" if quantize else precision
        self.name = f"OpenVINO {precisions} on {core_count} CPU cores"
        properties = {
            "NUM_STREAMS": core_count,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": precision,
        }
        paths = {
            size: convert_to_openvino(size, backbone_directory, size_calibration, quantize=quantize)
            for size, size_calibration in get_calibrations(calibration).items()
        }
        with ThreadPoolExecutor() as executor:
            models = executor.map(
                lambda path: core.compile_model(path, "CPU", properties), paths.values()
            )
        self._models = dict(zip(paths, models, strict=True))
        self._thread_state = threading.local()
        # OpenVINO's bindings initialize on first use, and deadlock if two threads race to.
        self(np.zeros((1, *CROP_SIZE[::-1], 3), np.uint8))

    def __call__(self, pixels: NDArray[np.uint8]) -> Tensor:
        """Return the features of a batch. Any number of threads may call it."""
        if not hasattr(self._thread_state, "requests"):
            self._thread_state.requests = {
                size: model.create_infer_request() for size, model in self._models.items()
            }
        request = self._thread_state.requests[get_image_size(pixels)]
        features = []
        for image in pixels:
            request.start_async([image[None]])
            request.wait()
            features.append(torch.tensor(request.get_output_tensor().data))
        return torch.cat(features)
