"""Runs the backbone once for every training sample, and stores its output in 8 bits."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from camtrap.domain.arrays import Pixels
from camtrap.models.runtimes.base import BackboneRuntime
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.runtimes.selection import CPU_CORE_COUNT
from camtrap.models.transform import ModelInput
from camtrap.training.datasets import LabeledImage, Target
from camtrap.training.parallel import map_in_threads
from camtrap.training.sampling import EncodedSample, SampleMetadata
from camtrap.training.transforms.sample import load_sample
from camtrap.utils.files import atomic_write

_RESERVED_GPU_BYTES = 4 * 2**30

type StoredFeatures = Path | Tensor
"""Quantized features, in a file or in GPU memory."""


@dataclass(frozen=True)
class Example:
    """A sample with its backbone features."""

    features: StoredFeatures
    target: Target
    metadata: SampleMetadata
    source: bytes | LabeledImage = b""


def decode_input(source: bytes | LabeledImage) -> ModelInput:
    """Decode a sample's image into the model's input."""
    image = (
        Image.open(io.BytesIO(source)) if isinstance(source, bytes) else load_sample(source).image
    )
    return ModelInput.from_pixels(np.asarray(image))


def load_features(
    stored: Sequence[StoredFeatures], device: torch.device, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Return dequantized features [batch, rows, columns, channels] on `device`."""
    tensors = [
        torch.from_numpy(np.load(item)).to(device) if isinstance(item, Path) else item
        for item in stored
    ]
    quantized = torch.stack(tensors)
    scales = (quantized[:, -1:, :1] / 8).exp2()
    return quantized[:, :-1].to(dtype).mul_(scales.to(dtype))


class FeatureCache:
    """Stores features in free GPU memory, or else in files that later runs reuse."""

    def __init__(
        self, directories: Sequence[Path], runtime: BackboneRuntime, calibration: Calibration
    ) -> None:
        """Look for files in all `directories`, and write new ones to the last."""
        self.runtime = runtime
        self._directories = directories
        self._key_prefix = runtime.name.encode() + calibration.compute_digest()

    def __call__(self, pixels: Pixels) -> Tensor:
        """Return the features of a batch, as the runtime does."""
        return load_features(self.store_features(list(pixels)), self.runtime.device)

    def create_examples(self, samples: Iterable[EncodedSample]) -> Iterator[Example]:
        """Yield `samples` in order, with their features."""

        def process_batch(batch: Sequence[EncodedSample]) -> list[Example]:
            stored = self.store_features(
                [decode_input(sample.source).full_frame for sample in batch]
            )
            return [
                Example(features, sample.target, sample.metadata, sample.source)
                for features, sample in zip(stored, batch, strict=True)
            ]

        batches = batched(samples, self.runtime.batch_size, strict=False)
        for examples in map_in_threads(process_batch, batches, self.thread_count):
            yield from examples

    @property
    def thread_count(self) -> int:
        """How many threads keep the runtime busy, if they also decode the images."""
        return max(self.runtime.worker_count, min(CPU_CORE_COUNT, 8))

    def store_features(self, images: list[Pixels]) -> Sequence[StoredFeatures]:
        """Compute the features of `images`, which have one size, unless they are cached."""
        device = self.runtime.device
        if device.type == "cuda" and torch.cuda.mem_get_info(device)[0] > _RESERVED_GPU_BYTES:
            return _quantize_features(self.runtime(np.stack(images))).unbind()
        paths = [self._get_path(image) for image in images]
        if not all(path.exists() for path in paths):
            quantized = _quantize_features(self.runtime(np.stack(images))).cpu()
            for path, features in zip(paths, quantized, strict=True):
                with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
                    np.save(file, features.numpy())
        return paths

    def _get_path(self, image: Pixels) -> Path:
        key = hashlib.sha256(self._key_prefix + image.tobytes()).hexdigest()
        paths = [directory / f"{key}.npy" for directory in self._directories]
        return next(filter(Path.exists, paths), paths[-1])


def _quantize_features(features: Tensor) -> Tensor:
    """Convert a batch to int8, with an extra row that holds 8 * log2 of every channel's scale."""
    maximum = features.abs().amax((1, 2), keepdim=True).clamp(min=0.01)
    exponent = (8 * (maximum / 127).log2()).ceil()
    levels = (features / (exponent / 8).exp2()).round()
    return torch.cat([levels, exponent.expand(-1, -1, features.shape[2], -1)], 1).to(torch.int8)
