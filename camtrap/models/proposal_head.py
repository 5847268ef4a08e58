"""Predicts boxes from a grid of patch features, whether of a full frame or of a crop."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou, nms

from camtrap.domain.detections import CATEGORIES, Detection
from camtrap.models.backbones.dinov2 import OUT_CHANNELS

CELLS_PER_PATCH = 2
"""Along each side, so that small neighbors each get a cell."""

_HIDDEN_DIM = 128
_ANCHOR_PATCHES = 3.5
_PRE_NMS_COUNT = 400
_NMS_IOU = 0.5
_VOTE_IOU = 0.55
_CUDA_BATCH_SIZE = 32

# A frame keeps its best few proposals however weak, since memory learns the background from them,
# and more where they are likely, for herds and traffic.
_MIN_PROPOSALS = 8
_MAX_PROPOSALS = 64
_EXTRA_PROPOSAL_SCORE = 0.15


@dataclass(frozen=True)
class Candidates:
    """Scored boxes of one image."""

    logits: Tensor
    """[n, categories]."""
    boxes: Tensor
    """[n, 4]: normalized xyxy."""

    @property
    def scores(self) -> Tensor:
        """[n]: the probability of each box's best category."""
        return self.logits.amax(1).sigmoid()

    def __getitem__(self, index: Tensor | slice) -> Candidates:
        return Candidates(self.logits[index], self.boxes[index])

    def apply_nms(self) -> Candidates:
        """Return the best of each overlapping group in a category, best first."""
        separated_boxes = self.boxes + 2 * self.logits.argmax(1, keepdim=True)
        best = self[nms(separated_boxes, self.scores, _NMS_IOU)]
        return best[: best.count_above(_EXTRA_PROPOSAL_SCORE, _MIN_PROPOSALS, _MAX_PROPOSALS)]

    def vote_boxes(self, boxes: Tensor, categories: Tensor) -> Tensor:
        """Replace each of `boxes` by the weighted mean of the candidates that nearly match it."""
        is_voter = box_iou(boxes, self.boxes) > _VOTE_IOU
        is_voter &= categories[:, None] == self.logits.argmax(1)
        weights = torch.where(is_voter, self.scores.square(), 0)
        return (weights @ self.boxes + 1e-9 * boxes) / (weights.sum(1, keepdim=True) + 1e-9)

    def select_top(self) -> Candidates:
        """Reduce an image's cells to its proposals."""
        likely = self[self.scores.topk(_PRE_NMS_COUNT).indices]
        best = likely.apply_nms()
        return Candidates(best.logits, likely.vote_boxes(best.boxes, best.logits.argmax(1)))

    def merge_imported(self, imported: Sequence[Detection]) -> Candidates:
        """Add another detector's boxes. Where both have one, the more confident stays."""
        if not imported:
            return self
        categories = [CATEGORIES.index(detection.category) for detection in imported]
        confidences = torch.tensor([detection.confidence for detection in imported])
        logits = torch.full((len(imported), len(CATEGORIES)), -5.0)
        # Stage 2 starts from twice a logit plus one, which restores their confidence.
        logits[range(len(imported)), categories] = (confidences.logit(0.01) - 1) / 2
        boxes = box_convert(torch.tensor([detection.box for detection in imported]), "xywh", "xyxy")
        merged = Candidates(torch.cat([self.logits, logits]), torch.cat([self.boxes, boxes]))
        return merged.apply_nms()

    def count_above(self, threshold: float, min_count: int, max_count: int) -> int:
        """Return how many score over `threshold`, within the limits and the number there are."""
        count = int((self.scores > threshold).sum())
        return min(max(count, min_count), max_count, len(self.boxes))


def compute_cell_centers(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """Return [rows * columns, 2]: x and y, as fractions of the image."""
    y, x = ((torch.arange(length, device=device) + 0.5) / length for length in (rows, columns))
    return torch.cartesian_prod(y, x).flip(1)


class ProposalHead(nn.Module):
    """A dense, anchor-free detection head of dilated residual blocks."""

    def __init__(self) -> None:
        super().__init__()
        self.in_bfloat16 = False
        """Whether `predict_candidates` multiplies in bfloat16, on a CPU."""
        self.input_projection = nn.Linear(OUT_CHANNELS, _HIDDEN_DIM)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(_HIDDEN_DIM),
                nn.ReLU(),
                nn.Conv2d(_HIDDEN_DIM, _HIDDEN_DIM, 3, padding=dilation, dilation=dilation),
            )
            for dilation in (1, 2, 4)
        )
        cell_bias = torch.tensor([-4.0] * len(CATEGORIES) + [0.0] * 4)
        bias = cell_bias.repeat_interleave(CELLS_PER_PATCH**2)
        output = nn.Conv2d(_HIDDEN_DIM, len(bias), 3, padding=1)
        nn.init.normal_(output.weight, std=0.005)
        output.bias = nn.Parameter(bias)
        self.predict = nn.Sequential(nn.BatchNorm2d(_HIDDEN_DIM), nn.ReLU(), output)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Map patch features to logits [batch, cells, categories] and xyxy [batch, cells, 4]."""
        hidden = self.input_projection(patches).permute(0, 3, 1, 2)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        cells = nn.functional.pixel_shuffle(self.predict(hidden).float(), CELLS_PER_PATCH)
        logits, shift, scale = cells.flatten(2).mT.split([len(CATEGORIES), 2, 2], dim=-1)
        # A center and a size, so that a box smaller than a cell need not hold the cell's center.
        anchor_size = _ANCHOR_PATCHES / logits.new_tensor([patches.shape[2], patches.shape[1]])
        size = anchor_size * scale.clamp(max=3).exp()
        cell_centers = compute_cell_centers(cells.shape[2], cells.shape[3], cells.device)
        center = cell_centers + 0.5 * shift * size
        return logits, box_convert(torch.cat([center, size], -1), "cxcywh", "xyxy")

    def predict_candidates(self, patches: Tensor) -> list[Candidates]:
        """Return every cell of each image, on the CPU."""
        with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16):
            logits, boxes = self._forward_padded(patches) if patches.is_cuda else self(patches)
        return list(map(Candidates, logits.cpu(), boxes.clamp(0, 1).cpu(), strict=True))

    def _forward_padded(self, patches: Tensor) -> list[Tensor]:
        """Run in batches of one size, since CUDA rounds differently for each."""
        padding = patches.new_zeros(-len(patches) % _CUDA_BATCH_SIZE, *patches.shape[1:])
        outputs = map(self, torch.cat([patches, padding]).split(_CUDA_BATCH_SIZE))
        return [torch.cat(parts)[: len(patches)] for parts in zip(*outputs, strict=True)]
