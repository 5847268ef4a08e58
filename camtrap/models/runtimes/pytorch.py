"""Runs the backbone in PyTorch: on a GPU as a recorded CUDA graph, or eagerly on the CPU."""

import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from camtrap.models.backbones.dinov2 import Backbone
from camtrap.models.runtimes.base import get_calibrations, get_image_size
from camtrap.models.runtimes.calibration import Calibration

_GRAPH_BATCH_SIZE = 8

type _Network = Callable[[Tensor], Tensor]


class TorchRuntime:
    """A `BackboneRuntime` that runs one batch at a time."""

    worker_count = 1

    def __init__(
        self,
        backbone_directory: Path | None,
        calibration: Calibration,
        device: torch.device,
        dtype: torch.dtype,
        batch_size: int,
    ) -> None:
        is_cuda = device.type == "cuda"
        hardware = torch.cuda.get_device_name(device) if is_cuda else "the CPU"
        self.name = f"PyTorch {str(dtype).removeprefix('torch.')} on {hardware}"
        self.device = device
        self.batch_size = batch_size
        self.fast_bfloat16 = is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        self._lock = threading.Lock()
        self._backbones: dict[tuple[int, int], _Network] = {}
        for size, size_calibration in get_calibrations(calibration).items():
            backbone = Backbone(size, backbone_directory, size_calibration.salience)
            backbone.to(device, dtype)
            self._backbones[size] = CudaGraphRunner(backbone, size) if is_cuda else backbone

    def __call__(self, pixels: NDArray[np.uint8]) -> Tensor:
        """Return the features of a batch."""
        with self._lock:
            backbone = self._backbones[get_image_size(pixels)]
            return backbone(torch.from_numpy(pixels).to(self.device)).float()


class CudaGraphRunner:
    """Replays a network on batches of one fixed size. For one thread at a time.

    CUDA rounds differently for each batch size, and an image's features must not depend on how
    many images arrived with it.
    """

    def __init__(self, network: _Network, size: tuple[int, int]) -> None:
        width, height = size
        self._network = network  # The graph reads its weights, but does not keep them alive.
        self._input = torch.zeros(
            _GRAPH_BATCH_SIZE, height, width, 3, dtype=torch.uint8, device="cuda"
        )
        network(self._input)  # What CUDA initializes on first use cannot be recorded.
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._output = network(self._input)

    def __call__(self, pixels: Tensor) -> Tensor:
        """Return the network's output for a batch of any size."""
        features = self._output.new_empty(len(pixels), *self._output.shape[1:])
        for batch, destination in zip(
            pixels.split(_GRAPH_BATCH_SIZE), features.split(_GRAPH_BATCH_SIZE), strict=True
        ):
            self._input[: len(batch)] = batch
            self._graph.replay()
            destination.copy_(self._output[: len(batch)])
        return features
