"""The options of an export. Their field names are the documented keywords."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from camtrap.domain.options import Independence
from camtrap.domain.sequences import EVENT_GAP_SECONDS
from camtrap.errors import CamtrapError
from camtrap.utils.intervals import ALL_TIME, Interval
from camtrap.utils.time import iso_to_seconds, parse_user_time

DEFAULT_EVENT_MINUTES = EVENT_GAP_SECONDS // 60
DEFAULT_OCCASION_DAYS = 7

_MAX_EVENT_MINUTES = 1_000_000
_MAX_OCCASION_DAYS = 10_000


@dataclass(frozen=True)
class QueryFilter:
    """A filter as the user spelled it. `filters.resolve_filter` resolves its names."""

    camera: Sequence[str] = ()
    """Names of cameras or stations."""
    since: str | None = None
    until: str | None = None
    category: Sequence[str] = ()
    species: Sequence[str] = ()
    min_confidence: float | None = None
    checked: bool = False
    """Whether to keep only what a person has labelled."""
    relation: str | None = None

    def __post_init__(self) -> None:
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise CamtrapError(f"--min-confidence {self.min_confidence:g} is not between 0 and 1")
        start, end = self.period
        if start >= end:
            raise CamtrapError("--since is after --until, or one of them is out of the calendar")

    @property
    def period(self) -> Interval:
        """The half-open interval that includes both `since` and `until`."""
        start, end = ALL_TIME
        if self.since:
            start = max(start, iso_to_seconds(parse_user_time(self.since, "start").isoformat()))
        if self.until:
            end = min(end, iso_to_seconds(parse_user_time(self.until, "end").isoformat()) + 1)
        return start, end


@dataclass(frozen=True)
class EventOptions:
    """How records are grouped into events, and events into occasions."""

    event_minutes: float = DEFAULT_EVENT_MINUTES
    independence: Independence = Independence.LAST_RECORD
    occasion_days: int = DEFAULT_OCCASION_DAYS

    def __post_init__(self) -> None:
        if not 0 <= self.event_minutes <= _MAX_EVENT_MINUTES:
            raise CamtrapError(
                f"--event-minutes {self.event_minutes:g} is not between 0 and a million"
            )
        if not 1 <= self.occasion_days <= _MAX_OCCASION_DAYS:
            raise CamtrapError(
                f"--occasion-days {self.occasion_days} is not between 1 and {_MAX_OCCASION_DAYS:,}"
            )

    @property
    def gap_seconds(self) -> float:
        """The shortest gap that starts a new event."""
        return 60 * self.event_minutes


@dataclass(frozen=True)
class RenderOptions:
    """Whether exported images have their boxes drawn, and their people left unblurred."""

    boxes: bool = False
    show_people: bool = False


@dataclass(frozen=True)
class ExportOptions:
    """All the options of one export."""

    query_filter: QueryFilter = field(default_factory=QueryFilter)
    events: EventOptions = field(default_factory=EventOptions)
    rendering: RenderOptions = field(default_factory=RenderOptions)

    @classmethod
    def from_keywords(
        cls,
        *,
        camera: str | Sequence[str] = (),
        since: object = None,
        until: object = None,
        category: str | Sequence[str] = (),
        species: str | Sequence[str] = (),
        min_confidence: float | None = None,
        checked: bool = False,
        relation: str | None = None,
        event_minutes: float = DEFAULT_EVENT_MINUTES,
        independence: str = Independence.LAST_RECORD,
        occasion_days: int = DEFAULT_OCCASION_DAYS,
        boxes: bool = False,
        show_people: bool = False,
    ) -> Self:
        """Build the options from the keywords of `camtrap.api.table`.

        A single name may stand for a list of one, and `since` and `until` may be dates.
        """
        return cls(
            QueryFilter(
                camera=_to_names(camera),
                since=str(since) if since else None,
                until=str(until) if until else None,
                category=_to_names(category),
                species=_to_names(species),
                min_confidence=min_confidence,
                checked=checked,
                relation=relation,
            ),
            EventOptions(event_minutes, _parse_independence(independence), occasion_days),
            RenderOptions(boxes=boxes, show_people=show_people),
        )


def _to_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _parse_independence(text: str) -> Independence:
    if text not in Independence:
        raise CamtrapError(f"independence must be one of {', '.join(Independence)}, got {text!r}")
    return Independence(text)
