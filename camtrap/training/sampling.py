"""Generates the training samples: real frames, augmented images and synthetic cameras."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial
from itertools import batched, chain
from math import ceil, sqrt
from random import Random
from typing import NamedTuple
from zlib import crc32

from camtrap.models.proposal_network import BackboneFunction
from camtrap.models.runtimes.selection import CPU_CORE_COUNT
from camtrap.models.transform import INPUT_SIZE
from camtrap.training.datasets import ANIMAL_INDEX, Dataset, LabeledImage, Target
from camtrap.training.parallel import map_in_threads, run_jobs
from camtrap.training.synthetic.cameras import (
    START_TIME,
    TimedFrame,
    simulate_camera,
    simulate_mirrored_camera,
)
from camtrap.training.transforms.background import BACKGROUND_TRANSFORMS
from camtrap.training.transforms.copy_paste import Cutout, extract_cutout
from camtrap.training.transforms.geometric import (
    build_mosaic,
    crop_at_edge,
    crop_background,
    crop_inside_object,
    crop_legs,
    crop_near_object,
    crop_randomly,
    flip_randomly,
)
from camtrap.training.transforms.photometric import augment_frame, augment_photograph
from camtrap.training.transforms.sample import Sample, load_sample

FOLD_COUNT = 2

_FRAMES_PER_JOB = 90
_PHOTOGRAPHS_PER_CAMERA = 20
_CUTOUTS_PER_JOB = 60
_SEQUENCE_INTERVAL = timedelta(seconds=2)

# A camera with more frames or boxes than this is weighted down by the square root of the ratio.
_FULL_WEIGHT_COUNT = 100


class SampleKind(Enum):
    """How a sample was made."""

    PHOTOGRAPH = auto()
    FRAME = auto()
    AUGMENTED_FRAME = auto()
    SYNTHETIC_FRAME = auto()


@dataclass(frozen=True)
class SampleMetadata:
    """The provenance of a sample."""

    fold: int
    kind: SampleKind
    weight: float = 1
    """Below 1 for a camera that would otherwise dominate training."""
    is_model_labeled: bool = False
    camera: str | None = None
    """The real or synthetic camera whose memory bank the sample belongs in."""
    time: datetime | None = None
    distractor_box: tuple[float, ...] | None = None


class EncodedSample(NamedTuple):
    """A sample whose image is not decoded, so that all of them fit in memory."""

    source: bytes | LabeledImage
    """A JPEG, or the original if the sample is unchanged."""
    target: Target
    metadata: SampleMetadata


@dataclass(frozen=True)
class ImageGroup:
    """One camera's frames in time order, or one partition of the photographs."""

    name: str
    images: list[LabeledImage]
    metadata: SampleMetadata


type _Job = Callable[[], list[EncodedSample]]


def group_images(datasets: Sequence[Dataset]) -> list[ImageGroup]:
    """Group the images, and assign every group to a fold."""
    cameras, partitions = defaultdict(list), defaultdict(list)
    for dataset in datasets:
        for image in dataset.images:
            if image.camera is None:
                partitions[image.partition].append(image)
            else:
                cameras[f"{dataset.name}/{image.camera}"].append(image)
    groups = []
    for index, images in sorted(partitions.items()):
        metadata = SampleMetadata(index % FOLD_COUNT, SampleKind.PHOTOGRAPH)
        groups.append(ImageGroup(f"partition {index}", images, metadata))
    for index, (name, images) in enumerate(sorted(cameras.items())):
        count = max(len(images), sum(len(image.target.boxes) for image in images))
        weight = min(1, sqrt(_FULL_WEIGHT_COUNT / count))
        metadata = SampleMetadata(index % FOLD_COUNT, SampleKind.FRAME, weight, camera=name)
        groups.append(ImageGroup(name, _order_frames(images), metadata))
    return groups


def extract_cutouts(
    groups: Sequence[ImageGroup], backbone: BackboneFunction
) -> dict[int, list[Cutout]]:
    """Return, by fold, cutouts of the photographs' animals and of some people and vehicles."""

    def extract_from_image(image: LabeledImage) -> Cutout | None:
        if "animal" not in image.labels and crc32(image.path.name.encode()) % 4:
            return None
        return extract_cutout(load_sample(image), backbone)

    cutouts: dict[int, list[Cutout]] = {fold: [] for fold in range(FOLD_COUNT)}
    for group in groups:
        if group.metadata.kind is SampleKind.PHOTOGRAPH:
            results = map_in_threads(extract_from_image, group.images, CPU_CORE_COUNT)
            cutouts[group.metadata.fold].extend(filter(None, results))
    return cutouts


