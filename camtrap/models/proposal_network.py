"""Stage 1: proposes boxes, refines the uncertain ones in crops, and pools their embeddings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from camtrap.domain.arrays import Floats
from camtrap.models.crop_refinement import refine_proposal, select_crops
from camtrap.models.proposal_head import Candidates, ProposalHead
from camtrap.models.roi_pooling import RoIPooling
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.transform import ModelInput
from memory_store import FrameRecord

_MIN_LONG_TERM_COUNT = 3
_MAX_LONG_TERM_COUNT = 8
_LONG_TERM_SCORE = 0.3

type BackboneFunction = Callable[[NDArray[np.uint8]], Tensor]
"""Maps a batch of images to their patch features."""


@dataclass(frozen=True)
class Proposals:
    """One frame's proposals, best first. The fields are those of `memory_store.FrameRecord`."""

    boxes: Floats
    logits: Floats
    features: NDArray[np.float16]
    long_term_count: int
    thumbnail: NDArray[np.uint8]

    def to_record(self, frame_key: str, time: int | None) -> FrameRecord:
        """Return the record that the memory bank stores for them."""
        return FrameRecord(
            frame_key=frame_key,
            time=time,
            boxes=self.boxes,
            logits=self.logits,
            features=self.features,
            long_term_count=self.long_term_count,
            thumbnail=self.thumbnail,
        )


class ProposalNetwork(nn.Module):
    """The trained parts of stage 1.

    Args:
        calibration: For the backbone that they were trained on.
        embedding_version: That of the network whose pooling this one shares, so that their
            embeddings can be mixed. Without it, the version is a hash of the weights.
    """

    def __init__(self, calibration: Calibration, embedding_version: str | None = None) -> None:
        super().__init__()
        self.calibration = calibration
        self.embedding_version = embedding_version
        self.register_buffer("ranges", calibration.ranges)
        self.register_buffer("salience", calibration.salience)
        self.full_frame_head = ProposalHead()
        self.crop_head = ProposalHead()
        self.pooling = RoIPooling()

    def forward(self, inputs: list[ModelInput], backbone: BackboneFunction) -> list[Proposals]:
        """Return the proposals of each of `inputs`."""
        patches = backbone(np.stack([model_input.full_frame for model_input in inputs]))
        proposals = [
            cells.select_top() for cells in self.full_frame_head.predict_candidates(patches)
        ]
        proposals = self._refine_in_crops(inputs, proposals, backbone)
        proposals = [
            candidates.merge_imported(model_input.imported_detections)
            for candidates, model_input in zip(proposals, inputs, strict=True)
        ]
        embeddings = self.pooling(patches, [candidates.boxes for candidates in proposals])
        return list(map(_build_proposals, inputs, proposals, embeddings, strict=True))

    def _refine_in_crops(
        self, inputs: list[ModelInput], proposals: list[Candidates], backbone: BackboneFunction
    ) -> list[Candidates]:
        crops = [
            (image_index, crop)
            for image_index, model_input in enumerate(inputs)
            for crop in select_crops(model_input, proposals[image_index])
        ]
        if not crops:
            return proposals
        patches = backbone(np.stack([crop.pixels for _, crop in crops]))
        crop_cells = self.crop_head.predict_candidates(patches)
        for (image_index, crop), cells in zip(crops, crop_cells, strict=True):
            for index in crop.proposal_indices:
                refine_proposal(proposals[image_index], index, cells, torch.from_numpy(crop.window))
        refined_indices = {image_index for image_index, _ in crops}
        return [
            candidates.apply_nms() if image_index in refined_indices else candidates
            for image_index, candidates in enumerate(proposals)
        ]


def _build_proposals(
    model_input: ModelInput, candidates: Candidates, embeddings: Tensor
) -> Proposals:
    return Proposals(
        boxes=candidates.boxes.numpy(),
        logits=candidates.logits.numpy(),
        features=embeddings.numpy(),
        long_term_count=candidates.count_above(
            _LONG_TERM_SCORE, _MIN_LONG_TERM_COUNT, _MAX_LONG_TERM_COUNT
        ),
        thumbnail=model_input.make_thumbnail(),
    )
