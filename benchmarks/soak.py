"""Latency and resource growth with four 1080p streams and an uploading camera, over 20 minutes.

python -m benchmarks.soak

During the first fifth of the time, a card of 50,000 files is ingested as well. Needs mediamtx.
"""

import argparse
import sqlite3
import sys
import time
from collections import defaultdict
from contextlib import closing
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import NamedTuple

import av
import numpy as np
import psutil

from benchmarks.common import BYTES_PER_MEGABYTE, list_processes, start_daemon, write_card
from camtrap.config import Config
from camtrap.db.connection import DATABASE_FILE_NAME
from camtrap.services.status import get_status
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.video import RtspServer, generate_footage, write_video

TARGET_LATENCY_SECONDS = 2
TARGET_GROWTH = 0.05
STREAM_COUNT = 4
FRAME_RATE = 25
LOOP_SECONDS = 12
VISIT_START_SECONDS = 6

_UPLOAD_INTERVAL_SECONDS = 7
# A visit this close to the end of a measurement may not be stored yet, and is not counted.
_END_MARGIN_SECONDS = 5
_WARM_UP_SAMPLE_COUNT = 2
_NEW_MEDIA_QUERY = """
    SELECT rowid, camera, EXISTS (
        SELECT 1 FROM detections
        WHERE media_id = media.id AND category = 'animal' AND confidence >= ?
    )
    FROM media WHERE rowid > ?
"""

type TimesByCamera = defaultdict[str, list[float]]
"""Values of `time.monotonic()`."""


class ResourceUsage(NamedTuple):
    """The totals of the daemon and its child processes."""

    megabytes: float
    thread_count: int
    descriptor_count: int


def publish_stream(video_path: Path, url: str, visit_times: list[float]) -> None:
    """Loop a video to `url` in real time, appending to `visit_times` as each visit starts."""
    with (
        av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
        av.open(video_path) as video,
    ):
        stream = output.add_stream_from_template(video.streams.video[0])
        payloads = [
            (bytes(packet), packet.is_keyframe) for packet in video.demux(video=0) if packet.size
        ]
        time_base = video.streams.video[0].time_base
        assert time_base
        start = time.monotonic()
        for index, (payload, is_keyframe) in enumerate(cycle(payloads)):
            time.sleep(max(0, start + index / FRAME_RATE - time.monotonic()))
            if index % len(payloads) == VISIT_START_SECONDS * FRAME_RATE:
                visit_times.append(time.monotonic())
            packet = av.Packet(payload)
            packet.is_keyframe = is_keyframe
            packet.stream = stream
            packet.time_base = time_base
            packet.pts = packet.dts = round(index / FRAME_RATE / time_base)
            try:
                output.mux(packet)
            except av.FFmpegError:  # The server has been stopped.
                return


def start_streams(server: RtspServer, video_path: Path, visit_times: TimesByCamera) -> str:
    """Start publishing the streams, and return a configuration that names their cameras."""
    config_text = ""
    for index in range(STREAM_COUNT):
        camera = f"stream {index}"
        arguments = video_path, f"rtsp://127.0.0.1:{server.port}/{index}", visit_times[camera]
        Thread(target=publish_stream, args=arguments, daemon=True).start()
        config_text += f'[cameras."{camera}"]\nsource = "{server.get_url(index)}"\n'
        time.sleep(1)
    return config_text


def upload_images(directory: Path, visit_times: list[float], stop_event: Event) -> None:
    """Write an animal image periodically, appending the time of each to `visit_times`."""
    for index in count():
        image = make_scene(index, (0.1 + index % 5 / 10, *CAT_BOX[1:]))
        save_image(image, directory / f"{index}.JPG", 600 * index)
        visit_times.append(time.monotonic())
        if stop_event.wait(_UPLOAD_INTERVAL_SECONDS):
            return


def poll_detections(config: Config, detection_times: TimesByCamera, stop_event: Event) -> None:
    """Record in `detection_times` when each new image with an animal appears in the database."""
    last_row_id = 0
    with closing(sqlite3.connect(config.state / DATABASE_FILE_NAME)) as database:
        while not stop_event.wait(0.05):
            cursor = database.execute(_NEW_MEDIA_QUERY, (config.min_confidence, last_row_id))
            for row_id, camera, has_animal in cursor.fetchall():
                last_row_id = row_id
                if has_animal:
                    detection_times[camera].append(time.monotonic())


