"""Simulates the lighting, weather, sensor and info banner of a camera trap."""

from dataclasses import dataclass
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from camtrap.training.transforms.sample import (
    convert_to_image,
    generate_noise,
    generate_smooth_noise,
    sample_log_uniform,
)


@dataclass(frozen=True)
class InfraredFlash:
    """The parameters of one camera's night images."""

    gamma: float
    mean_level: float
    """The mean gray level that the camera exposes for."""
    vignetting: float
    """How much darker the corners are than the center, from 0 to 1."""
    black_level: float

    @staticmethod
    def create_random(random: Random) -> InfraredFlash:
        """Draw the parameters from the ranges of real cameras."""
        return InfraredFlash(
            gamma=random.uniform(0.6, 1.6),
            mean_level=15 + 115 * random.random() ** 1.3,
            vignetting=random.random(),
            black_level=25 * random.random() ** 2,
        )

    def illuminate_image(self, image: Image.Image) -> Image.Image:
        """Return `image` as a grayscale night image, in RGB mode."""
        distance = np.asarray(Image.radial_gradient("L").resize(image.size), np.float32) / 255
        values = 255 * (np.asarray(image.convert("L"), np.float32) / 255) ** self.gamma
        values *= 1 - self.vignetting * distance
        exposed = values * self.mean_level / max(values.mean(), 25) + self.black_level
        return convert_to_image(exposed).convert("RGB")


def vary_daylight(image: Image.Image, random: Random) -> Image.Image:
    """Change the saturation, exposure and tint, and sometimes add patches of shade."""
    values = np.asarray(ImageEnhance.Color(image).enhance(random.uniform(0.4, 1.2)), np.float32)
    values *= random.uniform(0.55, 1.25) * (1 + 0.05 * generate_noise((3,), random))
    if random.random() < 0.4:
        noise = generate_smooth_noise(image.size, random.randint(4, 24), random)
        values *= 1 + random.uniform(0.1, 0.45) * np.tanh(noise * random.uniform(1, 5))[..., None]
    return convert_to_image(values)


def vary_exposure(image: Image.Image, random: Random) -> Image.Image:
    """Underexpose or overexpose `image`, and change its gamma."""
    gain, gamma = sample_log_uniform(0.45, 2.2, random), sample_log_uniform(0.7, 1.4, random)
    table = (255 * gain * np.linspace(0, 1, 256) ** gamma).clip(0, 255).round().astype(int)
    return image.point(table.tolist() * 3)


def add_fog(image: Image.Image, random: Random) -> Image.Image:
    """Blur `image` and blend it unevenly with gray."""
    density = random.uniform(0.3, 0.7) + 0.1 * generate_smooth_noise(image.size, 4, random)
    values = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.5))), np.float32)
    fog_level = random.uniform(90, 220)
    return convert_to_image(values + density.clip(0, 0.9)[..., None] * (fog_level - values))


def add_motion_blur(image: Image.Image, length: float) -> Image.Image:
    """Blur horizontally over `length` pixels."""
    return Image.fromarray(cv2.blur(np.asarray(image), (max(1, round(length)), 1)))


def warp_image(image: Image.Image, displacement: np.ndarray, random: Random) -> Image.Image:
    """Simulate wind: shift every region by about `displacement` [height, width] pixels."""
    y, x = np.indices(displacement.shape, np.float32)
    x, y = (axis + displacement * generate_smooth_noise(image.size, 30, random) for axis in (x, y))
    warped = cv2.remap(np.asarray(image), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return Image.fromarray(warped)


def add_lens_artifacts(image: Image.Image, random: Random) -> Image.Image:
    """Draw blurred discs and lines, like rain, insects, flare and grass in front of the lens."""
    mask = Image.new("L", image.size)
    draw = ImageDraw.Draw(mask)
    for _ in range(random.randint(1, 6)):
        x, y = (random.uniform(0, length) for length in image.size)
        radius, opacity = sample_log_uniform(2, 40, random), random.randint(60, 255)
        if random.random() < 0.6:
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), opacity)
        else:
            end = (x + random.uniform(-60, 60), y + random.uniform(20, 200))
            draw.line([(x, y), end], opacity, random.randint(1, 7))
    mask = mask.filter(ImageFilter.GaussianBlur(random.uniform(1, 5)))
    color = (random.choice([20, 180, 220, 255]),) * 3
    return Image.composite(Image.new("RGB", image.size, color), image, mask)


