"""Delivers the outbox to the webhook. Each alert has its own retry schedule."""

import json
import logging
import time
from collections.abc import Callable
from enum import Enum, auto
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from camtrap.db.alerts import get_alert_payload, list_pending_alert_ids, record_attempt
from camtrap.db.writer import DatabaseWriter
from camtrap.utils.progress import Progress
from camtrap.utils.urls import expand_variables
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_MIN_RETRY_SECONDS = 1
_MAX_RETRY_SECONDS = 300

# After this many consecutive requests without a response, the webhook counts as unreachable.
_MAX_UNANSWERED_COUNT = 3

# These reject the alert itself. Others, such as 401 and 404, last until the webhook is repaired.
_PERMANENT_STATUS_CODES = (400, 410, 413, 415, 422)


class _Outcome(Enum):
    DELIVERED = auto()
    REFUSED = auto()
    FAILED = auto()
    UNANSWERED = auto()
    UNREACHABLE = auto()


class _Retry(NamedTuple):
    due_at: float
    """On the monotonic clock."""
    delay_seconds: int


class _NoRedirects(HTTPRedirectHandler):
    """A redirected POST arrives as an empty GET, which would pass for a delivery."""

    def redirect_request(self, *_: Any) -> None:
        return None


class WebhookSender:
    """Posts pending alerts. `problem` describes the last failure, while any alert is retried."""

    def __init__(
        self,
        url_template: str,
        *,
        writer: DatabaseWriter,
        supervisor: ThreadSupervisor,
        progress: Progress,
        get_revision: Callable[[], int],
    ) -> None:
        """Initialize a sender.

        Args:
            url_template: The webhook's URL, which may refer to environment variables.
            writer: Runs the transactions.
            supervisor: Signals shutdown.
            progress: Receives the failures and the recoveries.
            get_revision: Returns a value that changes whenever an alert may have been created.
        """
        self.problem: str | None = None
        self._url = expand_variables(url_template)
        self._writer = writer
        self._supervisor = supervisor
        self._progress = progress
        self._get_revision = get_revision
        self._handled_revision: int | None = None
        self._retries: dict[int, _Retry] = {}
        self._unanswered_count = 0

    def deliver_if_due(self) -> None:
        """Deliver if an alert may be new or a retry is due. Otherwise, run no query."""
        revision = self._get_revision()
        now = time.monotonic()
        is_retry_due = any(retry.due_at <= now for retry in self._retries.values())
        if is_retry_due or revision != self._handled_revision:
            self._handled_revision = revision
            self.deliver_alerts(until_changed=True)

    def deliver_alerts(self, *, until_changed: bool = False) -> None:
        """Attempt each alert that is due, those with the fewest attempts first.

        Args:
            until_changed: Whether to stop retrying once a new alert may be waiting.
        """
        revision = self._get_revision()
        due_ids = self._list_due_ids()
        for index, alert_id in enumerate(due_ids):
            self._supervisor.raise_if_stopping()
            if not self._attempt_delivery(alert_id):
                for postponed_id in due_ids[index + 1 :]:
                    self._schedule_retry(postponed_id)
                return
            if until_changed and alert_id in self._retries and self._get_revision() != revision:
                return

    def _list_due_ids(self) -> list[int]:
        now = time.monotonic()
        pending_ids = self._writer.run_with_connection(list_pending_alert_ids)
        self._retries = {key: self._retries[key] for key in pending_ids if key in self._retries}
        postponed_ids = {key for key, retry in self._retries.items() if retry.due_at > now}
        return [alert_id for alert_id in pending_ids if alert_id not in postponed_ids]

    def _attempt_delivery(self, alert_id: int) -> bool:
        """Post one alert and record the outcome. Return whether the webhook is reachable."""
        payload = self._writer.run_with_connection(get_alert_payload, alert_id)
        outcome, problem = self._post(payload)
        logger.log(
            logging.WARNING if problem else logging.INFO,
            "Alert %s of camera %s: %s",
            payload["id"],
            payload["camera"],
            problem or "delivered",
        )
        refusal = problem if outcome is _Outcome.REFUSED else None
        self._writer.run_with_connection(
            record_attempt, alert_id, sent=outcome is _Outcome.DELIVERED, refusal=refusal
        )
        if refusal:
            self._progress.report_message(
                f"Alert {payload['id']} of camera {payload['camera']} is set aside: {refusal}."
            )
        if outcome in (_Outcome.DELIVERED, _Outcome.REFUSED):
            self._retries.pop(alert_id, None)
            if self.problem and not self._retries:
                self.problem = None
                self._progress.report_message("Alerts go out again.")
        else:
            self._schedule_retry(alert_id)
            if problem != self.problem:
                self._progress.report_message(
                    f"Alerts cannot be delivered ({problem}), and are kept."
                )
            self.problem = problem
        self._unanswered_count = self._unanswered_count + 1 if outcome is _Outcome.UNANSWERED else 0
        return not (
            outcome is _Outcome.UNREACHABLE or self._unanswered_count >= _MAX_UNANSWERED_COUNT
        )

    def _schedule_retry(self, alert_id: int) -> None:
        delay_seconds = _MIN_RETRY_SECONDS
        if previous := self._retries.get(alert_id):
            delay_seconds = min(2 * previous.delay_seconds, _MAX_RETRY_SECONDS)
        self._retries[alert_id] = _Retry(time.monotonic() + delay_seconds, delay_seconds)

    def _post(self, payload: dict[str, Any]) -> tuple[_Outcome, str | None]:
        """Return the outcome, and a description of any problem that never repeats the address."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": payload["id"]}
        try:
            request = Request(self._url, json.dumps(payload).encode(), headers)
            build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as error:
            with error:
                is_permanent = error.code in _PERMANENT_STATUS_CODES
                outcome = _Outcome.REFUSED if is_permanent else _Outcome.FAILED
                return outcome, f"the webhook answered {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            outcome = _Outcome.UNREACHABLE if isinstance(error, URLError) else _Outcome.UNANSWERED
            cause = getattr(error, "reason", error)
            return outcome, getattr(cause, "strerror", None) or type(cause).__name__
        return _Outcome.DELIVERED, None