def report_latency(
    visit_times: TimesByCamera, detection_times: TimesByCamera, *, start: float, end: float
) -> bool:
    """Print the latency of the visits from `start` to `end`, and return if it meets the target.

    A visit that is not detected within one loop counts as LOOP_SECONDS.
    """
    latencies = []
    for camera, camera_visit_times in visit_times.items():
        for visit_time in camera_visit_times:
            if start < visit_time < end - _END_MARGIN_SECONDS:
                delays = [detected_at - visit_time for detected_at in detection_times[camera]]
                latencies.append(min([LOOP_SECONDS, *(delay for delay in delays if delay > 0)]))
    median, percentile_95, maximum = np.quantile(latencies, [0.5, 0.95, 1])
    print(
        f"With the card: {len(latencies)} visits, median {median:.2f} s, "
        f"95% {percentile_95:.2f}, max {maximum:.2f}"
    )
    return bool(percentile_95 < TARGET_LATENCY_SECONDS)


def measure_resources(daemon: psutil.Process) -> ResourceUsage:
    """Return the current usage. Shared memory is excluded, since it depends on other programs."""
    processes = list_processes(daemon)
    memory_infos = [process.memory_info() for process in processes]
    return ResourceUsage(
        megabytes=sum(info.rss - info.shared for info in memory_infos) / BYTES_PER_MEGABYTE,
        thread_count=sum(process.num_threads() for process in processes),
        descriptor_count=sum(process.num_fds() for process in processes),
    )


def sample_resources(
    daemon: psutil.Process, *, start: float, duration_seconds: float
) -> list[ResourceUsage]:
    """Measure and print the usage periodically, until `duration_seconds` after `start`."""
    samples = []
    while (elapsed_seconds := time.monotonic() - start) < duration_seconds:
        usage = measure_resources(daemon)
        samples.append(usage)
        print(
            f"{elapsed_seconds / 60:.0f} min: {usage.megabytes:.0f} MB, "
            f"{usage.thread_count} threads, {usage.descriptor_count} files"
        )
        time.sleep(duration_seconds / 20)
    return samples


def report_growth(samples: list[ResourceUsage]) -> bool:
    """Print the growth between the two halves of `samples`, and return if it meets the target."""
    halves = np.array_split(samples[_WARM_UP_SAMPLE_COUNT:], 2)
    early, late = (np.median(half, axis=0) for half in halves)
    print(f"Growth of memory, threads and files: {np.round(100 * (late / early - 1), 1)} %")
    return bool((late < (1 + TARGET_GROWTH) * early).all())


def run_soak_test(scratch_directory: Path, duration_seconds: float, card_file_count: int) -> bool:
    """Return whether both the latency target and the growth target are met."""
    frames = generate_footage(LOOP_SECONDS, [VISIT_START_SECONDS], FRAME_RATE, (1920, 1080))
    video_path = write_video(scratch_directory / "loop.mp4", frames, FRAME_RATE)
    staged_card = scratch_directory / "card"
    write_card(staged_card, [make_scene(), make_scene(1, CAT_BOX)], card_file_count)
    source_directory = scratch_directory / "cards"
    source_directory.mkdir()
    config = Config(state=scratch_directory / "state")
    config_path = scratch_directory / "camtrap.toml"
    visit_times: TimesByCamera = defaultdict(list)
    detection_times: TimesByCamera = defaultdict(list)
    stop_event = Event()
    server = RtspServer(scratch_directory)
    with server.play_videos():
        config_path.write_text(start_streams(server, video_path, visit_times))
        options = "--config", config_path, "--state", config.state
        with start_daemon(source_directory, *options) as daemon:
            while sum(camera.frames > 0 for camera in get_status(config).cameras) < STREAM_COUNT:
                time.sleep(1)
            upload_arguments = source_directory / "uploads", visit_times["uploads"], stop_event
            Thread(target=poll_detections, args=(config, detection_times, stop_event)).start()
            Thread(target=upload_images, args=upload_arguments).start()
            try:
                start = time.monotonic()
                inserted_card = staged_card.rename(source_directory / "card")
                time.sleep(duration_seconds / 5)
                is_latency_met = report_latency(
                    visit_times, detection_times, start=start, end=time.monotonic()
                )
                inserted_card.rename(staged_card)
                samples = sample_resources(daemon, start=start, duration_seconds=duration_seconds)
            finally:
                stop_event.set()
    for camera in get_status(config).cameras:
        print(camera.camera, camera.frames, camera.stream or "")
    is_growth_met = report_growth(samples)
    return is_latency_met and is_growth_met


def main() -> None:
    """Run the benchmark from the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--card", type=int, default=50_000, help="the number of files on the card")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch_directory:
        are_targets_met = run_soak_test(
            Path(scratch_directory), 60 * arguments.minutes, arguments.card
        )
    sys.exit(0 if are_targets_met else 1)


if __name__ == "__main__":
    main()
