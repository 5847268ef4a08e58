"""Trains the detector's weights from datasets, from scratch or by fine-tuning."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from camtrap.config import Config
from camtrap.errors import CamtrapError
from camtrap.models.proposal_head import ProposalHead
from camtrap.models.proposal_network import ProposalNetwork
from camtrap.models.runtimes.base import BackboneRuntime
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.runtimes.selection import CPU_CORE_COUNT, select_runtime
from camtrap.models.weights import DetectorWeights, compute_version
from camtrap.training.calibration import calibrate_backbone
from camtrap.training.context_head import build_training_set, train_context_head
from camtrap.training.cross_validation import CrossValidator
from camtrap.training.datasets import Dataset
from camtrap.training.engine import Schedule
from camtrap.training.feature_cache import Example, FeatureCache
from camtrap.training.proposal_head import train_dense_head
from camtrap.training.pseudo_labels import assign_pseudo_labels, predict_boxes
from camtrap.training.sampling import ImageGroup, extract_cutouts, generate_samples, group_images
from camtrap.utils.progress import Progress

_FINETUNING_RUN_COUNT = 2
_PROPOSALS_PER_IMAGE = 24
"""The batch size of stage 2, in proposals, as a multiple of that of stage 1."""


@dataclass(frozen=True)
class TrainingOptions:
    """The size of a training run."""

    step_count: int = 3000
    """The base from which the step count of every head is derived."""
    batch_size: int = 16
    augmentation_rounds: int = 1
    use_pseudo_labels: bool = True
    """Whether images without boxes are model-labeled, instead of being left out."""


class Trainer:
    """Trains on `datasets`, caching backbone features in `cache_directory`."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        options: TrainingOptions,
        *,
        cache_directory: Path,
        config: Config,
        progress: Progress,
    ) -> None:
        self._images = [image for dataset in datasets for image in dataset.images]
        if all(image.target.is_ignored.all() for image in self._images):
            raise CamtrapError("there is no `bbox` in these data sets to learn from")
        self._groups, self._options = group_images(datasets), options
        self._schedule = Schedule(options.step_count, options.batch_size)
        self._cache_directory, self._config, self._progress = cache_directory, config, progress

    def train_weights(self, embedding_source: DetectorWeights | None = None) -> DetectorWeights:
        """Train both stages from scratch.

        Args:
            embedding_source: Weights whose calibration, pooling and embedding version are kept,
                so that the memory banks and species models made with them stay valid.
        """
        stage, runtime = self._create_stage(embedding_source)
        examples = self._create_examples(runtime, stage.calibration, teacher=None)
        step_count, batch_size = self._options.step_count, self._options.batch_size
        # Crops depend on the heads, so no later run could reuse their features.
        with TemporaryDirectory(prefix="crops-", dir=self._cache_directory) as crop_directory:
            directories = [self._cache_directory, Path(crop_directory)]
            cache = FeatureCache(directories, runtime, stage.calibration)
            validator = CrossValidator(stage, examples, cache, self._progress)
            validator.train_proposal_heads(Schedule(2 * step_count, batch_size))
            if embedding_source is None:
                validator.fit_pooling()
            validator.train_crop_heads(Schedule(step_count // 2, 3 * batch_size))
            frames = validator.predict_out_of_fold()
        inputs, targets = build_training_set(frames, self._progress)
        # With more steps, stage 2 overfits the synthetic cameras.
        schedule = Schedule(step_count // 2, _PROPOSALS_PER_IMAGE * batch_size)
        return DetectorWeights(
            stage, train_context_head(inputs, targets, schedule, runtime, self._progress)
        )

    def finetune_weights(self, initial: DetectorWeights) -> DetectorWeights:
        """Fine-tune the proposal head of `initial`, and keep everything else."""
        stage, runtime = self._create_stage(initial)
        stage.full_frame_head.load_state_dict(initial.first_stage.full_frame_head.state_dict())
        stage.crop_head.load_state_dict(initial.first_stage.crop_head.state_dict())
        teacher = deepcopy(initial.first_stage.full_frame_head).to(runtime.device)
        examples = self._create_examples(runtime, stage.calibration, teacher)
        # The AP of one run varies by a point or two, and that of their average by less.
        states = []
        for seed in range(_FINETUNING_RUN_COUNT):
            torch.manual_seed(seed)
            head = deepcopy(stage.full_frame_head)
            title = f"Proposal head, run {seed + 1} of {_FINETUNING_RUN_COUNT}"
            schedule = replace(self._schedule, learning_rate=1e-3, seed=seed)
            train_dense_head(head, examples, schedule, runtime, title, self._progress)
            states.append(head.state_dict())
        average = {name: sum(state[name] for state in states) / len(states) for name in states[0]}
        stage.full_frame_head.load_state_dict(average)
        return DetectorWeights(stage, initial.second_stage)

    def _create_stage(
        self, embedding_source: DetectorWeights | None
    ) -> tuple[ProposalNetwork, BackboneRuntime]:
        source = embedding_source.first_stage if embedding_source else None
        existing = source.calibration if source else None
        calibration = calibrate_backbone(self._images, self._config.backbone, existing)
        runtime = select_runtime(self._config.device, self._config.backbone, calibration)
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        self._progress.report_message(
            f"Running on {runtime.name}. Features are cached in {self._cache_directory}"
        )
        torch.manual_seed(0)
        if source is None:
            return ProposalNetwork(calibration), runtime
        stage = ProposalNetwork(calibration, compute_version(source))
        stage.pooling.load_state_dict(source.pooling.state_dict())
        return stage, runtime

    def _create_examples(
        self, runtime: BackboneRuntime, calibration: Calibration, teacher: ProposalHead | None
    ) -> list[Example]:
        """Return the examples of the annotated images, and then those of the model-labeled ones.

        Without a `teacher`, one is trained on the former.
        """
        cache = FeatureCache([self._cache_directory], runtime, calibration)
        round_count = self._options.augmentation_rounds
        cutouts = extract_cutouts(self._groups if round_count else [], cache)

        def compute_examples(groups: list[ImageGroup]) -> list[Example]:
            samples = generate_samples(groups, cutouts, round_count)
            return list(
                self._progress.track_items(cache.create_examples(samples), "Features", None)
            )

        examples = compute_examples(_filter_groups(self._groups, has_supervision=True))
        if runtime.device.type == "cpu":
            torch.set_num_threads(CPU_CORE_COUNT)
        groups = _filter_groups(self._groups, has_supervision=False)
        if groups and self._options.use_pseudo_labels:
            if teacher is None:
                teacher = ProposalHead()
                title = "Teacher head"
                train_dense_head(teacher, examples, self._schedule, runtime, title, self._progress)
            examples += compute_examples(self._label_groups(groups, teacher, cache))
        return examples

    def _label_groups(
        self, groups: list[ImageGroup], teacher: ProposalHead, cache: FeatureCache
    ) -> list[ImageGroup]:
        images = [image for group in groups for image in group.images]
        predictions = predict_boxes(images, teacher, cache)
        remaining = iter(
            list(self._progress.track_items(predictions, "Pseudo-labels", len(images)))
        )
        labeled_groups = []
        for group in groups:
            labeled = assign_pseudo_labels(group.images, list(islice(remaining, len(group.images))))
            labeled_groups.append(replace(group, images=labeled))
        usable_count = sum(
            image.target.has_supervision for group in labeled_groups for image in group.images
        )
        self._progress.report_message(
            f"Model-labelled {usable_count:,} of {len(images):,} unboxed images."
        )
        return labeled_groups


def _filter_groups(groups: list[ImageGroup], *, has_supervision: bool) -> list[ImageGroup]:
    filtered = []
    for group in groups:
        images = [item for item in group.images if item.target.has_supervision == has_supervision]
        if images:
            filtered.append(replace(group, images=images))
    return filtered
