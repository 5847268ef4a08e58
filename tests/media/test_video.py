import io
import struct

import av
import numpy as np
import pytest

from camtrap.domain.media import Unreadable
from camtrap.media.decoding import decode_file
from tests.support.images import make_scene
from tests.support.video import generate_footage, write_video


def test_without_the_gate_one_frame_per_second_is_sampled(tmp_path):
    _, *frames = decode_file(write_video(tmp_path / "a.mp4", generate_footage(4)), gated=False)
    assert [frame.offset_seconds for frame in frames][:4] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"creation_time": "2024-05-01T06:07:08Z"}, "2024-05-01T06:07:08"),
        (
            {"creation_time": "2024-05-01T06:07:08Z", "com.samsung.android.utc_offset": "+0800"},
            "2024-05-01T14:07:08+08:00",
        ),
        (
            {"com.apple.quicktime.creationdate": "2024-05-01T06:07:08-0700"},
            "2024-05-01T06:07:08-07:00",
        ),
    ],
)
def test_video_time_is_utc_only_if_the_file_gives_an_offset(tmp_path, metadata, expected):
    media, *_ = decode_file(write_video(tmp_path / "a.mp4", generate_footage(1), **metadata))
    assert media.tags.capture_time.timestamp.isoformat() == expected


@pytest.mark.parametrize("idit_value", [b"Wed May 01 06:07:08 2024\n\0", b"2024/05/01 06:07:08\0"])
def test_an_avi_gives_its_idit_time(tmp_path, idit_value):
    content = bytearray(write_video(tmp_path / "a.avi", generate_footage(1)).read_bytes())
    offset = content.index(b"JUNK")
    [junk_size] = struct.unpack_from("<I", content, offset + 4)
    junk_header = struct.pack("<4sI", b"JUNK", junk_size - len(idit_value) - 8)
    chunks = struct.pack("<4sI", b"IDIT", len(idit_value)) + idit_value + junk_header
    content[offset : offset + len(chunks)] = chunks
    (tmp_path / "a.avi").write_bytes(content)
    media, *_ = decode_file(tmp_path / "a.avi")
    assert media.tags.capture_time.timestamp.isoformat() == "2024-05-01T06:07:08"


def test_rotated_video_is_decoded_upright(tmp_path):
    [upright] = generate_footage(0.2, visits=[0])
    path = write_video(tmp_path / "a.mp4", [upright.rotate(-90, expand=True)], rotation=90)
    media, frame = decode_file(path)
    assert (media.width, media.height) == upright.size
    assert np.abs(frame.pixels.astype(int) - upright).mean() < 10


def test_an_avi_whose_pixel_format_changes_is_read(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        stream = container.add_stream("mjpeg", 1)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 640, 480, "yuvj420p"
        for number, (mode, sampling) in enumerate([("RGB", 2), ("RGB", 1), ("L", 0), ("RGB", 0)]):
            make_scene(number).convert(mode).save(
                jpeg := io.BytesIO(), "JPEG", subsampling=sampling
            )
            packet = av.Packet(jpeg.getvalue())
            packet.stream, packet.pts, packet.dts = stream, number, number
            container.mux(packet)
    _, *frames = decode_file(tmp_path / "a.avi", gated=False)
    assert [frame.pixels.shape for frame in frames] == [(480, 640, 3)] * 4


def test_empty_video_or_renamed_playlist_is_unreadable(tmp_path):
    content = write_video(tmp_path / "complete.avi", generate_footage(1)).read_bytes()
    playlist = b"ffconcat version 1.0\nfile complete.avi\n"
    for damaged in (content[: content.index(b"movi") + 4], b"no video", playlist):
        (tmp_path / "a.avi").write_bytes(damaged)
        *_, last = decode_file(tmp_path / "a.avi")
        assert isinstance(last, Unreadable)
        assert not last.retry


def test_video_over_a_limit_is_rejected(tmp_path):
    content = write_video(tmp_path / "a.asf", generate_footage(1)).read_bytes()
    oversized = content.replace(struct.pack("<2I", 640, 480), struct.pack("<2I", 12_000, 12_000))
    (tmp_path / "a.asf").write_bytes(oversized)
    assert isinstance(next(decode_file(tmp_path / "a.asf")), Unreadable)
    content = write_video(tmp_path / "b.avi", generate_footage(1)).read_bytes()
    offset = content.index(b"strh") + 28
    (tmp_path / "b.avi").write_bytes(
        content[:offset] + struct.pack("<2I", 7200, 1) + content[offset + 8 :]
    )
    assert "hours" in next(decode_file(tmp_path / "b.avi")).reason
