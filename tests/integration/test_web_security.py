"""The token, and the refusal of other hosts and origins."""

import json
import logging
from urllib.parse import quote, quote_plus, urlsplit

from playwright.sync_api import expect

from camtrap.web import server
from camtrap.web.security import TOKEN_FILE
from tests.support import browser as browser_support
from tests.support.browser import serve_project
from tests.support.commands import send_request
from tests.support.results import store_results

browser = browser_support.browser


def test_configured_token_is_required_on_loopback(empty_project, monkeypatch):
    token = "0123456789+abc/def=="
    monkeypatch.setenv("CAMTRAP_TOKEN", token)
    with serve_project(empty_project) as message:
        url = message.partition("?")[0]
        assert token not in message
        for path in ("", "api/overview", "metrics", "openapi.json", "dom.js"):
            assert send_request(url + path)[0] == 401
        assert send_request(f"{url}healthz")[0] == 200
        assert send_request(f"{url}metrics", Authorization=f"Bearer {token}")[0] == 200


def test_token_with_reserved_characters_works_in_the_url(empty_project, monkeypatch, browser):
    token = 'a+b/c=&d%41 "é";#e?f#0123456789'
    monkeypatch.setenv("CAMTRAP_TOKEN", token)
    with serve_project(empty_project) as message, browser.new_page() as page:
        url = message.partition("?")[0]
        for spelling in (token, quote(token), quote_plus(token)):
            page.context.clear_cookies()
            page.goto(f"{url}?token={spelling}")
            expect(page.locator("main")).to_contain_text("No pictures yet")
        page.context.clear_cookies()
        page.goto(f"{url}?token={token[:-1]}")
        page.wait_for_url("**/*%23*")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("No pictures yet")


def test_foreign_hosts_other_sites_and_paths_are_refused(empty_project):
    store_results(empty_project, ("a/1.JPG", 0, "deer"))
    body = json.dumps(
        {
            "pictures": [empty_project.export_detections()[0]["media_id"]],
            "was": "deer",
            "name": "blank",
        }
    ).encode()
    with serve_project(empty_project) as url:
        assert send_request(f"{url}api/overview", Host="station.example")[0] == 403
        for header in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert (
                send_request(
                    f"{url}api/labels", body, **header, **{"Content-Type": "application/json"}
                )[0]
                == 403
            )
        for path in ("api/pictures/a%2F1.JPG/image", "..%2Fserver.py", "api/pictures/1.JPG"):
            assert send_request(url + path)[0] in (404, 422)
        assert "/api/labels" in json.loads(send_request(f"{url}openapi.json")[1])["paths"]
    assert empty_project.export_detections()[0]["species"] == "deer"


def test_non_loopback_address_requires_the_token(empty_project, monkeypatch, browser):
    monkeypatch.setattr(server, "is_loopback", lambda _: False)
    with serve_project(empty_project) as message:
        url = message.partition("?")[0]
        token = (empty_project.state / TOKEN_FILE).read_text()
        assert token not in message
        assert (empty_project.state / TOKEN_FILE).stat().st_mode & 0o077 == 0
        assert [
            send_request(url + path)[0]
            for path in ("", "api/overview", "?token=wrong", "metrics", "healthz")
        ] == [401, 401, 401, 401, 200]
        assert send_request(f"{url}api/overview", Authorization=f"Bearer {token}")[0] == 200
        page = browser.new_page()
        page.goto(f"{url}?token={token}")
        expect(page.locator("main")).to_contain_text("No pictures yet")
        assert not urlsplit(page.url).query
        page.close()


def test_token_is_never_logged(empty_project, monkeypatch, caplog):
    token = "0123456789abcdef"
    monkeypatch.setenv("CAMTRAP_TOKEN", token)
    caplog.set_level(logging.DEBUG)
    with serve_project(empty_project) as message:
        url = message.partition("?")[0]
        for path in ("", "api/events", "api/names"):
            send_request(f"{url}{path}?token={token}")
            send_request(f"{url}{path}?token={token}", Authorization=f"Bearer {token}")
    assert "/api/names" in caplog.text
    assert token not in caplog.text
