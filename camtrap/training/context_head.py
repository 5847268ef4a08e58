"""Trains stage 2, its attention blocks and box head, on proposals with and without memory."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from math import sqrt

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import box_iou, generalized_box_iou_loss

from camtrap.domain.detections import CATEGORIES
from camtrap.models.box_ops import box_intersection, box_size
from camtrap.models.context_features import DAYS_APART, ContextFeatures
from camtrap.models.context_head import ContextHead
from camtrap.models.runtimes.base import BackboneRuntime
from camtrap.training.engine import Schedule, optimize_model
from camtrap.training.parallel import run_jobs
from camtrap.training.sampling import SampleKind
from camtrap.training.synthetic.memory import Queries, create_query_jobs
from camtrap.training.synthetic.repeats import LabeledRecord
from camtrap.utils.progress import Progress

_MEMORY_DROPOUT = 0.15

# Blanks are under a third of the frames in training, and most frames in the field.
_BLANK_WEIGHT = 2
_REAL_FRAME_WEIGHT = 3
_MODEL_LABELED_WEIGHT = 0.3

# How many entries from over a day away the memory needs in order to identify a distractor.
_MIN_DISTRACTOR_ENTRIES = 6


@dataclass(frozen=True)
class ProposalTargets:
    """The expected output of stage 2. The first axis is the proposals."""

    scores: Tensor
    weights: Tensor
    """Zero for a category about which the annotations say nothing."""
    boxes: Tensor
    is_distractor: Tensor
    """Whether only long-term memory can show that the proposal is not an animal."""


def build_training_set(
    frames: list[LabeledRecord], progress: Progress
) -> tuple[ContextFeatures, ProposalTargets]:
    """Retrieve contexts for `frames`, and match their proposals to the target boxes."""
    jobs = [partial(_run_queries, job) for job in create_query_jobs(frames)]
    results = progress.track_items(run_jobs(jobs), "Memory contexts", len(jobs))
    parts = [pickle.loads(result) for result in results if result]
    return ContextFeatures.concatenate([part[0] for part in parts]), _join_targets(
        [part[1] for part in parts]
    )


def train_context_head(
    inputs: ContextFeatures,
    targets: ProposalTargets,
    schedule: Schedule,
    runtime: BackboneRuntime,
    progress: Progress,
) -> ContextHead:
    """Return a new stage 2, on the CPU."""
    device, batch_size = runtime.device, schedule.batch_size
    # Most proposals are easy background: they are sampled less often, and weighted up to match.
    probabilities = (inputs.logits.amax(1).sigmoid() * 3 + targets.scores.amax(1)).clamp(0.1, 1)
    cumulative = probabilities.double().cumsum(0)
    stage = ContextHead().to(device)

    def compute_batch_loss() -> Tensor:
        draws = cumulative[-1] * torch.rand(batch_size, dtype=torch.float64)
        indices = torch.searchsorted(cumulative, draws)
        batch = _drop_memory(_select_rows(inputs, indices, device))
        expected = _select_rows(targets, indices, device)
        entry_counts = (batch.long_term[..., DAYS_APART] == 1).sum(1)
        is_decidable = (entry_counts >= _MIN_DISTRACTOR_ENTRIES) | ~expected.is_distractor
        use_bfloat16 = runtime.fast_bfloat16 and device.type == "cpu"
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            logits, boxes, *_ = stage(batch)
        class_loss = binary_cross_entropy_with_logits(logits, expected.scores, reduction="none")
        class_loss = torch.where(is_decidable, (class_loss * expected.weights).sum(1), 0)
        box_loss = generalized_box_iou_loss(boxes, expected.boxes) * expected.scores.amax(1)
        loss: Tensor = ((class_loss + box_loss) / probabilities[indices].to(device)).mean()
        return loss

    optimize_model(stage, compute_batch_loss, schedule, "Stage 2", progress)
    return stage.cpu()


def _select_rows[T: (ContextFeatures, ProposalTargets)](
    table: T, indices: Tensor, device: torch.device
) -> T:
    columns = (getattr(table, field.name) for field in fields(table))
    return type(table)(*(column.index_select(0, indices).to(device) for column in columns))


def _drop_memory(batch: ContextFeatures) -> ContextFeatures:
    """Remove the short-term memory, the long-term memory or both from random proposals."""
    draws = torch.rand(3, len(batch.boxes), 1, 1, device=batch.boxes.device)
    drop_short_term, drop_long_term, drop_both = draws < _MEMORY_DROPOUT
    return replace(
        batch,
        short_term=batch.short_term.masked_fill(drop_short_term | drop_both, 0),
        long_term=batch.long_term.masked_fill(drop_long_term | drop_both, 0),
    )


def _run_queries(job: Callable[[], Queries]) -> bytes | None:
    """Return pickled inputs and targets: multiprocessing would put tensors in shared memory."""
    if not (queries := list(job())):
        return None
    contexts, frames = zip(*queries, strict=True)
    inputs = ContextFeatures.from_memories(contexts)
    targets = [_match_proposals(*pair) for pair in zip(inputs, frames, strict=True)]
    return pickle.dumps((ContextFeatures.concatenate(inputs), _join_targets(targets)))


def _join_targets(parts: list[ProposalTargets]) -> ProposalTargets:
    names = [field.name for field in fields(ProposalTargets)]
    return ProposalTargets(*(torch.cat([getattr(part, name) for part in parts]) for name in names))


def _match_proposals(inputs: ContextFeatures, frame: LabeledRecord) -> ProposalTargets:
    """Match every object to the best-scoring proposal with an IoU of 0.5, or else the nearest."""
    target, metadata, boxes = frame.target, frame.metadata, inputs.boxes.clone()
    scores = torch.zeros(len(boxes), len(CATEGORIES))
    is_supervised = torch.tensor(target.is_exhaustive).repeat(len(boxes), 1)
    ious = box_iou(torch.tensor(target.boxes), inputs.boxes)
    for box, category, is_ignored, iou in zip(
        target.boxes, target.categories, target.is_ignored, ious, strict=True
    ):
        if is_ignored:
            is_supervised[(iou > 0.2) & (scores[:, category] == 0), category] = False
            continue
        free_iou = torch.where(scores.amax(1) == 0, iou, 0)
        priority = torch.where(free_iou >= 0.5, 10 + inputs.logits[:, category].sigmoid(), free_iou)
        index = int(priority.argmax())
        if free_iou[index] > 0.1:
            # A loose box on an animal is still useful, but must rank below an accurate one.
            scores[index, category] = 1 if free_iou[index] >= 0.5 else 0.6
            is_supervised[index], boxes[index] = True, torch.tensor(box)
    is_distractor = torch.zeros(len(boxes), dtype=torch.bool)
    if metadata.distractor_box:
        intersection = box_intersection(inputs.boxes, torch.tensor(metadata.distractor_box))
        is_distractor = (intersection > 0.3 * box_size(inputs.boxes).prod(1)) & (
            scores.amax(1) == 0
        )
    # A pasted cutout's box follows another convention than an annotator's. Regressing toward it
    # cost 1.4 points of AP on a real camera.
    if metadata.kind is SampleKind.SYNTHETIC_FRAME or metadata.is_model_labeled:
        boxes = inputs.boxes
    return ProposalTargets(scores, is_supervised * _get_loss_weight(frame), boxes, is_distractor)


def _get_loss_weight(frame: LabeledRecord) -> float:
    weight = sqrt(frame.metadata.weight)
    if frame.metadata.kind is SampleKind.FRAME:
        weight *= _REAL_FRAME_WEIGHT
    if frame.metadata.is_model_labeled:
        weight *= _MODEL_LABELED_WEIGHT
    return weight if len(frame.target.boxes) else weight * _BLANK_WEIGHT
