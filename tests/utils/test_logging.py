import logging
from pathlib import Path

import pytest

from camtrap.utils import log_file
from camtrap.utils.log_file import LogFileHandler
from camtrap.utils.logging import RedactingFilter, redact_secrets
from camtrap.utils.urls import StreamUrl, register_webhook_secrets


@pytest.fixture(autouse=True)
def no_registered_secrets(monkeypatch):
    monkeypatch.setattr("camtrap.utils.logging._secrets", set())


def make_record(message, **attributes):
    return logging.makeLogRecord({"msg": message, **attributes})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("open rtsp://me:p@ss/1@cam/live failed", "open rtsp://[redacted] failed"),
        ("rtsp://cam:554/hunter2?channel=1", "rtsp://cam:554/[redacted]"),
        ("Page: http://127.0.0.1:8765/?token=hunter2", "Page: http://127.0.0.1:8765/[redacted]"),
        ("Page: http://127.0.0.1:8765/", "Page: http://127.0.0.1:8765/"),
        ("no such file: /home/rtsp:/me:hunter2@cam", "no such file: /home/rtsp:/[redacted]"),
        ("me:hunter2@cam/live", "[redacted]"),
        ("Authorization: Bearer hunter2", "Authorization: Bearer [redacted]"),
        ("/cards/north/1.JPG: 12:30:00", "/cards/north/1.JPG: 12:30:00"),
    ],
)
def test_patterns_are_redacted(text, expected):
    assert redact_secrets(text) == expected


def test_configured_secrets_are_redacted_from_a_traceback(monkeypatch):
    monkeypatch.setenv("CAMERA_KEY", "from environment")
    StreamUrl.parse("rtsp://me:two words@cam/${CAMERA_KEY}").get_url_with_credentials()
    register_webhook_secrets("https://private.example/hook/hunter2")
    error = ValueError("two words, from environment, https://private.example, '/hook/hunter2'")
    record = make_record("forged\nrecord\x1b", exc_info=(ValueError, error, None))
    assert RedactingFilter().filter(record).getMessage() == (
        "forged\n    record\\x1b\n    ValueError: [redacted], [redacted], [redacted], '[redacted]'"
    )


def test_log_file_is_bounded_and_keeps_the_newest_records(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "MAX_LOG_BYTES", 100)
    handler = LogFileHandler(tmp_path / "camtrap.log", can_write=lambda: True)
    for index in range(205):
        handler.handle(make_record(f"{index:09}"))
    assert len(list(tmp_path.iterdir())) == log_file.BACKUP_COUNT + 1
    assert (tmp_path / "camtrap.log").read_text().endswith("204\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_delays_records_silently(tmp_path, capsys):
    path = tmp_path / "camtrap.log"
    path.symlink_to("/dev/full")
    handler = LogFileHandler(path, can_write=lambda: True)
    handler.handle(make_record("first"))
    path.unlink()
    handler.handle(make_record("second"))
    assert path.read_text() == "first\nsecond\n"
    assert not capsys.readouterr().err
