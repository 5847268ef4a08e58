"""The settings of camtrap.toml, as pydantic models.

Field names are the file's keys, which are a released format.
"""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationError,
    ValidationInfo,
)

from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.domain.options import AlertRule, Context, DateOrder, Device
from camtrap.errors import CamtrapError, format_validation_error
from camtrap.utils.text import normalize_name
from camtrap.utils.time import parse_utc_offset
from camtrap.utils.urls import StreamUrl

# Also matches a mistyped URL, so that its password is not repeated as a missing directory.
_URL_PREFIX = re.compile(r"\s*(\w\w+://|rtsps?:|[^\s/\\:]{2,}:\S+@)", re.IGNORECASE)
# An error never repeats the value of one of these keys, or a value that may be part of a URL.
_SECRET_KEYS = frozenset(("sources", "source", "webhook"))
_URL_SYNTAX = re.compile(r"[/@?=]|rtsps?:", re.IGNORECASE)
_MAX_VALUE_LENGTH = 80


def parse_source(text: str | Path, base_directory: Path = Path()) -> Path | StreamUrl:
    """Parse a stream URL, or a path relative to `base_directory`. Raise ValueError if invalid."""
    if _URL_PREFIX.match(str(text)):
        return StreamUrl.parse(str(text))
    return _resolve_path(text, base_directory)


def _resolve_path(text: object, base_directory: Path) -> Path:
    if not isinstance(text, str | Path) or not str(text).strip() or _URL_PREFIX.match(str(text)):
        raise ValueError("must be a path")
    return (base_directory / Path(text).expanduser()).resolve()


def _validate_path(value: Any, info: ValidationInfo) -> Path:
    return _resolve_path(value, info.context or Path())


def _validate_source(value: Any, info: ValidationInfo) -> Path | StreamUrl:
    return parse_source(value, info.context or Path())


def _validate_webhook(text: str) -> str:
    url = text.strip()
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url, re.IGNORECASE):
        raise ValueError(
            "must be an http:// or https:// address, with no user name before its host"
        )
    return url


