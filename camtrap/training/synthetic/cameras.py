"""Simulates cameras on which animals pass, rest and return, beside static distractors.

Annotated datasets have few cameras with times, few blanks and no labeled distractors, which
leaves stage 2 little to learn from.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from random import Random

import numpy as np
from PIL import ImageFilter

from camtrap.domain.arrays import Floats
from camtrap.domain.sequences import TRIGGER_GAP_SECONDS
from camtrap.models.transform import INPUT_SIZE
from camtrap.training.datasets import ANIMAL_INDEX
from camtrap.training.transforms.copy_paste import Cutout, Pose, paste_cutout
from camtrap.training.transforms.geometric import flip_sample
from camtrap.training.transforms.inpainting import remove_objects
from camtrap.training.transforms.photometric import (
    InfraredFlash,
    add_banner,
    add_fog,
    add_lens_artifacts,
    add_sensor_noise,
    vary_daylight,
    warp_image,
)
from camtrap.training.transforms.sample import Sample, generate_smooth_noise, sample_log_uniform

START_TIME = datetime(2020, 1, 1)

_TRIGGER_GAP = timedelta(seconds=TRIGGER_GAP_SECONDS)
_DISTRACTOR_PROBABILITY = 0.35
_OBJECT_REMOVAL_PROBABILITY = 0.85


@dataclass(frozen=True)
class TimedFrame:
    """A real or synthetic frame of one camera."""

    sample: Sample
    time: datetime | None
    distractor_box: Floats | None = None
    """The box of a static object that looks like an animal."""


type Burst = list[TimedFrame]


def simulate_camera(
    background: Sample, cutouts: list[Cutout], random: Random
) -> Iterator[TimedFrame]:
    """Render a camera whose scene is the photograph `background`."""
    boxes = background.target.boxes
    horizon = float(boxes[:, 3].min()) if len(boxes) else 0.5
    # The photograph's own people never move, so they are neither positives nor background.
    target = replace(background.target, is_ignored=np.ones(len(boxes), bool))
    bursts = _generate_blank_bursts(replace(background, target=target), random)
    positions = _sample_positions(horizon, random)
    return _CameraSimulator(cutouts, positions, random).render_frames(bursts)


def simulate_mirrored_camera(
    frames: list[TimedFrame], cutouts: list[Cutout], random: Random
) -> Iterator[TimedFrame]:
    """Render real `frames`, flipped, with most of their animals replaced by cutouts."""
    samples = [
        flip_sample(replace(frame.sample, image=frame.sample.image.resize(INPUT_SIZE)))
        for frame in frames
    ]
    bursts: list[Burst] = []
    previous_time, should_remove = None, False
    for index, (frame, sample) in enumerate(zip(frames, samples, strict=True)):
        if not (previous_time and frame.time) or frame.time - previous_time > _TRIGGER_GAP:
            bursts.append([])
            should_remove = random.random() < _OBJECT_REMOVAL_PROBABILITY
        previous_time = frame.time
        nearest = np.argsort(np.abs(np.arange(len(samples)) - index), stable=True)
        blank = remove_objects(sample, [samples[i] for i in nearest]) if should_remove else None
        bursts[-1].append(TimedFrame(blank or sample, frame.time))
    boxes = np.concatenate([sample.target.boxes for sample in samples])
    if len(boxes):
        positions = np.stack([boxes[:, [0, 2]].mean(1), boxes[:, 3]], 1)
    else:
        positions = _sample_positions(0.5, random)
    return _CameraSimulator(cutouts, positions, random).render_frames(bursts)


def _sample_positions(horizon: float, random: Random) -> Floats:
    return np.array([(random.random(), random.uniform(horizon, 1)) for _ in range(4)], np.float32)


def _generate_blank_bursts(background: Sample, random: Random) -> list[Burst]:
    """Vary one image over weeks of days and nights, or over part of a day."""
    flash = InfraredFlash.create_random(random)
    foliage = generate_smooth_noise(background.image.size, 5, random).clip(0)
    displacement = foliage * sample_log_uniform(0.3, 4, random) + 0.2
    if random.random() < 0.2:
        duration_hours = sample_log_uniform(1, 14, random)
    else:
        duration_hours = 24 * sample_log_uniform(3, 40, random)
    burst_length = random.choice([1, 2, 3, 3, 3, 5])
    interval_seconds = sample_log_uniform(0.5, 6, random)
    burst_count = max(6, round(random.uniform(20, 50) / (burst_length + 0.5)))
    start_time = START_TIME + timedelta(hours=random.uniform(0, 24))
    bursts = []
    for offset_hours in sorted(random.uniform(0, duration_hours) for _ in range(burst_count)):
        time = start_time + timedelta(hours=offset_hours)
        image = warp_image(background.image, displacement, random)
        if 7 <= time.hour < 18:
            image = vary_daylight(image, random)
        else:
            image = flash.illuminate_image(image)
        if random.random() < 0.05:
            image = add_fog(image, random)
        burst_displacement = displacement * random.random() ** 2
        burst = []
        for index in range(burst_length):
            warped = warp_image(image, burst_displacement, random)
            frame_time = time + timedelta(seconds=round(interval_seconds * index))
            burst.append(TimedFrame(replace(background, image=warped), frame_time))
        bursts.append(burst)
    return bursts


class _CameraSimulator:
    """Pastes cutouts near `positions` [n, 2], and applies one camera's sensor and banner."""

    def __init__(self, cutouts: list[Cutout], positions: Floats, random: Random) -> None:
        self._cutouts, self._positions, self._random = cutouts, positions, random
        self._animals = [cutout for cutout in cutouts if cutout.category == ANIMAL_INDEX] or cutouts
        self._banner_seed = random.getrandbits(32) if random.random() < 0.6 else None
        self._blur_sigma, self._noise_sigma = random.uniform(0.3, 1.1), random.uniform(0.5, 3)

    def render_frames(self, bursts: list[Burst]) -> Iterator[TimedFrame]:
        random = self._random
        times = [burst[0].time for burst in bursts if burst[0].time]
        spans_days = bool(times) and times[-1] - times[0] > timedelta(days=2)
        has_distractor = spans_days and random.random() < _DISTRACTOR_PROBABILITY
        distractor = self._sample_distractor() if has_distractor else None
        resident = self._sample_pose(self._animals, 0.08, 0.45) if self._cutouts else None
        presence = self._sample_resident_presence(len(bursts), spans_days=spans_days)
        # An animal that is present in most frames for days must move more than a distractor.
        if spans_days and np.mean(presence) > 0.6:
            jitter = random.uniform(0.6, 1.5)
        else:
            jitter = random.choice([0, 0.1, 0.3, 1])
        for burst, is_present in zip(bursts, presence, strict=True):
            if is_present and resident:
                pose = self._jitter_pose(resident, jitter)
                tracks = [[self._jitter_pose(pose, jitter / 5) for _ in burst]]
            elif all(frame.sample.target.is_ignored.all() for frame in burst):
                tracks = self._sample_tracks(len(burst))
            else:
                tracks = []
            yield from self._render_burst(burst, tracks, distractor)

    def _render_burst(
        self, burst: Burst, tracks: list[list[Pose]], distractor: Pose | None
    ) -> Iterator[TimedFrame]:
        random = self._random
        has_artifacts = random.random() < 0.2
        for index, frame in enumerate(burst):
            sample, distractor_box = frame.sample, None
            if distractor:
                pasted = paste_cutout(sample, distractor)
                if len(pasted.target.boxes) > len(sample.target.boxes):
                    distractor_box = pasted.target.boxes[-1]
                sample = replace(sample, image=pasted.image)
            for track in tracks:
                sample = paste_cutout(sample, track[index])
            image = sample.image
            if has_artifacts:
                image = add_lens_artifacts(image, random)
            image = add_sensor_noise(image, self._blur_sigma, self._noise_sigma, random)
            if self._banner_seed is not None:
                image = add_banner(image, self._banner_seed, random)
            yield TimedFrame(replace(sample, image=image), frame.time, distractor_box)

    def _sample_resident_presence(self, burst_count: int, *, spans_days: bool) -> list[bool]:
        """Return, for every burst, whether the resident animal is at its position."""
        random, draw = self._random, self._random.random()
        if not spans_days and draw < 0.7:
            arrival_index = random.choice([0, random.randrange(burst_count // 2 + 1)])
            return [index >= arrival_index for index in range(burst_count)]
        probability = random.choice([0.3, 0.45, 0.6, 1]) if draw < 0.3 else 0
        return [random.random() < probability for _ in range(burst_count)]

    def _sample_tracks(self, frame_count: int) -> list[list[Pose]]:
        """Return, for every object that passes in a burst, its pose in every frame."""
        random = self._random
        if not self._cutouts or random.random() < 0.45:
            return []
        cutouts = self._animals if random.random() < 0.85 else self._cutouts
        size_range = (0.6, 1.5) if random.random() < 0.1 else (0.05, 0.4)
        first_pose, tracks = self._sample_pose(cutouts, *size_range), []
        x_step = first_pose.size * random.choice([-1, 1]) * sample_log_uniform(0.03, 1.3, random)
        if random.random() < 0.25:
            first_pose = replace(first_pose, x=random.choice([0, 1]))
        object_count = random.choice([1, 1, 1, 1, 2, 3]) if first_pose.size < 0.3 else 1
        for object_index in range(object_count):
            pose = self._jitter_pose(first_pose, 10) if object_index else first_pose
            pose = replace(pose, blur_length=abs(x_step) * random.uniform(0, 30))
            y_step = x_step * random.uniform(-0.3, 0.3)
            offsets = np.arange(frame_count) - random.uniform(0, frame_count - 1)
            poses = (
                replace(pose, x=pose.x + offset * x_step, y=pose.y + offset * y_step)
                for offset in offsets.tolist()
            )
            tracks.append([self._jitter_pose(moved_pose, 0.4) for moved_pose in poses])
        return tracks

    def _sample_pose(self, cutouts: list[Cutout], min_size: float, max_size: float) -> Pose:
        """Return a pose near one of the positions, larger the lower it is in the image."""
        random = self._random
        x, y = random.choice(self._positions.tolist())
        x = float(np.clip(x + random.gauss(0, 0.2), 0.05, 0.95))
        y = float(np.clip(y + random.gauss(0, 0.08), 0.25, 1))
        size = sample_log_uniform(min_size, max_size, random) * (0.4 + 0.8 * y)
        brightness = sample_log_uniform(1.15, 2.2, random) ** random.choice([-1, 1])
        y = max(y, size * random.uniform(0.4, 1))
        is_flipped = random.random() < 0.5
        return Pose(random.choice(cutouts), x, y, size, brightness, is_flipped=is_flipped)

    def _jitter_pose(self, pose: Pose, magnitude: float) -> Pose:
        random = self._random
        return replace(
            pose,
            x=pose.x + magnitude * pose.size * random.gauss(0, 0.12),
            y=pose.y + magnitude * pose.size * random.gauss(0, 0.05),
            size=pose.size * np.exp(min(magnitude, 2) * random.gauss(0, 0.07)),
            is_flipped=pose.is_flipped ^ (magnitude > 0.5 and random.random() < 0.4),
            rotation_degrees=pose.rotation_degrees + min(magnitude, 1) * random.gauss(0, 8),
        )

    def _sample_distractor(self) -> Pose | None:
        """Return an animal cutout, sometimes with its texture removed, like a stump."""
        if not self._cutouts:
            return None
        pose = self._sample_pose(self._animals, 0.1, 0.4)
        if self._random.random() < 0.4:
            image = pose.cutout.image.filter(ImageFilter.MedianFilter(self._random.choice([5, 9])))
            pose = replace(pose, cutout=replace(pose.cutout, image=image))
        return pose
