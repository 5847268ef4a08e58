"""Names the camera of each stream without revealing the path or query of its address."""

from collections.abc import Sequence
from pathlib import Path

from camtrap.config import Config
from camtrap.db.connection import Connection
from camtrap.db.sources import list_sources, move_source
from camtrap.db.state_paths import STREAMS_DIRECTORY
from camtrap.db.stream_names import (
    has_stream_names,
    is_purge_pending,
    purge_free_pages,
    read_stream_names,
    rename_cameras,
    replace_stored_text,
    write_stream_names,
)
from camtrap.db.writer import DatabaseWriter
from camtrap.pipeline.source_selection import Stream, get_stream_directory
from camtrap.utils.progress import Progress
from camtrap.utils.urls import StreamUrl, find_legacy_host


def assign_cameras(connection: Connection, streams: Sequence[Stream]) -> dict[str, StreamUrl]:
    """Return the address of each of `streams` by the name of its camera."""
    names = read_stream_names(connection)
    addresses = {}
    for stream in streams:
        address = stream.url
        if stream.camera:
            camera = names.resolve_name(stream.camera)
        else:
            camera = names.assign_name(address.host, address.identity, address.legacy_name)
        addresses[camera] = address
    write_stream_names(connection, names)
    return addresses


def rename_legacy_cameras(
    writer: DatabaseWriter, config: Config, progress: Progress, streams: Sequence[Stream] = ()
) -> dict[str, str]:
    """Rename the cameras that releases up to 0.3.0 named after the path of an address.

    The caller holds the write lock. An interrupted call is completed by the next one.

    Returns:
        The new name for each old one.
    """
    new_names = writer.run_using_reserve(_rename_in_database, config, streams)
    for camera in new_names.values():
        progress.report_message(
            f"A stream camera that was named after its address is now called {camera}. "
            f"Backups, exports and {config.state / 'camtrap.schema-*.sqlite'} keep the old name."
        )
    _rename_stream_directories(writer, config.state)
    if writer.run_using_reserve(is_purge_pending):
        writer.run_using_reserve(purge_free_pages)
    return new_names


def _rename_stream_directories(writer: DatabaseWriter, state_directory: Path) -> None:
    """Move each stream's saved images to the directory that is named after its current camera."""
    for source in writer.run_using_reserve(list_sources):
        if not (source.is_stream and source.camera):
            continue
        new_directory = get_stream_directory(state_directory, source.camera)
        if source.directory == new_directory:
            continue
        old_directory = state_directory / STREAMS_DIRECTORY / source.directory.name
        if old_directory.is_dir() and not new_directory.exists():
            old_directory.rename(new_directory)
        writer.run_using_reserve(_record_move, source.directory, new_directory)


def _rename_in_database(
    connection: Connection, config: Config, streams: Sequence[Stream]
) -> dict[str, str]:
    is_legacy_state = not has_stream_names(connection)
    names = read_stream_names(connection)
    new_names = {}
    hosts = {stream.url.legacy_name: stream.url.host for stream in streams}
    chosen_by_user = {stream.camera for stream in streams}
    chosen_by_user.update(name for name, camera in config.cameras.items() if camera.source)
    for source in list_sources(connection):
        if not (source.is_stream and source.camera) or source.camera in chosen_by_user:
            continue
        host = hosts.get(source.camera)
        if not host and is_legacy_state:
            host = find_legacy_host(source.camera)
        if host and (name := names.add_legacy_name(host, source.camera)) != source.camera:
            new_names[source.camera] = name
    if new_names:
        rename_cameras(connection, new_names)
    write_stream_names(connection, names)
    return new_names


def _record_move(connection: Connection, old_directory: Path, directory: Path) -> None:
    move_source(connection, old_directory, directory)
    replace_stored_text(connection, {old_directory.name: directory.name})
