import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap.utils.urls import StreamUrl


@pytest.mark.parametrize(
    ("address", "legacy_name"),
    [
        ("rtsp://cam.local/live/", "cam.local/live"),
        ("RTSP://me:hunter2@[::1]:8554", "[::1]:8554"),
        ("rtsp://me:1234/hunter2@nvr/cam?channel=2&subtype=0", "nvr/cam channel=2 subtype=0"),
        ("rtsp://nvr/live?user=me&password=x@hunter2", "nvr/live"),
        ("rtsp://nvr/user=me_password=hunter2_channel=1_stream=0.sdp", "nvr channel=1 stream=0"),
    ],
)
def test_an_address_shows_only_its_host_and_yields_its_legacy_name(address, legacy_name):
    parsed = StreamUrl.parse(address)
    assert parsed.legacy_name == legacy_name
    assert repr(parsed) == f"StreamUrl(host={re.split('[/ ]', legacy_name)[0]!r})"


@given(st.text("ab1@:/?#&+ !$%é", min_size=1, max_size=12))
def test_a_password_may_hold_any_punctuation(password):
    address = StreamUrl.parse(f"rtsp://me:{password}@cam.local:554/live")
    assert address.identity == "cam.local:554/live"
    assert (
        address.get_url_with_credentials()
        == f"rtsp://me:{quote(password, safe='%:')}@cam.local:554/live"
    )
