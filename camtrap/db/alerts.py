"""The outbox of alerts, with one row for each event."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from sqlalchemy import Connection, func, insert, select, update

from camtrap.db.results import MediaResult, is_provisional
from camtrap.db.schema import alerts, media
from camtrap.domain.detections import Detection
from camtrap.utils.text import escape_undecodable
from camtrap.utils.time import datetime_to_seconds

_IS_PENDING = alerts.c.sent.is_(False) & alerts.c.refusal.is_(None)


@dataclass(frozen=True)
class RefusedAlerts:
    """The alerts of one camera that the webhook refused permanently, for one reason."""

    camera: str
    reason: str
    alert_count: int

    @property
    def message(self) -> str:
        """The refusal as one line for `camtrap status`."""
        return f"{self.camera}: {self.alert_count:,} alerts were set aside: {self.reason}."


def create_alert(
    connection: Connection,
    result: MediaResult,
    subject: str,
    detection: Detection,
    gap_seconds: float,
) -> None:
    """Queue an alert, or extend the event of an existing one that is within `gap_seconds`."""
    timestamp = _get_alert_timestamp(connection, result)
    extend_event = (
        update(alerts)
        .filter_by(camera=result.camera, subject=subject)
        .where(alerts.c.last > timestamp - gap_seconds, alerts.c.first < timestamp + gap_seconds)
        .values(first=func.min(alerts.c.first, timestamp), last=func.max(alerts.c.last, timestamp))
    )
    if connection.execute(extend_event).rowcount:
        return
    payload = {
        "id": f"{result.media_id}-{quote(subject, safe='')}",
        "on": subject,
        "camera": result.camera,
        "category": detection.category,
        "species": detection.species,
        "confidence": round(detection.confidence, 4),
        "captured_at": result.captured_at,
        "file": escape_undecodable(result.file),
        "media_id": result.media_id,
        "box": [round(coordinate, 4) for coordinate in detection.box or ()],
    }
    connection.execute(
        insert(alerts).values(
            camera=result.camera,
            subject=subject,
            first=timestamp,
            last=timestamp,
            payload=payload,
            attempt_count=0,
            sent=False,
        )
    )


def clear_alert_pending(connection: Connection, camera: str) -> None:
    """Stop alerting for finalized media, so that a new species raises no alert for last month."""
    statement = update(media).where(
        media.c.camera == camera, media.c.alert_pending, ~is_provisional
    )
    connection.execute(statement.values(alert_pending=False))


def list_pending_alert_ids(connection: Connection) -> list[int]:
    """Return the ids of the undelivered alerts, those with the fewest attempts first."""
    query = select(alerts.c.id).where(_IS_PENDING).order_by(alerts.c.attempt_count, alerts.c.id)
    return list(connection.scalars(query))


def get_alert_payload(connection: Connection, alert_id: int) -> dict[str, Any]:
    """Return the JSON body of the alert's webhook request."""
    return dict(connection.scalars(select(alerts.c.payload).filter_by(id=alert_id)).one())


def record_attempt(
    connection: Connection, alert_id: int, *, sent: bool, refusal: str | None
) -> None:
    """Count a delivery attempt. An alert that is `sent` or has a `refusal` is not retried."""
    statement = update(alerts).filter_by(id=alert_id)
    connection.execute(
        statement.values(sent=sent, refusal=refusal, attempt_count=alerts.c.attempt_count + 1)
    )


def count_pending_alerts(connection: Connection) -> int:
    """Return the number of alerts that are neither delivered nor refused."""
    return connection.scalar(select(func.count()).where(_IS_PENDING)) or 0


def summarize_refusals(connection: Connection) -> list[RefusedAlerts]:
    """Return the number of refused alerts for each camera and reason."""
    query = (
        select(alerts.c.camera, alerts.c.refusal, func.count().label("alert_count"))
        .where(alerts.c.refusal.is_not(None))
        .group_by(alerts.c.camera, alerts.c.refusal)
    )
    return [
        RefusedAlerts(camera=row.camera, reason=row.refusal, alert_count=row.alert_count)
        for row in connection.execute(query)
    ]


def _get_alert_timestamp(connection: Connection, result: MediaResult) -> int:
    """Return the capture time in seconds, or the local time of reading if there is none."""
    if result.captured_at:
        time = datetime.fromisoformat(result.captured_at)
    else:
        read_at = connection.scalars(select(media.c.read_at).filter_by(id=result.media_id)).one()
        time = datetime.fromtimestamp(read_at)
    return datetime_to_seconds(time) or 0
