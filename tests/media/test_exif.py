import io
import struct

import pytest
from PIL import ExifTags, Image

from camtrap.media.exif import read_tags

Tag = ExifTags.Base


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({Tag.DateTimeOriginal: "2024:05:01 06:07:08"}, "2024-05-01T06:07:08"),
        ({Tag.DateTimeOriginal: "2024/5/1  6:07:08\0"}, "2024-05-01T06:07:08"),
        (
            {Tag.DateTimeOriginal: "2024:05:01 06:07:08", Tag.OffsetTimeOriginal: "-08:00"},
            "2024-05-01T06:07:08-08:00",
        ),
        ({Tag.DateTimeOriginal: "0000:00:00 00:00:00"}, None),
        ({Tag.DateTime: "2024:05:01 06:07:08"}, None),
        (
            {Tag.MakerNote: b"\x01\xf1" + bytes(20) + struct.pack("<6H", 8, 7, 6, 5, 1, 2024)},
            "2024-05-01T06:07:08",
        ),
    ],
)
def test_capture_time_is_parsed(tags, expected):
    exif = Image.Exif()
    jpeg = io.BytesIO()
    exif.get_ifd(ExifTags.IFD.Exif).update(tags)
    Image.new("L", (8, 8)).save(jpeg, "JPEG", exif=exif)
    captured = read_tags(Image.open(jpeg).getexif()).capture_time
    assert (captured and captured.timestamp.isoformat()) == expected
