"""The arguments and options that several commands share, and the loading of their values."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from camtrap.cli.log_setup import apply_log_config
from camtrap.domain.options import Context, Device

if TYPE_CHECKING:
    from camtrap.config import Config

SourcesArgument = Annotated[
    list[str] | None,
    Argument(
        metavar="[SOURCE]...",
        help="Folders, or rtsp:// addresses for `serve`. Default: the folders used before.",
    ),
]
StateOption = Annotated[
    Path | None,
    Option("--state", metavar="DIR", help="Where results are kept. Default: your data folder."),
]
ConfigOption = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A settings file like camtrap.toml.")
]
ContextOption = Annotated[
    Context | None,
    Option(
        "--context",
        case_sensitive=False,
        help="Which of a camera's other frames to use. Default: as before, or full.",
    ),
]
DeviceOption = Annotated[
    Device | None,
    Option("--device", case_sensitive=False, help="Default: auto. `reference` is plain PyTorch."),
]
CameraOption = Annotated[
    str | None,
    Option(
        "--camera",
        metavar="NAME",
        help="The one camera of every SOURCE, or a pattern such as {site}/{camera}/**.",
    ),
]
WeightsOption = Annotated[
    Path | None,
    Option(
        "--weights", metavar="FILE", help="Heads from `camtrap train`, in place of the shipped."
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]


def load_cli_config(config_path: Path | None, **overrides: object) -> Config:
    """Load the configuration, with the command line's `overrides`, and start the log file."""
    from camtrap.config import load_config  # Deferred, so that --help does not import pydantic.

    config = load_config(config_path, **overrides)
    apply_log_config(config)
    return config
