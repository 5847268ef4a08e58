"""Trains stage 1 on all folds, and again without each, to obtain out-of-fold proposals.

The crop head and stage 2 must be trained on the errors that occur on unseen cameras.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import batched
from random import Random

import torch

from camtrap.models.crop_refinement import select_crops
from camtrap.models.proposal_head import ProposalHead
from camtrap.models.proposal_network import ProposalNetwork
from camtrap.models.transform import ModelInput
from camtrap.training.engine import Schedule
from camtrap.training.feature_cache import Example, FeatureCache, decode_input, load_features
from camtrap.training.parallel import map_in_threads
from camtrap.training.proposal_head import (
    compute_foreground_mask,
    get_sampling_weight,
    train_dense_head,
)
from camtrap.training.sampling import FOLD_COUNT
from camtrap.training.synthetic.repeats import LabeledRecord
from camtrap.training.transforms.geometric import crop_target
from camtrap.utils.progress import Progress
from camtrap.utils.time import datetime_to_seconds

_POOLING_EXAMPLE_COUNT = 400
_MAX_CROP_SOURCES = 20_000
_MAX_ISOLATED_EXAMPLES = 8000


class CrossValidator:
    """Trains `stage` in place, together with one copy of it for every fold."""

    def __init__(
        self,
        stage: ProposalNetwork,
        examples: list[Example],
        cache: FeatureCache,
        progress: Progress,
    ) -> None:
        self._stage = stage.to(cache.runtime.device)
        self._fold_stages = [deepcopy(stage) for _ in range(FOLD_COUNT)]
        self._examples, self._cache, self._progress = examples, cache, progress
        self._supervised = [example for example in examples if get_sampling_weight(example)]
        for fold_stage in self._fold_stages:
            fold_stage.pooling = stage.pooling

    def train_proposal_heads(self, schedule: Schedule) -> None:
        """Train the heads that see the full frame."""
        heads = [stage.full_frame_head for stage in (self._stage, *self._fold_stages)]
        self._train_heads(heads, self._supervised, schedule, "Proposal head")

    def fit_pooling(self) -> None:
        """Fit the embedding, which all stages share, to the trained head's proposals."""
        examples = _sample_examples(self._supervised, _POOLING_EXAMPLE_COUNT)
        patches = load_features([item.features for item in examples], self._cache.runtime.device)
        masks = [compute_foreground_mask(item.target, *patches.shape[1:3]) for item in examples]
        boxes = [
            cells.select_top().boxes
            for cells in self._stage.full_frame_head.predict_candidates(patches)
        ]
        self._stage.pooling.fit(patches, torch.stack(masks), boxes)

    def train_crop_heads(self, schedule: Schedule) -> None:
        """Train the crop heads, starting from the proposal heads, on out-of-fold crops."""
        crops = list(self._progress.track_items(self._generate_crops(), "Crops", None))
        stages = (self._stage, *self._fold_stages)
        for stage in stages:
            stage.crop_head = deepcopy(stage.full_frame_head)
        if supervised := [crop for crop in crops if get_sampling_weight(crop)]:
            heads = [stage.crop_head for stage in stages]
            self._train_heads(heads, supervised, schedule, "Crop head")

    def predict_out_of_fold(self) -> list[LabeledRecord]:
        """Run stage 1 on every camera's frames, and on a subset of the other examples."""
        isolated = [example for example in self._supervised if not example.metadata.camera]
        examples = [example for example in self._examples if example.metadata.camera]
        examples += _sample_examples(isolated, _MAX_ISOLATED_EXAMPLES)
        outputs = (
            output
            for stage, batch, inputs in self._iterate_batches(examples)
            for output in zip(batch, stage(inputs, self._cache), strict=True)
        )
        tracked = self._progress.track_items(outputs, "Proposals", len(examples))
        frames = []
        for index, (example, proposals) in enumerate(tracked):
            time = datetime_to_seconds(example.metadata.time)
            record = proposals.to_record(f"{index:09}", time)
            frames.append(LabeledRecord(record, example.target, example.metadata))
        return frames

    def _train_heads(
        self, heads: list[ProposalHead], examples: list[Example], schedule: Schedule, title: str
    ) -> None:
        runtime, (full_head, *fold_heads) = self._cache.runtime, heads
        train_dense_head(full_head, examples, schedule, runtime, title, self._progress)
        fold_schedule = replace(schedule, step_count=schedule.step_count // 3)
        for fold, head in enumerate(fold_heads):
            subset = [example for example in examples if example.metadata.fold != fold] or examples
            fold_title = f"{title} without fold {fold + 1} of {FOLD_COUNT}"
            train_dense_head(head, subset, fold_schedule, runtime, fold_title, self._progress)

    def _iterate_batches(
        self, examples: list[Example]
    ) -> Iterator[tuple[ProposalNetwork, Sequence[Example], list[ModelInput]]]:
        """Yield decoded batches, with the stage that was not trained on them."""

        def decode_batch(batch: Sequence[Example]) -> tuple[Sequence[Example], list[ModelInput]]:
            return batch, [decode_input(example.source) for example in batch]

        for fold, stage in enumerate(self._fold_stages):
            batches = batched(
                (item for item in examples if item.metadata.fold == fold), 32, strict=False
            )
            for batch, inputs in map_in_threads(
                decode_batch, batches, self._cache.runtime.worker_count + 1
            ):
                yield stage, batch, inputs

    def _generate_crops(self) -> Iterator[Example]:
        sources = _sample_examples(self._supervised, _MAX_CROP_SOURCES)
        for stage, batch, inputs in self._iterate_batches(sources):
            patches = load_features([item.features for item in batch], self._cache.runtime.device)
            outputs = zip(
                batch, inputs, stage.full_frame_head.predict_candidates(patches), strict=True
            )
            crops = [
                (example, crop)
                for example, model_input, cells in outputs
                for crop in select_crops(model_input, cells.select_top())
            ]
            stored = self._cache.store_features([crop.pixels for _, crop in crops]) if crops else []
            for (example, crop), features in zip(crops, stored, strict=True):
                yield Example(features, crop_target(example.target, crop.window), example.metadata)


def _sample_examples(examples: Sequence[Example], limit: int) -> list[Example]:
    return Random(0).sample(examples, min(limit, len(examples)))
