"""Prepares the recording of streams: their cameras, their directories and their first scan."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from camtrap.config import Config
from camtrap.daemon.recorder import Recorder, RecorderSettings
from camtrap.daemon.scanner import Scanner
from camtrap.db.sources import list_sources
from camtrap.db.stream_names import read_stream_names
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.media import Source
from camtrap.pipeline.source_selection import Stream, get_stream_directory
from camtrap.pipeline.stream_naming import assign_cameras, rename_legacy_cameras
from camtrap.utils.progress import Progress
from camtrap.workers.supervisor import ThreadSupervisor

# Saved frames that wait for extraction may take this fraction of `stream_gigabytes` in addition.
_OVERFLOW_FRACTION = 0.1


def register_streams(
    streams: Sequence[Stream], config: Config, writer: DatabaseWriter, progress: Progress
) -> list[RecorderSettings]:
    """Store a camera name for each stream. This succeeds on a full disk, before retention runs."""
    rename_legacy_cameras(writer, config, progress, streams)
    urls = writer.run_using_reserve(assign_cameras, streams)
    names = writer.run_using_reserve(read_stream_names)
    utc_offsets = {names.resolve_name(name): offset for name, offset in config.utc_offsets.items()}
    overflow_bytes = _OVERFLOW_FRACTION * config.stream_gigabytes * 1e9
    return [
        RecorderSettings(
            camera=camera,
            url=url,
            output_directory=get_stream_directory(config.state, camera),
            use_motion_gate=config.gate,
            utc_offset=utc_offsets.get(camera),
            max_overflow_bytes=overflow_bytes / len(urls),
        )
        for camera, url in urls.items()
    ]


def list_stream_sources(
    state_directory: Path, writer: DatabaseWriter, recorders: Iterable[Recorder]
) -> list[Source]:
    """Return the image directory of each stream, whether it is recorded now or was before."""
    stored_sources = writer.run_using_reserve(list_sources)
    cameras = {source.camera for source in stored_sources if source.is_stream and source.camera}
    cameras.update(recorder.camera for recorder in recorders)
    return [
        Source(get_stream_directory(state_directory, camera), camera, is_stream=True)
        for camera in sorted(cameras)
    ]


def start_recorders(
    recorders: Iterable[Recorder], scanners: Iterable[Scanner], supervisor: ThreadSupervisor
) -> None:
    """Enqueue the images that an earlier process saved but did not read, then start recording."""
    for scanner in scanners:
        scanner.scan_source()
    for recorder in recorders:
        supervisor.start(f"recorder {recorder.camera}", recorder.run)
