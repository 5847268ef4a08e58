"""Typed access to the `settings` table, in which a state stores values about itself.

Each key of the table is named here and nowhere else. Other packages use the records and their
`read_*` and `write_*` functions. The modules of this package also use the `Setting` constants.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from sqlalchemy import Connection, bindparam, select
from sqlalchemy.dialects.sqlite import insert

from camtrap.db.schema import settings
from camtrap.domain.options import Context

_SELECT_VALUE = select(settings.c.value).filter_by(name=bindparam("key"))
_REPLACE_VALUE = insert(settings).prefix_with("OR REPLACE")


@dataclass(frozen=True)
class Setting[T]:
    """One row of the table, whose JSON value has the type `T`."""

    key: str
    create_default: Callable[[], T]

    def read_value(self, connection: Connection) -> T:
        """Return the stored value, or the default if the row is absent or null."""
        value: T | None = connection.scalar(_SELECT_VALUE, {"key": self.key})
        return self.create_default() if value is None else value

    def write_value(self, connection: Connection, value: T) -> None:
        """Insert or replace the row."""
        connection.execute(_REPLACE_VALUE, {"name": self.key, "value": value})


# Configuration: how the stored results were computed.


class WindowSettings(NamedTuple):
    """The extent of the memory that stage 2 attends to, as in `memory_store.ContextWindow`."""

    include_future: bool
    short_term_seconds: int | None
    long_term_seconds: int


@dataclass(frozen=True)
class ScoringSettings:
    """What the stored scores depend on. A change to any field invalidates every camera-day.

    The defaults describe a state that has had no run.
    """

    context: Context = Context.FULL
    first_stage_version: str = ""
    second_stage_version: str = ""
    window: WindowSettings | None = None


@dataclass(frozen=True)
class RunSettings:
    """Options of the latest run that do not affect the stored scores."""

    runtime_name: str | None = None
    min_confidence: float | None = None


class _StoredWindow(TypedDict):
    future: bool
    short_term: int | None
    long_term: int


_CONTEXT = Setting[str]("context", lambda: Context.FULL)
_FIRST_STAGE_VERSION = Setting[str]("first_stage", str)
_SECOND_STAGE_VERSION = Setting[str]("second_stage", str)
_WINDOW = Setting[_StoredWindow | None]("reach", lambda: None)
_RUNTIME_NAME = Setting[str | None]("runtime", lambda: None)
_MIN_CONFIDENCE = Setting[float | None]("threshold", lambda: None)


def read_scoring_settings(connection: Connection) -> ScoringSettings:
    """Return the settings with which the stored scores were computed."""
    window = None
    if stored := _WINDOW.read_value(connection):
        window = WindowSettings(
            include_future=stored["future"],
            short_term_seconds=stored["short_term"],
            long_term_seconds=stored["long_term"],
        )
    return ScoringSettings(
        context=Context(_CONTEXT.read_value(connection)),
        first_stage_version=_FIRST_STAGE_VERSION.read_value(connection),
        second_stage_version=_SECOND_STAGE_VERSION.read_value(connection),
        window=window,
    )


def write_scoring_settings(connection: Connection, scoring: ScoringSettings) -> None:
    """Store `scoring`. The caller invalidates the scores if it differs from the stored record."""
    stored_window = None
    if window := scoring.window:
        stored_window = _StoredWindow(
            future=window.include_future,
            short_term=window.short_term_seconds,
            long_term=window.long_term_seconds,
        )
    _CONTEXT.write_value(connection, scoring.context)
    _FIRST_STAGE_VERSION.write_value(connection, scoring.first_stage_version)
    _SECOND_STAGE_VERSION.write_value(connection, scoring.second_stage_version)
    _WINDOW.write_value(connection, stored_window)


def read_run_settings(connection: Connection) -> RunSettings:
    """Return the options of the latest run. Each is None if there has been no run."""
    return RunSettings(
        runtime_name=_RUNTIME_NAME.read_value(connection),
        min_confidence=_MIN_CONFIDENCE.read_value(connection),
    )


def write_run_settings(connection: Connection, run: RunSettings) -> None:
    """Store the options of the run that is starting."""
    _RUNTIME_NAME.write_value(connection, run.runtime_name)
    _MIN_CONFIDENCE.write_value(connection, run.min_confidence)


# Activity: what the daemon publishes to other processes.


@dataclass(frozen=True)
class DaemonActivity:
    """The daemon's latest report. Only `backlog` remains valid once the daemon has stopped."""

    backlog: Mapping[str, int] = field(default_factory=dict)
    """The number of files that were discovered but not yet read, by camera."""
    files_per_minute: int = 0
    problems: list[str] = field(default_factory=list)
    stream_errors: Mapping[str, str | None] = field(default_factory=dict)
    """For each stream camera, why it delivers no frames, or None if it does."""