def _split_commas(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


def _normalize_choice(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


_Path = Annotated[Path, BeforeValidator(_validate_path)]
_Source = Annotated[Path | StreamUrl, PlainValidator(_validate_source)]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Date = Annotated[str, BeforeValidator(str)]
_Positive = Annotated[float, Field(gt=0, le=1e6)]
_Polygon = Annotated[list[tuple[_Fraction, _Fraction]], Field(min_length=3)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DeploymentConfig(_Table):
    """One of `[[cameras.NAME.deployments]]`."""

    station: _Name | None = None
    start: _Date | None = None
    end: _Date | None = None
    problems: list[tuple[_Date, _Date]] = []
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    utc_offset: Annotated[str, BeforeValidator(parse_utc_offset)] | None = None


class CameraConfig(DeploymentConfig):
    """`[cameras.NAME]`. Its deployment keys are the defaults of its `deployments`."""

    source: _Source | None = None
    deployments: list[DeploymentConfig] = []
    zones: dict[_Name, _Polygon] = {}


class AlertConfig(_Table):
    """`[alerts]`: which detections are sent to which webhook."""

    webhook: Annotated[str, AfterValidator(_validate_webhook)] = Field(repr=False)
    on: Annotated[list[_Name], BeforeValidator(_split_commas)] = ["animal"]
    min_confidence: _Fraction | None = None
    event_minutes: _Positive = 30


class ProjectConfig(_Table):
    """`[project]`: metadata for Camtrap DP and the report."""

    title: _Name | None = None
    contact: _Name | None = None
    sampling_design: (
        Literal[
            "simpleRandom",
            "systematicRandom",
            "clusteredRandom",
            "experimental",
            "targeted",
            "opportunistic",
        ]
        | None
    ) = None


class Config(_Table):
    """The top level of camtrap.toml. The file of that name in the repository explains each key."""

    sources: list[_Source] = []
    camera: _Name | None = None
    file_times: bool = False
    state: _Path = Field(
        default_factory=lambda: platformdirs.user_data_path("camtrap", appauthor=False).resolve()
    )
    context: Annotated[Context, BeforeValidator(_normalize_choice)] | None = None
    device: Annotated[Device, BeforeValidator(_normalize_choice)] = Device.AUTO
    min_confidence: _Fraction = DEFAULT_THRESHOLD
    rescan_seconds: _Positive = 300
    settle_after_seconds: _Positive = 30
    gate: bool = True
    stream_gigabytes: _Positive = 10
    silent_after_hours: _Positive = 72
    backbone: _Path | None = None
    weights: _Path | None = None
    word_model: _Name | None = None
    hosts: list[_Name] = []
    deployments: _Path | None = None
    date_order: Annotated[DateOrder, BeforeValidator(_normalize_choice)] | None = None
    project: ProjectConfig = ProjectConfig()
    alerts: AlertConfig | None = None
    cameras: dict[_Name, CameraConfig] = {}

    @property
    def camera_directories(self) -> dict[Path, str]:
        """The name of each camera whose `source` is a directory, by that directory."""
        return {
            camera.source: name
            for name, camera in self.cameras.items()
            if isinstance(camera.source, Path)
        }

    @property
    def alert_rule(self) -> AlertRule | None:
        """`alerts` with its defaults resolved, or None if there is no such table."""
        if not (alerts := self.alerts):
            return None
        threshold = self.min_confidence if alerts.min_confidence is None else alerts.min_confidence
        return AlertRule(
            subjects=frozenset(map(normalize_name, alerts.on)),
            min_confidence=threshold,
            gap_seconds=60 * alerts.event_minutes,
            word_model=self.word_model,
        )

    @property
    def utc_offsets(self) -> dict[str, str]:
        """The `utc_offset` of each camera that has one, by camera name."""
        return {
            name: camera.utc_offset for name, camera in self.cameras.items() if camera.utc_offset
        }


def load_config(file: Path | None = None, **overrides: Any) -> Config:
    """Return the settings in `file`, or the defaults, with each of `overrides` that is not None.

    Paths in `file` are relative to its directory, and those in `overrides` to the current one.

    Raises:
        CamtrapError: If a setting is unknown or invalid.
    """
    config = _read_config_file(file) if file else Config()
    overrides = {key: value for key, value in overrides.items() if value is not None}
    try:
        validated = Config(**overrides)
    except ValidationError as error:
        raise CamtrapError(_format_setting_error(error)) from None
    return config.model_copy(update={key: getattr(validated, key) for key in overrides})


def _read_config_file(file: Path) -> Config:
    try:
        text = file.read_text(encoding="utf-8-sig")
        return Config.model_validate(tomllib.loads(text), context=file.parent)
    except UnicodeDecodeError as error:
        raise CamtrapError(f"{file}: {format_validation_error(error)}") from error
    except tomllib.TOMLDecodeError as error:
        hint = "; put Windows paths in 'single quotes'" if "\\" in text else ""
        raise CamtrapError(f"{file}: {error}{hint}") from error
    except ValidationError as error:
        # Not chained, because pydantic's message repeats every value, and tracebacks are logged.
        raise CamtrapError(f"{file}: {_format_setting_error(error)}") from None


def _format_setting_error(error: ValidationError) -> str:
    """Name the first invalid setting, and its value unless that could hold credentials."""
    message = format_validation_error(error)
    details = error.errors()[0]
    value = details["input"]
    may_be_secret = (
        details["type"] == "extra_forbidden"
        or not _SECRET_KEYS.isdisjoint(details["loc"])
        or not isinstance(value, str | int | float)
        or _URL_SYNTAX.search(str(value))
    )
    return message if may_be_secret else f"{message}, got {value!r:.{_MAX_VALUE_LENGTH}}"
