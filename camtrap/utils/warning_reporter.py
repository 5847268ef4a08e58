"""Suppresses repetitions of a warning in a long-running process."""

from camtrap.utils.progress import Progress


class WarningReporter:
    """Reports each distinct message once."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._reported_messages: set[str] = set()

    def warn_once(self, message: str) -> None:
        """Report `message`, unless this instance has reported it before."""
        if message not in self._reported_messages:
            self._reported_messages.add(message)
            self._progress.report_message(message)
