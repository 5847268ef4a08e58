"""Loads datasets in the COCO Camera Traps format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError, field_validator

from camtrap.domain.arrays import Floats
from camtrap.domain.detections import CATEGORIES
from camtrap.errors import CamtrapError, format_validation_error

PARTITION_COUNT = 8
"""Photographs are split into this many partitions, of which the last can be held out."""

ANIMAL_INDEX = CATEGORIES.index("animal")
EMPTY_LABEL = "empty"

_NON_ANIMAL_LABELS = {
    "empty": EMPTY_LABEL,
    "blank": EMPTY_LABEL,
    "person": "person",
    "human": "person",
    "vehicle": "vehicle",
    "car": "vehicle",
}


@dataclass(frozen=True)
class Target:
    """The ground-truth boxes of one image."""

    boxes: Floats
    """[n, 4]: left, top, right and bottom, as fractions of the image."""
    categories: NDArray[np.int64]
    """[n]: indices into CATEGORIES."""
    is_ignored: NDArray[np.bool_]
    """[n]: a crowd or an uncertain object, which is neither a positive nor background."""
    is_exhaustive: NDArray[np.bool_]
    """[3]: for which categories every object has a box, so that the rest is background."""

    @property
    def has_supervision(self) -> bool:
        """Whether any part of the image is known to be an object or background."""
        return bool(self.is_exhaustive.any() or not self.is_ignored.all())

    def select_boxes(self, mask: NDArray[np.bool_]) -> Target:
        """Return a target with only the boxes where `mask` is true."""
        return Target(
            self.boxes[mask], self.categories[mask], self.is_ignored[mask], self.is_exhaustive
        )

    def remove_boxes(self) -> Target:
        """Return a target without any box."""
        return self.select_boxes(np.zeros(len(self.boxes), bool))


def concatenate_targets(targets: Sequence[Target]) -> Target:
    """Return all boxes of `targets`, exhaustive for the categories for which all of them are."""
    return Target(
        np.concatenate([target.boxes for target in targets]),
        np.concatenate([target.categories for target in targets]),
        np.concatenate([target.is_ignored for target in targets]),
        np.logical_and.reduce([target.is_exhaustive for target in targets]),
    )


@dataclass(frozen=True)
class LabeledImage:
    """A camera's frame, or a photograph if `camera` is None."""

    path: Path
    camera: str | None
    time: datetime | None
    group: str
    """Images of one group are too similar to be split between training and validation."""
    labels: frozenset[str]
    """The categories in the image, with or without a box, or EMPTY_LABEL; unlabeled if none."""
    target: Target
    species: frozenset[str] = frozenset()
    sequence: str | None = None
    is_model_labeled: bool = False
    """Whether `target` holds a model's predictions instead of annotations."""

    @property
    def partition(self) -> int:
        """The index of the group's partition, below PARTITION_COUNT."""
        return crc32(self.group.encode()) % PARTITION_COUNT


@dataclass(frozen=True)
class Dataset:
    """The images of one annotation file."""

    name: str
    image_directory: Path
    images: list[LabeledImage]


@dataclass(frozen=True)
class HoldOut:
    """A selection of images that are excluded from training and used for evaluation."""

    cameras: frozenset[str] = frozenset()
    include_photographs: bool = False
    """Whether it includes the last partition of the images that have no camera."""

    def __bool__(self) -> bool:
        return bool(self.cameras or self.include_photographs)

    def __contains__(self, image: LabeledImage) -> bool:
        if image.camera is None:
            return self.include_photographs and image.partition == PARTITION_COUNT - 1
        return image.camera in self.cameras

    def validate_cameras(self, datasets: Sequence[Dataset]) -> None:
        """Raise CamtrapError if one of the cameras is in none of `datasets`."""
        known_cameras = {image.camera for dataset in datasets for image in dataset.images}
        if unknown_cameras := self.cameras - known_cameras:
            raise CamtrapError(f"no image has the `location` {min(unknown_cameras)}")

    def remove_from(self, datasets: Sequence[Dataset]) -> list[Dataset]:
        """Return `datasets` without the held-out images."""
        self.validate_cameras(datasets)
        return [
            replace(dataset, images=[image for image in dataset.images if image not in self])
            for dataset in datasets
        ]

    def select_from(self, dataset: Dataset) -> list[LabeledImage]:
        """Return the held-out images of `dataset`, or all of them if nothing is held out."""
        self.validate_cameras([dataset])
        images = [image for image in dataset.images if image in self or not self]
        if not images:
            raise CamtrapError(f"{dataset.name} has no photographs that training can hold out")
        return images


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _ImageRecord(_Record):
    id: str
    file_name: str
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    location: str | None = None
    flickr_owner: str | None = None
    datetime: str | None = None
    seq_id: str | None = None


