"""Segments objects from their boxes, and pastes them into other images."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torch import Tensor
from torch.nn.functional import normalize

from camtrap.domain.arrays import Floats, Pixels
from camtrap.models.backbones.dinov2 import EMBEDDING_DIM
from camtrap.models.box_ops import box_intersection
from camtrap.models.transform import INPUT_SIZE
from camtrap.training.datasets import ANIMAL_INDEX, Target, concatenate_targets
from camtrap.training.transforms.geometric import crop_target
from camtrap.training.transforms.photometric import add_motion_blur
from camtrap.training.transforms.sample import Sample, compute_areas, convert_to_image

_MAX_CUTOUT_SIZE = (200, 200)
_MIN_BOX_PIXELS = 50


@dataclass(frozen=True)
class Cutout:
    """A segmented object."""

    image: Image.Image
    """In RGBA mode."""
    category: int


@dataclass(frozen=True)
class Pose:
    """The position and appearance of a cutout in one frame."""

    cutout: Cutout
    x: float
    y: float
    """With `x`, the bottom center of the box, as fractions of the image."""
    size: float
    """The square root of the box's area, as a fraction of the image's height."""
    brightness: float
    """As a multiple of the background's."""
    is_flipped: bool = False
    rotation_degrees: float = 0
    blur_length: float = 0


def extract_cutout(sample: Sample, backbone: Callable[[Pixels], Tensor]) -> Cutout | None:
    """Segment the most suitable object of `sample`. Return None if none gives a plausible mask.

    Patches whose features differ from all those outside the box initialize GrabCut.
    """
    if (index := _select_object(sample)) is None:
        return None
    box = sample.target.boxes[index]
    window = (box + 0.25 * np.tile(box[2:] - box[:2], 2) * [-1, -1, 1, 1]).clip(0, 1)
    left, top, right, bottom = (window * sample.pixel_scale).round().astype(int).tolist()
    image = sample.image.crop((left, top, right, bottom))
    box = (box - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)

    patches = (
        backbone(np.asarray(image.resize(INPUT_SIZE))[None])[0, ..., -EMBEDDING_DIM:].float().cpu()
    )
    row_count, column_count = patches.shape[:2]
    is_outside = ~_rasterize_box(box, (column_count, row_count)).flatten()
    if is_outside.sum() < 20:
        return None
    patches = normalize(patches.flatten(0, 1) - patches.mean((0, 1)))
    similarity = (patches @ patches[is_outside].T).topk(5).values.mean(1)
    image.thumbnail(_MAX_CUTOUT_SIZE)
    alpha = _segment_object(image, box, similarity.reshape(row_count, column_count).numpy())
    if alpha is None:
        return None
    image.putalpha(alpha.filter(ImageFilter.GaussianBlur(0.7)))
    return Cutout(image.crop(alpha.getbbox()), int(sample.target.categories[index]))


def paste_cutout(sample: Sample, pose: Pose) -> Sample:
    """Paste a cutout, matched to the background's lighting, and add its box if it is visible."""
    cutout = ImageOps.mirror(pose.cutout.image) if pose.is_flipped else pose.cutout.image
    cutout = cutout.rotate(pose.rotation_degrees, Image.Resampling.BILINEAR, expand=True)
    cutout = cutout.crop(cutout.getchannel("A").point(lambda value: value > 100).getbbox())
    scale = pose.size * sample.image.height / np.sqrt(cutout.width * cutout.height)
    width, height = (max(3, round(scale * length)) for length in cutout.size)
    left = round(pose.x * sample.image.width - width / 2)
    top = round(pose.y * sample.image.height - height)
    box = np.array([left, top, left + width, top + height], np.float32) / sample.pixel_scale
    target = Target(
        box[None], np.array([pose.cutout.category]), np.zeros(1, bool), sample.target.is_exhaustive
    )
    target = crop_target(target, np.array([0, 0, 1, 1], np.float32))
    if not len(target.boxes):
        return sample
    x0, y0, x1, y1 = (target.boxes[0] * sample.pixel_scale).round().astype(int)
    background = np.asarray(sample.image)[y0:y1, x0:x1].reshape(-1, 3).astype(np.float32)
    if not len(background):
        return sample

    cutout = add_motion_blur(cutout.resize((width, height)), pose.blur_length)
    values = np.asarray(cutout, np.float32)
    color, alpha = values[..., :3], values[..., 3]
    if np.abs(background - background.mean(1, keepdims=True)).mean() < 1.5:
        color = color.mean(2, keepdims=True).repeat(3, 2)
    source_level = max(float(np.average(color.mean(2), weights=alpha + 1e-6)), 30)
    target_level = min((float(background.mean()) + 6) * pose.brightness, 210)
    color = color * (target_level / source_level) ** 0.8 * 0.8 + 0.2 * target_level
    image = sample.image.copy()
    image.paste(convert_to_image(color), (left, top), convert_to_image(alpha))
    return Sample(image, concatenate_targets([sample.target, target]))


def _select_object(sample: Sample) -> int | None:
    """Return the index of the largest isolated, untruncated object, preferring animals."""
    target, boxes = sample.target, sample.target.boxes
    areas, box_tensor = compute_areas(boxes), torch.tensor(boxes)
    shortest_sides = ((boxes[:, 2:] - boxes[:, :2]) * sample.image.size).min(1, initial=np.inf)
    is_suitable = (
        ~target.is_ignored
        & (box_intersection(box_tensor[:, None], box_tensor).sum(1).numpy() < 1.1 * areas)
        & (areas < 0.7)
        & ((boxes > 0.01) & (boxes < 0.99)).all(1)
        & (shortest_sides >= _MIN_BOX_PIXELS)
    )
    if not is_suitable.any():
        return None
    return int(np.where(is_suitable, areas + (target.categories == ANIMAL_INDEX), 0).argmax())


def _segment_object(
    image: Image.Image, box: Floats, background_similarity: Floats
) -> Image.Image | None:
    similarity = cv2.resize(background_similarity, image.size, interpolation=cv2.INTER_CUBIC)
    is_inside = _rasterize_box(box, image.size)
    low, high = np.quantile(similarity[is_inside], 0.2), np.median(similarity[~is_inside])
    foreground_score = np.where(is_inside, (high - similarity) / max(high - low, 1e-3), 0)
    classes = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
    labels = classes[np.digitize(foreground_score, [0.15, 0.55, 0.9])]
    if (labels == cv2.GC_FGD).sum() < 50:
        return None
    cv2.setRNGSeed(0)
    color_models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(np.asarray(image), labels, (0, 0, 0, 0), *color_models, 1, cv2.GC_INIT_WITH_MASK)
    alpha = Image.fromarray(255 * (labels & 1)).filter(ImageFilter.MedianFilter(3))
    return alpha if 0.25 < (np.asarray(alpha)[is_inside] > 0).mean() < 0.85 else None


def _rasterize_box(box: Floats, size: tuple[int, int]) -> np.ndarray:
    x, y = np.meshgrid(*((np.arange(length) + 0.5) / length for length in size))
    return np.asarray((x > box[0]) & (x < box[2]) & (y > box[1]) & (y < box[3]))