def add_sensor_noise(
    image: Image.Image, blur_sigma: float, noise_sigma: float, random: Random
) -> Image.Image:
    """Apply a Gaussian blur, and then add Gaussian luminance noise."""
    values = np.asarray(image, np.float32)
    if blur_sigma > 0.3:
        values = np.asarray(cv2.GaussianBlur(values, (0, 0), blur_sigma))
    noise = generate_noise((image.height, image.width, 1), random)
    return convert_to_image(values + noise_sigma * noise)


def add_banner(image: Image.Image, layout_seed: int, random: Random) -> Image.Image:
    """Draw text strips and a logo. Their layout depends only on `layout_seed`."""
    layout = Random(layout_seed)
    background, foreground = layout.choice([("black", "white")] * 2 + [("white", "black")])
    (width, height), image = image.size, image.copy()
    strip_height, logo_width = max(3, round(height * layout.uniform(0.02, 0.057))), width // 10
    bottom_strip = height - strip_height
    draw = ImageDraw.Draw(image)
    for top in layout.choice([(bottom_strip,), (0, bottom_strip)]):
        draw.rectangle((0, top, width, top + strip_height), background)
        for left in (0, layout.uniform(0.33, 0.5), layout.uniform(0.7, 0.85)):
            text = "".join(random.choices("0123456789:-/ AMPFC", k=layout.randint(4, 18)))
            draw.text((left * width + 2, top), text, foreground, font_size=strip_height - 1)
    left = layout.choice([0, width - logo_width])
    logo_color = layout.choice(["white", "orange", "gray", background])
    logo_top = height - strip_height * layout.uniform(1, 1.6)
    draw.rectangle((left, logo_top, left + logo_width, height), logo_color)
    draw.text((left + 2, bottom_strip), "TRAIL", foreground, font_size=strip_height - 1)
    return image


def augment_photograph(image: Image.Image, night_probability: float, random: Random) -> Image.Image:
    """Make a photograph look like a camera-trap frame."""
    is_night = random.random() < night_probability
    if is_night:
        image = InfraredFlash.create_random(random).illuminate_image(image)
    elif random.random() < 0.5:
        image = vary_daylight(image, random)
    image = _add_weather(image, random)
    if is_night or random.random() < 0.4:
        image = add_sensor_noise(image, random.uniform(0, 1.5), random.uniform(0, 4), random)
    return add_banner(image, random.getrandbits(32), random) if random.random() < 0.4 else image


def augment_frame(image: Image.Image, random: Random) -> Image.Image:
    """Vary a camera-trap frame, less than a photograph since it is already degraded."""
    draw = random.random()
    if draw < 0.15:
        image = InfraredFlash.create_random(random).illuminate_image(image)
    elif draw < 0.35:
        image = vary_daylight(image, random)
    elif draw < 0.8:
        image = vary_exposure(image, random)
    image = _add_weather(image, random)
    if random.random() < 0.25:
        image = add_sensor_noise(image, random.uniform(0, 1.5), random.uniform(0, 4), random)
    return image


def _add_weather(image: Image.Image, random: Random) -> Image.Image:
    if random.random() < 0.07:
        image = add_fog(image, random)
    if random.random() < 0.1:
        image = add_lens_artifacts(image, random)
    if random.random() < 0.08:
        image = add_motion_blur(image, random.uniform(3, 10))
    return image
