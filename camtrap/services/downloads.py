"""Writes an export as one temporary file, for a client to download."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from camtrap.analysis.options import ExportOptions
from camtrap.config import Config
from camtrap.domain.options import ExportKind
from camtrap.exporters.registry import DIRECTORY_EXPORTS
from camtrap.services.exports import export_survey
from camtrap.utils.files import list_files
from camtrap.utils.progress import Progress

_DEFAULT_SUFFIX = ".csv"
_SUFFIXES = {
    ExportKind.MEGADETECTOR: ".json",
    ExportKind.REPORT: ".html",
    ExportKind.MODEL: ".safetensors",
}


class Download(NamedTuple):
    """A temporary file. The caller must call `cleanup` once it has been sent."""

    path: Path
    cleanup: Callable[[], None]


def create_download(
    config: Config, kind: ExportKind, options: ExportOptions, *, include_provenance: bool
) -> Download:
    """Export to a temporary file, which is a ZIP for a directory or with `include_provenance`."""
    scratch = TemporaryDirectory(prefix=".download-", dir=config.state)
    try:
        export_directory = Path(scratch.name, "export")
        export_directory.mkdir()
        is_directory = kind in DIRECTORY_EXPORTS
        suffix = "" if is_directory else _SUFFIXES.get(kind, _DEFAULT_SUFFIX)
        path = export_directory / f"{kind}{suffix}"
        export_survey(kind, path, config, options, Progress())
        if is_directory or include_provenance:
            path = Path(scratch.name, f"{kind}.zip")
            compression = ZIP_STORED if kind is ExportKind.IMAGES else ZIP_DEFLATED
            with ZipFile(path, "w", compression, compresslevel=1) as archive:
                for name in sorted(list_files(export_directory)):
                    archive.write(export_directory / name, name)
    except BaseException:
        scratch.cleanup()
        raise
    return Download(path, scratch.cleanup)
