"""Synthetic SD cards, camtrap subprocesses and an API client, shared by the benchmarks."""

import io
import json
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

import psutil
from PIL import ExifTags, Image

CAMTRAP = [sys.executable, "-m", "camtrap"]
JPEG_PATTERN = "*.[jJ][pP][gG]"
BURST_LENGTH = 3
BYTES_PER_MEGABYTE = 1e6

_BURST_INTERVAL = timedelta(minutes=40)
_CARD_START = datetime(2020, 1, 1)
_FILES_PER_DIRECTORY = 9999
_JPEG_END_MARKER = b"\xff\xd9"


class ProcessUsage(NamedTuple):
    """The wall-clock time and the peak resident memory of a finished process."""

    seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_megabytes:.0f} MB"


def compute_capture_time(start: datetime, image_index: int) -> datetime:
    """Return the time of an image on a camera that takes a burst of three every 40 minutes."""
    burst_index, index_in_burst = divmod(image_index, BURST_LENGTH)
    return start + burst_index * _BURST_INTERVAL + timedelta(seconds=index_in_burst)


def write_card(
    directory: Path,
    scenes: Iterable[Image.Image],
    file_count: int,
    *,
    first_index: int = 0,
    quality: int = 50,
) -> None:
    """Write `file_count` JPEGs that cycle through `scenes`, each with a unique content hash.

    Args:
        directory: The root of the card, under which DCIM is created.
        scenes: The images, each of which is encoded once.
        file_count: The number of files to write.
        first_index: Determines the name, capture time and content hash of the first file.
        quality: The JPEG quality.
    """
    placeholder_time = _format_exif_time(_CARD_START)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = placeholder_time
    templates = []
    for scene in scenes:
        buffer = io.BytesIO()
        scene.save(buffer, "JPEG", exif=exif, quality=quality)
        templates.append(buffer.getvalue().removesuffix(_JPEG_END_MARKER))
    for index in range(first_index, first_index + file_count):
        capture_time = _format_exif_time(compute_capture_time(_CARD_START, index))
        template = templates[index % len(templates)]
        content = template.replace(placeholder_time.encode(), capture_time.encode())
        directory_index, file_index = divmod(index, _FILES_PER_DIRECTORY)
        path = directory / f"DCIM/{100 + directory_index}RECNX/IMG_{file_index + 1:04}.JPG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content + str(index).encode() + _JPEG_END_MARKER)


def _format_exif_time(timestamp: datetime) -> str:
    return f"{timestamp:%Y:%m:%d %H:%M:%S}"


def write_field_sheet(directory: Path, cameras: Iterable[str]) -> Path:
    """Write a sheet with the coordinates and UTC offsets that exports require; return its path."""
    path = directory / "sheet.csv"
    rows = "".join(f"{camera},1,1,0\n" for camera in cameras)
    path.write_text(f"camera,latitude,longitude,utc_offset\n{rows}")
    return path


class ApiClient:
    """A client of a running `camtrap serve`. Each `path` is relative to /api/."""

    def __init__(self, base_url: str, process: psutil.Process) -> None:
        self._base_url = base_url
        self._process = process

    @property
    def server_megabytes(self) -> float:
        """The resident memory of the server's main process."""
        return self._process.memory_info().rss / BYTES_PER_MEGABYTE

    def get_json(self, path: str) -> Any:
        """Return the decoded response to a GET request."""
        return json.loads(self._send_request(path, "GET"))

    def wait_until_ready(self, path: str) -> Any:
        """Poll `path` until its `ready` field is true, and return that response."""
        while not (response := self.get_json(path))["ready"]:
            time.sleep(0.1)
        return response

    def post_json(self, path: str, body: object) -> Any:
        """Return the decoded response to a POST request."""
        return json.loads(self._send_request(path, "POST", json.dumps(body).encode()))

    def time_request(self, path: str, method: str = "GET") -> float:
        """Return the seconds until the response has been read completely."""
        start = time.perf_counter()
        self._send_request(path, method)
        return time.perf_counter() - start

    def _send_request(self, path: str, method: str, body: bytes | None = None) -> bytes:
        headers = {"Content-Type": "application/json"}
        request = Request(f"{self._base_url}api/{path}", body, headers, method=method)
        with build_opener(ProxyHandler({})).open(request) as response:
            return bytes(response.read())


@contextmanager
def start_daemon(*arguments: object) -> Iterator[psutil.Process]:
    """Run `camtrap serve` with `arguments` until the context exits."""
    with subprocess.Popen([*CAMTRAP, "serve", *map(str, arguments)]) as daemon:
        try:
            yield psutil.Process(daemon.pid)
        finally:
            daemon.terminate()


@contextmanager
def start_api_server(*arguments: object) -> Iterator[ApiClient]:
    """Run `camtrap serve` on a free port, and yield a client once its model has loaded."""
    command = [*CAMTRAP, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        assert daemon.stdout
        try:
            base_url = wait_for_line(daemon.stdout, "Page:").split()[1]
            wait_for_line(daemon.stdout, "Watching")
            yield ApiClient(base_url, psutil.Process(daemon.pid))
        finally:
            daemon.terminate()


def wait_for_line(output: Iterable[str], prefix: str) -> str:
    """Return the next line of `output` that starts with `prefix`, or exit if there is none."""
    for line in output:
        if line.startswith(prefix):
            return line
    sys.exit(f"camtrap exited before printing a line that starts with {prefix!r}")


def measure_command(*arguments: object, program: Sequence[str] = CAMTRAP) -> ProcessUsage:
    """Run `program` with `arguments` and return its usage, including startup. Exit if it fails."""
    command = [*program, *map(str, arguments)]
    peak_bytes = 0
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        # Memory is sampled because a child's ru_maxrss starts from that of its parent.
        while child.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, psutil.Process(child.pid).memory_info().rss)
            time.sleep(0.02)
    if child.returncode:
        sys.exit(f"{command} failed with exit status {child.returncode}")
    return ProcessUsage(time.perf_counter() - start, peak_bytes / BYTES_PER_MEGABYTE)


def list_processes(parent: psutil.Process) -> list[psutil.Process]:
    """Return `parent` and its direct children."""
    return [parent, *parent.children()]
