"""Inference with both stages: pixels to proposals, and context features to detections."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_convert

from camtrap.domain.arrays import Floats
from camtrap.domain.boxes import Box
from camtrap.domain.detections import CATEGORIES, DEFAULT_THRESHOLD, MIN_CONFIDENCE, Detection
from camtrap.models.context_features import ContextFeatures
from camtrap.models.context_head import ContextHead
from camtrap.models.proposal_network import ProposalNetwork, Proposals
from camtrap.models.runtimes.base import BackboneRuntime
from camtrap.models.transform import ModelInput
from camtrap.models.weights import compute_version

_NMS_IOU = 0.5
_MIN_BOX_SIDE = 1e-3


@dataclass(frozen=True)
class ScoredFrame:
    """Stage 2's output for one frame."""

    detections: list[Detection]
    short_term: Floats
    """[proposals, entries]: attention's weight on each entry of the context, and then zeros."""
    long_term: Floats


class Proposer:
    """Stage 1 on a runtime. Up to `runtime.worker_count` threads may call it at once."""

    def __init__(self, stage: ProposalNetwork, runtime: BackboneRuntime) -> None:
        self.version = compute_version(stage)
        self.runtime = runtime
        self.stage = stage.to(runtime.device)
        for head in (stage.full_frame_head, stage.crop_head):
            head.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
            head.in_bfloat16 = runtime.fast_bfloat16 and runtime.device.type == "cpu"

    @torch.inference_mode()
    def __call__(self, inputs: list[ModelInput]) -> list[Proposals]:
        """Return the proposals of each of `inputs`."""
        if not inputs:
            return []
        proposals: list[Proposals] = self.stage(inputs, self.runtime)
        return proposals


class Scorer:
    """Stage 2, which needs neither pixels nor the backbone. It runs on the CPU."""

    def __init__(self, stage: ContextHead) -> None:
        self.version = compute_version(stage)
        self._stage = stage

    def __call__(self, frames: list[ContextFeatures]) -> list[list[Detection]]:
        """Return the detections of each of `frames`."""
        return [frame.detections for frame in self.score_frames(frames)]

    @torch.inference_mode()
    def score_frames(self, frames: list[ContextFeatures]) -> list[ScoredFrame]:
        """Return the detections of each of `frames`, with the attention weights behind them."""
        features = ContextFeatures.concatenate(frames)
        logits, boxes, short_term, long_term = self._stage(features)
        scores = logits.sigmoid()
        single_frame_scores = self._stage(features.without_memory())[0].sigmoid()
        scored_frames, start = [], 0
        for frame in frames:
            rows = slice(start, start + len(frame.boxes))
            start += len(frame.boxes)
            detections = _build_detections(scores[rows], single_frame_scores[rows], boxes[rows])
            scored_frames.append(
                ScoredFrame(detections, short_term[rows].numpy(), long_term[rows].numpy())
            )
        return scored_frames


def _build_detections(
    scores: Tensor, single_frame_scores: Tensor, boxes: Tensor
) -> list[Detection]:
    """Return them best first, with those that memory suppressed, so that they can be restored."""
    best_scores, best_categories = scores.max(1)
    ranks = batched_nms(boxes, best_scores, best_categories, _NMS_IOU).tolist()
    categories = best_categories.tolist()
    confidences = best_scores.tolist()
    single_frame = single_frame_scores.gather(1, best_categories[:, None])[:, 0].tolist()
    xywh_boxes = box_convert(boxes, "xyxy", "xywh").tolist()
    detections = []
    for rank in ranks:
        box = Box(*xywh_boxes[rank])
        is_confident = (
            confidences[rank] >= MIN_CONFIDENCE or single_frame[rank] >= DEFAULT_THRESHOLD
        )
        if is_confident and min(box.width, box.height) > _MIN_BOX_SIDE:
            category = CATEGORIES[categories[rank]]
            detections.append(
                Detection(category, confidences[rank], single_frame[rank], box, rank=rank)
            )
    return detections
