"""Drawing, blurring, cropping and encoding of decoded images."""

import io
from collections.abc import Iterable

from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageFont

from camtrap.domain.boxes import Box
from camtrap.domain.detections import Detection

# On each side, as a fraction of the box.
_BLUR_MARGIN = 0.1
# Along each side. No face can be recovered from so few cells.
_BLUR_CELL_COUNT = 6
# The side of a crop, relative to its box's longer side and to the image's width.
_CROP_SCALE = 1.25
_MIN_CROP_FRACTION = 0.15
_PREVIEW_QUALITY = 85
_EXPORT_QUALITY = 92
_CATEGORY_COLORS = {"animal": "#ffd23f", "person": "#6ec6ff", "vehicle": "#ff8a80"}


def draw_boxes(image: Image.Image, detections: Iterable[Detection]) -> None:
    """Draw the box, name and confidence of each of `detections` on `image`, in place."""
    draw = ImageDraw.Draw(image)
    line_width = max(2, image.width // 500)
    font = ImageFont.load_default(max(11, image.width // 60))
    for detection in detections:
        if not detection.box:
            continue
        left, top, right, bottom = _to_pixel_corners(image, detection.box, margin=0)
        color = _CATEGORY_COLORS[detection.category]
        draw.rectangle((left, top, right, bottom), outline=color, width=line_width)
        draw.text(
            (left + 2 * line_width, top + line_width),
            f"{detection.name} {detection.confidence:.2f}",
            fill=color,
            font=font,
            stroke_width=1,
            stroke_fill="black",
        )


def blur_boxes(image: Image.Image, boxes: Iterable[Box]) -> None:
    """Blur each of `boxes` and a margin around it irreversibly, in place."""
    for box in boxes:
        left, top, right, bottom = _to_pixel_corners(image, box, margin=_BLUR_MARGIN)
        region = image.crop((left, top, right, bottom))
        cells = region.resize((_BLUR_CELL_COUNT, _BLUR_CELL_COUNT), Image.Resampling.BOX)
        blurred = cells.filter(ImageFilter.SMOOTH).resize(region.size, Image.Resampling.BICUBIC)
        image.paste(blurred, (left, top))


def crop_around_box(image: Image.Image, box: Box) -> Image.Image:
    """Return a square around `box`, centered on it as far as the edges of `image` allow."""
    width = box.width * image.width
    height = box.height * image.height
    side = max(_CROP_SCALE * max(width, height), _MIN_CROP_FRACTION * image.width)
    side = min(side, image.width, image.height)
    left = min(max(0, box.x * image.width + (width - side) / 2), image.width - side)
    top = min(max(0, box.y * image.height + (height - side) / 2), image.height - side)
    return image.crop((int(left), int(top), int(left + side), int(top + side)))


def encode_jpeg(image: Image.Image, max_size: int) -> bytes:
    """Shrink `image` in place to at most `max_size` pixels a side, and encode it without tags."""
    image.thumbnail((max_size, max_size), reducing_gap=None)
    buffer = io.BytesIO()
    untagged = Image.frombytes("RGB", image.size, image.tobytes())
    untagged.save(buffer, "JPEG", quality=_PREVIEW_QUALITY)
    return buffer.getvalue()


def encode_timed_jpeg(image: Image.Image, captured_at: str | None) -> bytes:
    """Encode `image` at full size with only its time, since other tags can hold a sharp preview."""
    exif = Image.Exif()
    if captured_at:
        exif_time = captured_at[:19].replace("-", ":").replace("T", " ")
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = exif_time
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_EXPORT_QUALITY, exif=exif)
    return buffer.getvalue()


def _to_pixel_corners(image: Image.Image, box: Box, *, margin: float) -> tuple[int, int, int, int]:
    """Return xyxy pixels of `box`, enlarged on each side by the fraction `margin`."""
    x, y, width, height = box
    max_x = image.width - 1
    max_y = image.height - 1
    return (
        int(max(0, x - margin * width) * max_x),
        int(max(0, y - margin * height) * max_y),
        int(min(1, x + (1 + margin) * width) * max_x) + 1,
        int(min(1, y + (1 + margin) * height) * max_y) + 1,
    )