def generate_samples(
    groups: Sequence[ImageGroup], cutouts: dict[int, list[Cutout]], round_count: int
) -> Iterator[EncodedSample]:
    """Yield the samples of `groups`, with `round_count` rounds of augmentation.

    With 0 rounds there are no synthetic cameras either, and every image yields one sample.
    Random generators are seeded by group name, so the result does not depend on the core count.
    """
    jobs = [
        job
        for group in groups
        for job in _create_jobs(group, cutouts[group.metadata.fold], round_count)
    ]
    return chain.from_iterable(run_jobs(jobs))


def _order_frames(images: list[LabeledImage]) -> list[LabeledImage]:
    """Sort by time. Frames that have a sequence but no time get consecutive times."""
    next_times: dict[str, datetime] = {}
    frames = []
    for image in sorted(images, key=lambda image: image.path):
        if image.time is None and image.sequence:
            time = next_times.get(image.sequence, START_TIME + timedelta(days=len(next_times)))
            next_times[image.sequence] = time + _SEQUENCE_INTERVAL
            frames.append(replace(image, time=time))
        else:
            frames.append(image)
    return sorted(frames, key=lambda frame: frame.time or datetime.max)


def _create_jobs(group: ImageGroup, cutouts: list[Cutout], round_count: int) -> Iterator[_Job]:
    if group.metadata.kind is SampleKind.PHOTOGRAPH:
        if not round_count:
            yield partial(_encode_photographs, group)
            return
        for index in range(round_count):
            yield partial(_augment_photographs, replace(group, name=f"{group.name}/{index}"))
        yield partial(_simulate_cameras, group, cutouts)
        return
    for index, images in enumerate(batched(group.images, _FRAMES_PER_JOB, strict=False)):
        chunk = replace(group, name=f"{group.name}/{index}", images=list(images))
        chunk_cutouts = Random(chunk.name).sample(cutouts, min(len(cutouts), _CUTOUTS_PER_JOB))
        yield partial(_process_frames, chunk, chunk_cutouts, round_count)


def _process_frames(
    group: ImageGroup, cutouts: list[Cutout], round_count: int
) -> list[EncodedSample]:
    """Return the frames unchanged, their augmentations, and a mirrored camera made from them."""
    random, samples = Random(group.name), [load_sample(image) for image in group.images]
    encoded, annotated_frames = [], []
    for image, sample in zip(group.images, samples, strict=True):
        metadata = replace(group.metadata, time=image.time, is_model_labeled=image.is_model_labeled)
        encoded.append(EncodedSample(image, image.target, metadata))
        if sample.target.is_exhaustive[ANIMAL_INDEX] and not image.is_model_labeled:
            annotated_frames.append(TimedFrame(sample, image.time))
    if annotated_frames and round_count:
        frames = simulate_mirrored_camera(annotated_frames, cutouts, random)
        encoded += _encode_camera(frames, replace(group.metadata, camera=f"{group.name}/mirrored"))
    metadata = replace(
        group.metadata,
        kind=SampleKind.AUGMENTED_FRAME,
        camera=None,
        is_model_labeled=any(image.is_model_labeled for image in group.images),
    )
    supervised = [sample for sample in samples if sample.target.has_supervision]
    for _ in range(round_count):
        for sample in _augment_frames(supervised, random):
            encoded.append(_encode_sample(sample, metadata, quality=random.randint(70, 95)))
    return encoded


def _augment_frames(samples: list[Sample], random: Random) -> Iterator[Sample]:
    for sample in samples:
        variants = [crop_near_object(sample, random)]
        if random.random() < 0.5:
            variants.append(crop_randomly(sample, random.uniform(0.85, 1), random))
        if random.random() < 0.3:
            mosaic = build_mosaic(random.choices(samples, k=4), 2)
            variants.append(crop_randomly(mosaic, random.uniform(0.6, 1), random))
        if random.random() < 0.2 and (cropped := crop_inside_object(sample, random)):
            variants.append(cropped)
        for variant in variants:
            flipped = flip_randomly(variant, random)
            yield replace(flipped, image=augment_frame(flipped.image, random))


