import os
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from camtrap.domain.media import Frame, Unreadable
from camtrap.media.decoding import decode_file
from tests.support.images import CAT_BOX, SIZE, make_scene, save_image

Tag = ExifTags.Base


def decode_frame(path):
    """Return the Frame, or the Unreadable that replaces it."""
    return list(decode_file(path))[-1]


def decode_header(path):
    return next(decode_file(path))


@pytest.mark.parametrize("progressive", [False, True])
def test_tags_and_trailers_do_not_change_the_media_id(tmp_path, progressive):
    untagged = save_image(make_scene(), tmp_path / "a.jpg", progressive=progressive)
    tagged = save_image(
        make_scene(), tmp_path / "b.jpg", 99, comment=b"\xff\xd9 fox", progressive=progressive
    )
    tagged.write_bytes(tagged.read_bytes() + bytes(range(256)) * 300)
    other = save_image(make_scene(1), tmp_path / "c.jpg", progressive=progressive)
    assert decode_header(untagged).id == decode_header(tagged).id
    assert decode_header(untagged).id != decode_header(other).id


def test_rotated_image_is_decoded_upright(tmp_path):
    upright = decode_frame(save_image(make_scene(cat=CAT_BOX), tmp_path / "a.jpg"))
    sideways = make_scene(cat=CAT_BOX).transpose(Image.Transpose.ROTATE_90)
    rotated = decode_frame(save_image(sideways, tmp_path / "b.jpg", orientation=6))
    assert (
        decode_header(tmp_path / "b.jpg").width,
        decode_header(tmp_path / "b.jpg").height,
    ) == SIZE
    assert np.abs(rotated.pixels.astype(int) - upright.pixels).mean() < 5


def test_grayscale_and_sixteen_bit_images_decode_alike(tmp_path):
    gray = make_scene().convert("L")
    Image.fromarray(np.asarray(gray).astype(np.uint16) * 257).save(tmp_path / "a.png")
    sixteen_bit = decode_frame(tmp_path / "a.png")
    eight_bit = decode_frame(save_image(gray, tmp_path / "b.jpg"))
    assert np.abs(sixteen_bit.pixels.astype(int) - eight_bit.pixels).mean() < 5


@settings(max_examples=60)
@given(st.floats(0, 0.999), st.binary(max_size=8))
def test_truncated_file_is_unreadable_and_a_corrupted_one_never_raises(tmp_path, fraction, noise):
    path = save_image(make_scene().resize((64, 48)), tmp_path / "a.jpg")
    content = path.read_bytes()
    offset = int(fraction * len(content))
    path.write_bytes(content[:offset])
    assert decode_frame(path).reason
    path.write_bytes(content[:offset] + noise + content[offset + len(noise) :])
    assert isinstance(decode_frame(path), Frame | Unreadable)


def test_oversized_image_and_fifo_are_rejected(tmp_path):
    content = bytearray(save_image(make_scene(), tmp_path / "a.jpg").read_bytes())
    for side in (12_000, 60_000):
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
        (tmp_path / "a.jpg").write_bytes(content)
        assert "megapixels" in decode_frame(tmp_path / "a.jpg").reason
    os.mkfifo(tmp_path / "b.jpg")
    assert "ordinary" in decode_frame(tmp_path / "b.jpg").reason
