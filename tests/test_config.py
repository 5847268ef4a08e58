"""Errors in the settings."""

import traceback

import pytest

from camtrap.config import load_config
from camtrap.errors import CamtrapError


def get_settings_error(directory, text):
    path = directory / "camtrap.toml"
    path.write_text(text)
    with pytest.raises(CamtrapError) as error_info:
        load_config(path)
    return error_info.value


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("min_confidence = 20", "min_confidence", "20"),
        ("device = 'gpu'", "device", "'gpu'"),
        ("cameras.north.utc_offset = 'PST'", "cameras.north.utc_offset", "'PST'"),
    ],
)
def test_error_names_the_setting_and_its_value(tmp_path, text, key, value):
    message = str(get_settings_error(tmp_path, text))
    assert f": {key}: " in message
    assert message.endswith(f", got {value}")


@pytest.mark.parametrize(
    "text",
    [
        "sources = ['http://user:secret@camera.invalid']",
        "sources = 'rtsp://user:secret@camera.invalid'",
        "state = 'rtsp://user:secret@camera.invalid'",
        "alerts = 'https://hooks.invalid/secret'",
        "alerts.webhook = 'secret'",
        "cameras.north.password = 'secret'",
    ],
)
def test_error_and_its_traceback_omit_credentials(tmp_path, text):
    error = get_settings_error(tmp_path, text)
    assert "secret" not in "".join(traceback.format_exception(error))
