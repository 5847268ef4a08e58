"""Camera frames built from the sample images that scikit-image ships."""

import os
import time
from datetime import datetime, timedelta
from functools import cache

from PIL import ExifTags, Image, ImageChops, ImageDraw, ImageFilter, ImageOps
from skimage import data

START = datetime(2024, 5, 1, 12)
SIZE = (640, 480)
CAT_BOX = (0.1, 0.45, 0.4, 0.45)


@cache
def make_background():
    return ImageOps.colorize(Image.fromarray(data.grass()), "#1c2410", "#9aa860").resize(SIZE)


def make_scene(number=0, cat=None):
    """Return grass that is unique to `number`, with a cat in the normalized xywh box `cat`."""
    image = ImageChops.offset(make_background(), number % 3, 0)
    ImageDraw.Draw(image).text((4, 4), f"{number:06}", "white")
    return paste_cat(image, cat) if cat else image


def paste_cat(image, box, *, mirrored=False):
    scales = (image.width, image.height, image.width, image.height)
    x, y, width, height = (round(value * scale) for value, scale in zip(box, scales, strict=True))
    mask = Image.new("L", (width, height))
    ImageDraw.Draw(mask).ellipse((0, 0, width, height), 255)
    pixels = data.chelsea()
    if mirrored:
        pixels = pixels[:, ::-1]
    face = Image.fromarray(pixels).resize((width, height))
    image = image.copy()
    image.paste(face, (x, y), mask.filter(ImageFilter.GaussianBlur(2)))
    return image


def save_image(image, path, seconds=0, orientation=None, **options):
    """Save a backdated JPEG captured `seconds` after START, or with no capture time for None."""
    exif = Image.Exif()
    if seconds is not None:
        captured_at = f"{START + timedelta(seconds=seconds):%Y:%m:%d %H:%M:%S}"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = captured_at
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "JPEG", exif=exif, **options)
    return backdate_file(path)


def backdate_file(path):
    """Set the modification time a minute back, so that a scan does not wait for more writes."""
    modified_at = time.time() - 60
    os.utime(path, (modified_at, modified_at))
    return path