class _AnnotationRecord(_Record):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float] | None = None
    iscrowd: bool = False

    @field_validator("bbox", mode="before")
    @classmethod
    def _convert_empty_to_none(cls, bbox: object) -> object:
        return bbox or None


class _CategoryRecord(_Record):
    id: str
    name: str


class _InfoRecord(_Record):
    boxed: list[str] | None = None


class _AnnotationFile(_Record):
    info: _InfoRecord = _InfoRecord()
    images: list[_ImageRecord]
    annotations: list[_AnnotationRecord]
    categories: list[_CategoryRecord]


def load_dataset(path: Path) -> Dataset:
    """Load a directory with `annotations.json` and `images/`, or a JSON file in such a directory.

    Raises:
        CamtrapError: If the annotations are invalid or list an image that does not exist.
    """
    file = path if path.is_file() else path / "annotations.json"
    try:
        content = _AnnotationFile.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError) as error:
        raise CamtrapError(f"{file}: {format_validation_error(error)}") from error
    names = {category.id: category.name for category in content.categories}
    annotations_by_image = defaultdict(list)
    for annotation in content.annotations:
        if annotation.category_id not in names:
            raise CamtrapError(f"{file}: category {annotation.category_id} is not in `categories`")
        annotations_by_image[annotation.image_id].append(annotation)
    if content.info.boxed is None:
        boxed_ids = {record.category_id for record in content.annotations if record.bbox}
        boxed_labels = {_get_label(names[category_id]) for category_id in boxed_ids}
    else:
        boxed_labels = {name.strip().casefold() for name in content.info.boxed}

    image_directory = file.parent.resolve() / "images"
    images = [
        _build_image(image_directory, record, annotations_by_image[record.id], names, boxed_labels)
        for record in content.images
    ]
    if not images:
        raise CamtrapError(f"{file} lists no images")
    for image in images:
        if not image.path.is_file():
            raise CamtrapError(f"{file} lists {image.path}, which does not exist")
    return Dataset(image_directory.parent.name, image_directory, images)


def _get_label(category_name: str) -> str:
    return _NON_ANIMAL_LABELS.get(category_name.strip().casefold(), "animal")


def _build_image(
    image_directory: Path,
    record: _ImageRecord,
    annotations: list[_AnnotationRecord],
    category_names: dict[str, str],
    boxed_labels: set[str],
) -> LabeledImage:
    names = [category_names[annotation.category_id] for annotation in annotations]
    labels = [_get_label(name) for name in names]
    return LabeledImage(
        path=image_directory / record.file_name.replace("\\", "/"),
        camera=record.location,
        time=_parse_time(record),
        group=record.location or record.flickr_owner or record.id,
        labels=frozenset(labels),
        target=_build_target(record, list(zip(labels, annotations, strict=True)), boxed_labels),
        species=frozenset(name for name in names if _get_label(name) == "animal") - {"animal"},
        sequence=record.seq_id,
    )


def _build_target(
    record: _ImageRecord, annotations: list[tuple[str, _AnnotationRecord]], boxed_labels: set[str]
) -> Target:
    objects = [(label, item) for label, item in annotations if item.bbox and label != EMPTY_LABEL]
    boxes = np.array([annotation.bbox for _, annotation in objects], np.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    if objects:
        if not (record.width and record.height):
            raise CamtrapError(f"image {record.id} has boxes, but no width and height")
        boxes /= (record.width, record.height) * 2
    if not annotations:  # Unlabeled, not blank: published datasets omit frames that have animals.
        exhaustive_labels = set()
    elif all(label == EMPTY_LABEL for label, _ in annotations):
        exhaustive_labels = set(CATEGORIES)
    else:
        exhaustive_labels = boxed_labels - {label for label, item in annotations if not item.bbox}
    return Target(
        boxes.clip(0, 1),
        np.array([CATEGORIES.index(label) for label, _ in objects], np.int64),
        np.array([annotation.iscrowd for _, annotation in objects], bool),
        np.array([category in exhaustive_labels for category in CATEGORIES]),
    )


def _parse_time(record: _ImageRecord) -> datetime | None:
    if not record.datetime:
        return None
    # EXIF writes the date with colons, and many datasets copy it unchanged.
    text = record.datetime[:10].replace(":", "-").replace("/", "-") + record.datetime[10:]
    try:
        return datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise CamtrapError(
            f"image {record.id}: write the time {record.datetime!r} as YYYY-MM-DD hh:mm:ss"
        ) from None
