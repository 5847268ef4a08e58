"""The intervals in which each stream was connected, and the outages between them."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from sqlalchemy import Connection, insert, select

from camtrap.db.schema import stream_sessions


@dataclass
class StreamSession:
    """One uninterrupted connection to a stream. `start` and `end` are Unix times."""

    camera: str
    start: float
    end: float
    frame_count: int = 0
    """All decoded frames. Those that the motion gate rejected count as effort too."""
    saved_count: int = 0
    dropped_count: int = 0
    end_reason: str = "the station was stopped"
    id: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class Outage:
    """The gap between two sessions, in local ISO 8601 times."""

    start: str
    end: str
    reason: str


@dataclass(frozen=True)
class StreamSummary:
    """The totals of one camera's sessions. The field names are keys of `camtrap status --json`."""

    last_seen: str
    watched_seconds: float
    frames: int
    saved: int
    dropped: int
    outage_seconds: float
    outages: list[Outage]


def store_stream_sessions(connection: Connection, sessions: Sequence[StreamSession]) -> None:
    """Insert `sessions`, replacing the stored rows that have their ids."""
    rows = [
        {
            "id": session.id,
            "camera": session.camera,
            "start": session.start,
            "end": session.end,
            "frame_count": session.frame_count,
            "saved_count": session.saved_count,
            "dropped_count": session.dropped_count,
            "end_reason": session.end_reason,
        }
        for session in sessions
    ]
    if rows:
        connection.execute(insert(stream_sessions).prefix_with("OR REPLACE"), rows)


def read_stream_sessions(connection: Connection) -> dict[str, list[StreamSession]]:
    """Return the sessions of each camera, ordered by start."""
    sessions_by_camera = defaultdict(list)
    for row in connection.execute(select(stream_sessions).order_by(stream_sessions.c.start)):
        session = StreamSession(
            camera=row.camera,
            start=row.start,
            end=row.end,
            frame_count=row.frame_count,
            saved_count=row.saved_count,
            dropped_count=row.dropped_count,
            end_reason=row.end_reason,
            id=row.id,
        )
        sessions_by_camera[row.camera].append(session)
    return dict(sessions_by_camera)


def summarize_streams(connection: Connection) -> dict[str, StreamSummary]:
    """Return the summary of each camera that has had a session."""
    return {
        camera: _summarize_sessions(sessions)
        for camera, sessions in read_stream_sessions(connection).items()
    }


def _summarize_sessions(sessions: list[StreamSession]) -> StreamSummary:
    gaps = [(before, after) for before, after in pairwise(sessions) if after.start > before.end]
    return StreamSummary(
        last_seen=_format_local_time(sessions[-1].end),
        watched_seconds=round(sum(session.end - session.start for session in sessions), 1),
        frames=sum(session.frame_count for session in sessions),
        saved=sum(session.saved_count for session in sessions),
        dropped=sum(session.dropped_count for session in sessions),
        outage_seconds=round(sum(after.start - before.end for before, after in gaps), 1),
        outages=[
            Outage(
                _format_local_time(before.end), _format_local_time(after.start), before.end_reason
            )
            for before, after in gaps
        ],
    )


def _format_local_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="seconds")