_ACTIVITY = Setting[dict[str, Any]]("activity", dict)


def read_activity(connection: Connection) -> DaemonActivity:
    """Return the latest report of the daemon, which may have stopped since."""
    stored = _ACTIVITY.read_value(connection)
    return DaemonActivity(
        backlog=stored.get("backlog", {}),
        files_per_minute=stored.get("files_a_minute", 0),
        problems=stored.get("problems", []),
        stream_errors=stored.get("streams", {}),
    )


def write_activity(connection: Connection, activity: DaemonActivity) -> None:
    """Publish `activity`, replacing the previous report."""
    stored = {
        "backlog": dict(activity.backlog),
        "files_a_minute": activity.files_per_minute,
        "problems": activity.problems,
        "streams": dict(activity.stream_errors),
    }
    _ACTIVITY.write_value(connection, stored)


# The species classifier's training.


class SpeciesOutcomes(NamedTuple):
    """The number of labelled events of one species, and their leave-one-out results."""

    event_count: int = 0
    correct_count: int = 0
    incorrect_count: int = 0
    unclassified_count: int = 0


LABEL_REVISION = Setting[int]("lessons", int)
"""Incremented by each change to the classifier's training data."""

_TRAINED_FINGERPRINT = Setting[str | None]("fitted", lambda: None)
_SPECIES_OUTCOMES = Setting[dict[str, list[int]]]("outcomes", dict)


def read_label_revision(connection: Connection) -> int:
    """Return the number of changes to the classifier's training data."""
    return LABEL_REVISION.read_value(connection)


def read_trained_fingerprint(connection: Connection) -> str | None:
    """Return the training fingerprint of the stored classifier, or None if it must be trained."""
    return _TRAINED_FINGERPRINT.read_value(connection)


def write_trained_fingerprint(connection: Connection, fingerprint: str | None) -> None:
    """Record what the stored classifier was trained on. None forces another training."""
    _TRAINED_FINGERPRINT.write_value(connection, fingerprint)


def read_species_outcomes(connection: Connection) -> dict[str, SpeciesOutcomes]:
    """Return the outcomes of the latest training, by species name."""
    stored = _SPECIES_OUTCOMES.read_value(connection)
    return {name: SpeciesOutcomes._make(counts) for name, counts in stored.items()}


def write_species_outcomes(connection: Connection, outcomes: Mapping[str, SpeciesOutcomes]) -> None:
    """Replace the outcomes of all species."""
    stored = {name: list(counts) for name, counts in outcomes.items()}
    _SPECIES_OUTCOMES.write_value(connection, stored)


# Caches: values that can be computed or measured again.


class CameraCounts(TypedDict):
    """The aggregates of one camera's media. `CameraSummary` describes each of them."""

    frames: int
    animal_frames: int
    blank_frames: int
    provisional: int
    first: str | None
    last: str | None
    last_read: float | None


type CachedCameraCounts = dict[str, tuple[list[float], CameraCounts]]

CAMERA_COUNTS = Setting[CachedCameraCounts]("tallies", dict)
"""By camera: the threshold and camera revision for which the counts are valid, and the counts."""

BLANK_PROPAGATION_COUNTS = Setting[dict[str, dict[str, int]]]("blank_propagation", dict)
"""By camera and by the media id of a blank label: how many other frames the label has changed."""

FREE_SPACE_SAMPLES = Setting[list[tuple[float, float]]]("free_space", list)
"""Pairs of a Unix time and the usable bytes at that time, the oldest first."""


# Records that cannot be computed again.


class StoredDeletionTotals(TypedDict):
    """The stored form of `retention.DeletionTotals`."""

    camera: str
    image_count: int
    detection_count: int
    byte_count: int
    last_deleted_at: str


class StoredStreamNames(TypedDict):
    """The stored form of `stream_names.StreamNames`."""

    salt: str
    by_address: dict[str, str]
    by_legacy_name: dict[str, str]


DELETION_TOTALS = Setting[list[StoredDeletionTotals]]("deletions", list)

EXCLUDED_DIRECTORIES = Setting[list[str]]("excluded", list)
"""Paths in the form that `state_paths.encode_path` returns."""

STREAM_NAMES = Setting[StoredStreamNames | None]("stream_names", lambda: None)

PURGE_PENDING = Setting[bool]("purge_pending", bool)
"""Whether the file's free pages may still contain a stream camera's legacy name."""