def _encode_photographs(group: ImageGroup) -> list[EncodedSample]:
    return [
        _encode_sample(load_sample(image), group.metadata, quality=95) for image in group.images
    ]


def _augment_photographs(group: ImageGroup) -> list[EncodedSample]:
    random = Random(group.name)
    return [
        _encode_sample(sample, group.metadata, quality=random.randint(60, 95))
        for sample in _generate_photograph_variants(group.images, random)
    ]


def _generate_photograph_variants(images: list[LabeledImage], random: Random) -> Iterator[Sample]:
    """Yield every photograph by day and by night, partial views, backgrounds and mosaics."""

    def augment_sample(sample: Sample, night_probability: float) -> Sample:
        sample = flip_randomly(sample, random)
        image = augment_photograph(sample.image, night_probability, random)
        return replace(sample, image=image)

    if not (images := [image for image in images if image.target.has_supervision]):
        return
    backgrounds = _crop_backgrounds(images, random)
    blanks = [background for background in backgrounds if not len(background.target.boxes)]
    crops = (crop_legs, crop_at_edge, crop_inside_object)
    for image in images:
        sample = load_sample(image)
        yield augment_sample(sample, 0)
        yield augment_sample(crop_randomly(sample, random.uniform(0.5, 1), random), 0.8)
        for crop, probability in zip(crops, (1, 1, 0.25), strict=True):
            if random.random() < probability and (cropped := crop(sample, random)):
                yield augment_sample(cropped, 0.4)
        if blanks and len(sample.target.boxes) and random.random() < 0.12:
            transform = random.choice(list(BACKGROUND_TRANSFORMS.values()))
            yield transform(augment_sample(sample, 0.4), random.choice(blanks), random)
    for background in backgrounds:
        if random.random() < 0.6:
            yield augment_sample(background, 0.5)
    for _ in range(2 * len(images) // 3):
        yield augment_sample(_sample_mosaic(images, blanks, random), 0.45)


def _sample_mosaic(images: list[LabeledImage], blanks: list[Sample], random: Random) -> Sample:
    side_count = random.choice([2, 2, 3, 3, 4])
    weights = [3 if "animal" in image.labels else 1 for image in images]
    blank_probability = 0.1 * side_count if blanks else 0
    tiles = [
        random.choice(blanks) if random.random() < blank_probability else load_sample(image)
        for image in random.choices(images, weights, k=side_count**2)
    ]
    mosaic = build_mosaic(tiles, side_count)
    return crop_randomly(mosaic, random.uniform(0.75, 1), random)


def _crop_backgrounds(images: list[LabeledImage], random: Random) -> list[Sample]:
    crops = (
        crop_background(load_sample(image), random)
        for image in images
        if image.target.is_exhaustive[ANIMAL_INDEX]
    )
    return [replace(crop, image=crop.image.resize(INPUT_SIZE)) for crop in crops if crop]


def _simulate_cameras(group: ImageGroup, cutouts: list[Cutout]) -> list[EncodedSample]:
    random = Random(group.name)
    annotated = [image for image in group.images if not image.is_model_labeled]
    backgrounds = _crop_backgrounds(annotated, random)
    camera_count = min(len(backgrounds), ceil(len(annotated) / _PHOTOGRAPHS_PER_CAMERA))
    encoded = []
    for index, background in enumerate(random.sample(backgrounds, camera_count)):
        metadata = replace(group.metadata, camera=f"{group.name}/camera {index}")
        encoded += _encode_camera(simulate_camera(background, cutouts, random), metadata)
    return encoded


def _encode_camera(frames: Iterable[TimedFrame], metadata: SampleMetadata) -> list[EncodedSample]:
    quality, encoded = Random(metadata.camera).randint(60, 95), []
    for frame in frames:
        box = None if frame.distractor_box is None else tuple(frame.distractor_box.tolist())
        frame_metadata = replace(
            metadata, kind=SampleKind.SYNTHETIC_FRAME, time=frame.time, distractor_box=box
        )
        encoded.append(_encode_sample(frame.sample, frame_metadata, quality=quality))
    return encoded


def _encode_sample(sample: Sample, metadata: SampleMetadata, *, quality: int) -> EncodedSample:
    buffer = io.BytesIO()
    sample.image.save(buffer, "JPEG", quality=quality)
    return EncodedSample(buffer.getvalue(), sample.target, metadata)
