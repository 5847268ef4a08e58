"""Decides which directories and streams a run covers, and checks them before the model loads."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from camtrap.config import Config, parse_source
from camtrap.db.connection import open_for_reading
from camtrap.db.sources import list_sources
from camtrap.db.state_paths import STREAMS_DIRECTORY
from camtrap.domain.media import Source
from camtrap.errors import CamtrapError
from camtrap.sources.path_patterns import PathPattern, is_pattern
from camtrap.utils.text import escape_undecodable
from camtrap.utils.urls import StreamUrl, expand_variables

_MAX_SLUG_LENGTH = 60


@dataclass(frozen=True)
class Stream:
    """A stream that the user asked to record."""

    camera: str | None
    """The name that the user gave it, if any."""
    url: StreamUrl


@dataclass(frozen=True)
class SourceSelection:
    """The sources of one run."""

    directories: list[Source]
    streams: list[Stream]


def resolve_sources(
    arguments: list[str], camera: str | None, config: Config, *, serving: bool = False
) -> SourceSelection:
    """Return the sources in `arguments` and `config`, or if there are none, the stored directories.

    Args:
        arguments: The command's SOURCE arguments.
        camera: The value of `--camera`, a name or a pattern for `arguments`.
        config: The settings.
        serving: Whether streams are recorded, and a stored directory may be unavailable.

    Raises:
        CamtrapError: If a source, a camera pattern or an environment variable is unusable.
    """
    requested_cameras = _parse_arguments(arguments, camera, config)
    named_cameras = {
        settings.source: name for name, settings in config.cameras.items() if settings.source
    }
    cameras_by_source = (
        dict.fromkeys(config.sources, config.camera)
        | dict.fromkeys(named_cameras)
        | requested_cameras
    )
    streams = [
        _build_stream(source, named_cameras.get(source, name))
        for source, name in cameras_by_source.items()
        if isinstance(source, StreamUrl)
    ]
    if not serving and any(isinstance(source, StreamUrl) for source in requested_cameras):
        raise CamtrapError("a stream never ends, so `run` cannot finish it: use `serve`")
    _check_distinct_cameras(streams)
    recorded_streams = streams if serving else []
    _check_environment_variables(recorded_streams, config)
    cameras_by_directory = {
        source: name for source, name in cameras_by_source.items() if isinstance(source, Path)
    }
    directories = _select_directories(
        cameras_by_directory, config.state, has_streams=bool(streams), serving=serving
    )
    return SourceSelection(directories, recorded_streams)


def get_stream_directory(state_directory: Path, camera: str) -> Path:
    """Return the directory of a stream's saved images. A checksum keeps similar names apart."""
    slug = re.sub(r"[^A-Za-z0-9]+", "-", camera).strip("-")[:_MAX_SLUG_LENGTH]
    return state_directory / STREAMS_DIRECTORY / f"{slug}-{crc32(camera.encode()):08x}"


def _parse_arguments(
    arguments: list[str], camera: str | None, config: Config
) -> dict[Path | StreamUrl, str | None]:
    """Return the camera name or pattern of each source in `arguments`."""
    if camera is not None and not (camera.strip() and arguments):
        raise CamtrapError("--camera needs a name or a pattern, and a SOURCE to give it to")
    camera = escape_undecodable(camera.strip()) if camera else config.camera
    for name in (camera, config.camera):
        if name and is_pattern(name):
            PathPattern(name)  # Raises if the pattern is invalid.
    try:
        return {parse_source(argument): camera for argument in arguments}
    except ValueError as error:
        raise CamtrapError(f"SOURCE: {error}") from error


def _build_stream(address: StreamUrl, name: str | None) -> Stream:
    if name and "://" in name:
        raise CamtrapError(
            f"the camera name of the stream at {address.host} must not be an address"
        )
    return Stream(name if name and not is_pattern(name) else None, address)


def _check_distinct_cameras(streams: Sequence[Stream]) -> None:
    camera_keys = set[str]()
    for stream in streams:
        key = stream.camera or stream.url.identity
        if key in camera_keys:
            raise CamtrapError(
                f"two streams would be the camera {stream.camera or stream.url.host}: "
                'name each in [cameras."NAME"]'
            )
        camera_keys.add(key)


def _check_environment_variables(streams: Sequence[Stream], config: Config) -> None:
    """Raise CamtrapError if an address refers to a variable that is not set."""
    for stream in streams:
        stream.url.get_url_with_credentials()
    if config.alerts:
        expand_variables(config.alerts.webhook)


def _select_directories(
    cameras_by_directory: Mapping[Path, str | None],
    state_directory: Path,
    *,
    has_streams: bool,
    serving: bool,
) -> list[Source]:
    with open_for_reading(state_directory) as connection:
        stored_sources = list_sources(connection) if connection else []
    stored_sources = [source for source in stored_sources if not source.is_stream]
    stored_directories = {source.directory for source in stored_sources}
    for directory in cameras_by_directory:
        # `serve` must start although a share that it has scanned before is down.
        may_be_unavailable = serving and directory in stored_directories
        if not (directory.is_dir() or may_be_unavailable):
            problem = "is a file: give its folder" if directory.exists() else "does not exist"
            raise CamtrapError(f"{directory} {problem}")
    # A directory inside another source is covered by that source's scan.
    sources = [
        Source(directory, camera)
        for directory, camera in cameras_by_directory.items()
        if cameras_by_directory.keys().isdisjoint(directory.parents)
    ]
    if not sources and not has_streams:
        if not stored_sources:
            raise CamtrapError(
                f"give a folder of pictures or a stream: {state_directory} remembers none"
            )
        sources = stored_sources
    for source in sources:
        if state_directory.is_relative_to(source.directory):
            raise CamtrapError(
                f"the state folder {state_directory} is inside {source.directory}, "
                "which camtrap only reads: give another --state"
            )
    return sources
