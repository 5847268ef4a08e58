"""Pools the embedding by which the memory bank knows each proposal."""

import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from camtrap.models.backbones.dinov2 import EMBEDDING_DIM

_FOREGROUND_SHARPNESS = 6


class RoIPooling(nn.Module):
    """Foreground-weighted ROI-align, followed by PCA."""

    foreground: Tensor
    mean: Tensor
    components: Tensor

    def __init__(self) -> None:
        super().__init__()
        # A linear map from a patch to about 1 on an object and 0 off it; the last is its bias.
        self.register_buffer("foreground", torch.zeros(EMBEDDING_DIM + 1))
        # Embeddings are rotated onto their principal components, so that a prefix is a search key.
        self.register_buffer("mean", torch.zeros(EMBEDDING_DIM))
        self.register_buffer("components", torch.eye(EMBEDDING_DIM))

    def forward(self, patches: Tensor, boxes: list[Tensor]) -> list[Tensor]:
        """Return for each image unit vectors [boxes, EMBEDDING_DIM], on the CPU."""
        # CUDA rounds differently for each batch size. In float64, that is too fine to be stored.
        dtype = torch.float64 if patches.is_cuda else torch.float32
        pooled = self._pool(patches, boxes, dtype) - self.mean.to(dtype)
        embeddings = nn.functional.normalize(pooled @ self.components.to(dtype)).half().cpu()
        return list(embeddings.split([len(image_boxes) for image_boxes in boxes]))

    def fit(self, patches: Tensor, on_object: Tensor, boxes: list[Tensor]) -> None:
        """Fit the buffers. `on_object` [batch, patches] is whether each lies in a true box."""
        inputs = nn.functional.pad(patches[..., -EMBEDDING_DIM:].flatten(0, 2), (0, 1), value=1)
        ridge = 0.01 * len(inputs) * torch.eye(EMBEDDING_DIM + 1, device=inputs.device)
        ridge[-1, -1] = 0
        moments = inputs.T @ on_object.flatten().to(inputs)
        self.foreground = torch.linalg.solve(inputs.T @ inputs + ridge, moments)
        pooled = self._pool(patches, boxes, torch.float32)
        self.mean = pooled.mean(0)
        self.components = torch.linalg.eigh(pooled.T.cov()).eigenvectors.flip(1)

    def _pool(self, patches: Tensor, boxes: list[Tensor], dtype: torch.dtype) -> Tensor:
        """Weight the foreground, since a box around four legs is mostly background."""
        last_layer = patches[..., -EMBEDDING_DIM:].to(dtype)
        foreground = last_layer @ self.foreground[:-1].to(dtype) + self.foreground[-1]
        weight = (_FOREGROUND_SHARPNESS * foreground.clamp(0, 1)).exp()[..., None]
        grid = torch.cat([last_layer * weight, weight], -1).permute(0, 3, 1, 2)
        scale = torch.tensor([patches.shape[2], patches.shape[1]] * 2)
        counts = torch.tensor([len(image_boxes) for image_boxes in boxes])
        image_indices = torch.repeat_interleave(counts)
        regions = torch.column_stack([image_indices, torch.cat(boxes) * scale]).to(grid)
        pooled: Tensor = roi_align(grid, regions, 1, aligned=True).flatten(1)
        return pooled[:, :-1] / pooled[:, -1:].clamp(min=1e-6)
