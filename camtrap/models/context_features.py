"""Builds stage 2's input: features of each proposal, and of its pair with each memory entry."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from camtrap.domain.detections import CATEGORIES
from camtrap.models.box_ops import box_center, box_intersection, box_iou, box_size
from camtrap.models.frame_difference import DIFFERENCE_FEATURE_COUNT, compute_frame_difference
from memory_store import SECONDS_PER_DAY, Entries, FrameBatch, MemoryContext

APPEARANCE_DIM = 32
"""Leading coordinates of an embedding that stage 2 reads. Similarity uses them all."""
PROPOSAL_FEATURE_COUNT = 2 * len(CATEGORIES) + 2
PAIR_FEATURE_COUNT = len(CATEGORIES) + 11 + DIFFERENCE_FEATURE_COUNT
SIMILARITY, OVERLAP, DAYS_APART, PRESENT = range(4)
"""Indices into the pair features."""

_BATCH_PROPOSAL_COUNT = 96

# Short-term frames that have no time can only be those of one video.
_UNTIMED_VIDEO_GAP_SECONDS = 2.0


@dataclass(frozen=True)
class ContextFeatures:
    """Stage 2's input. The first axis counts proposals, which may come from many frames."""

    boxes: Tensor
    """[proposals, 4]: normalized xyxy."""
    logits: Tensor
    appearance: Tensor
    proposal_features: Tensor
    """[proposals, PROPOSAL_FEATURE_COUNT]: scores, and overlap with the frame's other proposals."""
    short_term: Tensor
    """[proposals, entries, PAIR_FEATURE_COUNT]; an entry of zeros is padding."""
    long_term: Tensor

    @staticmethod
    def from_memory(memory: MemoryContext) -> ContextFeatures:
        """Build the features of one frame."""
        return ContextFeatures.from_memories([memory])[0]

    @staticmethod
    def from_memories(memories: Sequence[MemoryContext]) -> list[ContextFeatures]:
        """Build the features of each frame, batching frames that have equally many proposals."""
        indices_by_count = defaultdict(list)
        for index, memory in enumerate(memories):
            indices_by_count[len(memory.frame.boxes)].append(index)
        features: dict[int, ContextFeatures] = {}
        for proposal_count, indices in indices_by_count.items():
            batch_size = max(1, _BATCH_PROPOSAL_COUNT // proposal_count)
            for batch in batched(indices, batch_size, strict=False):
                batch_features = _build_batch([memories[index] for index in batch])
                features.update(zip(batch, batch_features, strict=True))
        return [features[index] for index in range(len(memories))]

    @staticmethod
    def concatenate(parts: Sequence[ContextFeatures]) -> ContextFeatures:
        """Join the proposals of `parts`, padding their memories to one length."""
        return ContextFeatures(
            boxes=torch.cat([part.boxes for part in parts]),
            logits=torch.cat([part.logits for part in parts]),
            appearance=torch.cat([part.appearance for part in parts]),
            proposal_features=torch.cat([part.proposal_features for part in parts]),
            short_term=_concatenate_padded([part.short_term for part in parts]),
            long_term=_concatenate_padded([part.long_term for part in parts]),
        )

    def __getitem__(self, index: Any) -> ContextFeatures:
        return ContextFeatures(*(getattr(self, field.name)[index] for field in fields(self)))

    def without_memory(self) -> ContextFeatures:
        """Return the same proposals with empty memories."""
        return replace(self, short_term=self.short_term[:, :0], long_term=self.long_term[:, :0])


class _EntryTensors(NamedTuple):
    """As `Entries`, with a first axis for the frames that are being scored."""

    features: Tensor
    boxes: Tensor
    logits: Tensor
    times: Tensor


def _stack_entries(parts: Sequence[Entries], ragged_axis: int) -> _EntryTensors:
    return _EntryTensors(
        features=_stack_padded([part.features for part in parts], ragged_axis),
        boxes=_stack_padded([part.boxes for part in parts], ragged_axis),
        logits=_stack_padded([part.logits for part in parts], ragged_axis),
        times=_stack_padded([part.times for part in parts], ragged_axis),
    )


def _stack_padded(arrays: Sequence[NDArray[Any]], ragged_axis: int) -> Tensor:
    """Stack `arrays`, padding with zeros along the one axis on which they differ in length."""
    longest = max(arrays, key=lambda array: array.shape[ragged_axis])
    stacked = np.zeros((len(arrays), *longest.shape), arrays[0].dtype)
    leading_axes = (slice(None),) * ragged_axis
    for destination, array in zip(stacked, arrays, strict=True):
        destination[*leading_axes, : array.shape[ragged_axis]] = array
    return torch.from_numpy(stacked)


def _concatenate_padded(tensors: Sequence[Tensor]) -> Tensor:
    entry_count = max(tensor.shape[1] for tensor in tensors)
    return torch.cat([pad(tensor, (0, 0, 0, entry_count - tensor.shape[1])) for tensor in tensors])


def _build_batch(memories: Sequence[MemoryContext]) -> Iterator[ContextFeatures]:
    queries = _stack_entries([memory.frame.entries for memory in memories], ragged_axis=0)
    queries = queries._replace(features=queries.features.float())
    thumbnails = _stack_padded([memory.frame.thumbnail for memory in memories], ragged_axis=0)
    proposal_features = _compute_proposal_features(queries.boxes, queries.logits)

    short_term_frames = [memory.short_term for memory in memories]
    short_term = _pair_with_frames(
        queries, thumbnails, short_term_frames, _UNTIMED_VIDEO_GAP_SECONDS
    ).half()

    background_frames = [memory.background for memory in memories]
    background = _pair_with_frames(queries, thumbnails, background_frames, torch.nan)
    background = _select_most_overlapping(background).half()

    entries = _stack_entries([memory.neighbors for memory in memories], ragged_axis=1)
    similarity = (entries.features.float() @ queries.features[..., None])[..., 0]
    neighbors = _compute_pair_features(queries, entries, similarity, torch.nan)
    neighbors = pad(neighbors, (0, 1 + DIFFERENCE_FEATURE_COUNT)).half()

    for index, memory in enumerate(memories):
        long_term = [
            background[index, :, : len(memory.background.thumbnails)],
            neighbors[index, :, : memory.neighbors.times.shape[1]],
        ]
        yield ContextFeatures(
            boxes=queries.boxes[index],
            logits=queries.logits[index],
            appearance=queries.features[index, :, :APPEARANCE_DIM].clone(),
            proposal_features=proposal_features[index],
            short_term=short_term[index, :, : len(memory.short_term.thumbnails)].flatten(1, 2),
            long_term=torch.cat(long_term, 1),
        )


def _scale_logits(logits: Tensor) -> Tensor:
    return logits.clamp(min=-6) / 2 + 1


def _compute_proposal_features(boxes: Tensor, logits: Tensor) -> Tensor:
    scores = logits.sigmoid()
    count = boxes.shape[1]
    better_scores = torch.ones(count, count).tril(-1) * scores.amax(-1)[:, None]
    intersection = box_intersection(boxes[:, :, None], boxes[:, None])
    area = box_size(boxes).prod(-1)
    # The rank is no feature: training frames nearly all hold an animal, so being best would count.
    inside_better = (better_scores * intersection / area[:, :, None]).amax(-1)
    around_better = (better_scores * intersection / area[:, None]).amax(-1)
    containment = torch.stack([inside_better, around_better], -1)
    return torch.cat([_scale_logits(logits), scores, containment], -1)


def _pair_with_frames(
    queries: _EntryTensors, thumbnails: Tensor, others: Sequence[FrameBatch], untimed_gap: float
) -> Tensor:
    """Return [scored frames, proposals, other frames, entries, PAIR_FEATURE_COUNT]."""
    entries = _stack_entries([batch.entries for batch in others], ragged_axis=0)
    shape = entries.times.shape[1:]
    if shape[0] == 0:
        return torch.zeros(*queries.times.shape, *shape, PAIR_FEATURE_COUNT)
    entries = _EntryTensors(*(tensor.flatten(1, 2)[:, None] for tensor in entries))
    similarity = queries.features @ entries.features[:, 0].float().mT
    pairs = _compute_pair_features(queries, entries, similarity, untimed_gap).unflatten(2, shape)
    other_thumbnails = _stack_padded([batch.thumbnails for batch in others], ragged_axis=0)
    difference = compute_frame_difference(queries.boxes, thumbnails, other_thumbnails)
    difference = pad(difference, (1, 0), value=1)  # A flag for having these features.
    return torch.cat([pairs, difference[:, :, :, None].expand(-1, -1, *shape, -1)], -1)


def _select_most_overlapping(pairs: Tensor) -> Tensor:
    """Keep, of each other frame, the one entry that overlaps the proposal most."""
    best = (pairs[..., OVERLAP] + 0.01 * pairs[..., SIMILARITY]).argmax(3)
    indices = best[..., None, None].expand(-1, -1, -1, 1, PAIR_FEATURE_COUNT)
    return pairs.gather(3, indices)[:, :, :, 0]


def _compute_pair_features(
    queries: _EntryTensors, entries: _EntryTensors, similarity: Tensor, untimed_gap: float
) -> Tensor:
    """Return the pair features that need no thumbnail.

    Args:
        queries: [scored frames, proposals].
        entries: [scored frames, proposals or 1, entries].
        similarity: [scored frames, proposals, entries].
        untimed_gap: The seconds between frames without a time, or NaN if that is unknown.
    """
    # With each coordinate's values contiguous, the arithmetic is several times as fast.
    box, other_box = (
        boxes.movedim(-1, 0).contiguous().movedim(0, -1)
        for boxes in (queries.boxes[:, :, None], entries.boxes)
    )
    gap = (entries.times - queries.times[:, :1, None]).abs().nan_to_num(untimed_gap)
    is_timed = ~gap.isnan()
    iou = box_iou(box, other_box)
    distance = ((box_center(box) - box_center(other_box)) / box_size(box)).square().sum(-1).sqrt()
    features = [
        similarity,
        iou,
        torch.where(is_timed, (gap / SECONDS_PER_DAY - 0.5).clamp(0, 1).float(), 0),
        torch.ones_like(iou),
        -(1.01 - similarity).log() / 2,  # Spreads out the near duplicates that background leaves.
        iou.square().square(),
        (distance + 0.05).log() / 2,
        (box_size(other_box).log() - box_size(box).log()).abs().mean(-1),
        torch.where(is_timed, gap.log1p().float() / 7, 0),
        (~is_timed).float(),
        *_scale_logits(entries.logits).unbind(-1),
    ]
    return torch.stack(torch.broadcast_tensors(*features)).movedim(0, -1)
