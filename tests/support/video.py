"""Videos and RTSP streams, made from the synthetic images."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import av
import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.support.images import CAT_BOX, backdate_file, make_background, paste_cat

_CODECS = {".avi": ("mjpeg", "yuvj420p"), ".asf": ("wmv2", "yuv420p")}


def generate_footage(seconds, visits=(), rate=5, size=(640, 480), seed=0):
    """Yield noisy frames, which a cat crosses for two seconds from each time in `visits`."""
    random = np.random.default_rng(seed)
    background = make_background().filter(ImageFilter.GaussianBlur(1))
    width, height = size
    for frame_number in range(round(seconds * rate)):
        image = background
        for visit_start in visits:
            elapsed_seconds = frame_number / rate - visit_start
            if 0 <= elapsed_seconds < 2:
                image = paste_cat(background, (0.1 + 0.2 * elapsed_seconds, *CAT_BOX[1:]))
        noise = random.integers(-3, 4, (height, width, 1))
        pixels = np.asarray(image.resize(size)) + noise
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_video(path, images, rate=5, rotation=0, **metadata):
    """Encode `images` into a backdated video, with a codec that is typical for its extension."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec, pixel_format = _CODECS.get(path.suffix.lower(), ("libx264", "yuv420p"))
    container_options = {"movflags": "use_metadata_tags"} if metadata else {}
    codec_options = {"preset": "ultrafast", "g": str(rate)} if codec == "libx264" else {}
    with av.open(str(path), "w", container_options=container_options) as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, rate, codec_options)
        stream.cctx.pix_fmt = pixel_format
        stream.cctx.bit_rate = 3_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            if index == 0:
                stream.cctx.width, stream.cctx.height = image.size
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return backdate_file(path)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _start_silent_process(*command):
    null_streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(list(map(str, command)), **null_streams) as process:
        try:
            yield process
        finally:
            process.kill()


class RtspServer:
    """mediamtx on loopback, with ffmpeg as each camera. Reading requires the password."""

    PASSWORD = "p@ss#w0rd!"

    def __init__(self, directory):
        if not (shutil.which("mediamtx") and shutil.which("ffmpeg")):
            pytest.skip("needs mediamtx and ffmpeg")
        self.port = find_free_port()
        self._config_path = directory / "mediamtx.yml"
        disabled_protocols = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
        self._config_path.write_text(
            f"{disabled_protocols}rtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\n"
            "readTimeout: 100s\npaths: {all_others: {}}\nauthInternalUsers:\n"
            "- {user: any, permissions: [{action: publish}]}\n"
            f'- {{user: viewer, pass: "{self.PASSWORD}", permissions: [{{action: read}}]}}\n'
        )

    def get_url(self, name, password=PASSWORD):
        return f"rtsp://viewer:{password}@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def play_videos(self, **videos):
        """Publish each video in a loop under its keyword, and yield the ffmpeg processes."""
        with ExitStack() as stack:
            server = stack.enter_context(_start_silent_process("mediamtx", self._config_path))
            while not self._is_listening():
                assert server.poll() is None
                time.sleep(0.05)
            yield [
                stack.enter_context(self.publish_video(name, path)) for name, path in videos.items()
            ]

    def publish_video(self, name, video_path):
        return _start_silent_process(
            *("ffmpeg", "-re", "-stream_loop", -1, "-i", video_path, "-c", "copy", "-f", "rtsp"),
            *("-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self.port}/{name}"),
        )

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
