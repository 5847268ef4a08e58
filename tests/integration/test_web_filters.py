"""The web UI shows the events that the exports write, for the same filters."""

from collections import Counter
from datetime import datetime, timedelta
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support import browser as browser_support
from tests.support.browser import call_api, fetch_current, open_page, serve_project
from tests.support.results import make_detection, store_results

browser = browser_support.browser

MIDNIGHT = datetime(2024, 6, 1)
SHEET = "camera,station,start,end\n" + "".join(
    f"{camera},{station},2024-05-01,2024-06-30\n"
    for camera, station in (("Left", "Ford"), ("Right", "Ford"), ("Hill", "Ridge"))
)


def get_time(minutes_after_midnight):
    return MIDNIGHT + timedelta(minutes=minutes_after_midnight)


def test_events_and_plots_agree_with_the_export(empty_project):
    faint_deer = make_detection("deer", confidence=0.3)
    store_results(
        empty_project,
        ("Hill/before-midnight.JPG", get_time(-5), "red fox"),
        ("Hill/after-midnight.JPG", get_time(5), "red fox"),
        ("Hill/later.JPG", get_time(600), "red fox", "person"),
        # One event, but two without the faint image or without the camera that took it.
        ("Left/first.JPG", get_time(100), "deer"),
        ("Right/faint.JPG", get_time(120), faint_deer),
        ("Left/last.JPG", get_time(140), "deer"),
    )
    sheet = empty_project.write_file("sheet.csv", SHEET)
    empty_project.settings = empty_project.write_file("camtrap.toml", f"deployments = '{sheet}'")
    empty_project.import_labels("file,species\nafter-midnight.JPG,red fox")
    cases = [
        ({}, 4),
        ({"species": ["Red_fox"]}, 2),
        ({"category": ["person"]}, 1),
        ({"checked": True}, 1),
        ({"until": "2024-05-31"}, 1),
        ({"since": "2024-06-01"}, 3),
        ({"min_confidence": 0.5}, 5),
        ({"camera": ["ford"]}, 1),
        ({"camera": ["Left"]}, 2),
    ]
    with serve_project(empty_project) as url:
        for options, expected_count in cases:
            rows = empty_project.export_table("events", **options)
            query = urlencode(options, doseq=True)
            events = fetch_current(url, f"events?{query}")["events"]
            plots = fetch_current(url, f"plots?{query}")
            effort = empty_project.export_table("effort", **options)

            assert len(rows) == expected_count, options
            assert sorted(event["id"] for event in events) == sorted(
                row["event_id"] for row in rows
            ), options
            assert {item["name"]: item["events"] for item in plots["species"]} == Counter(
                row["species"] or row["category"] for row in rows
            ), options
            camera_days = sum(float(row["camera_days"]) for row in effort)
            assert plots["camera_days"] == pytest.approx(camera_days, abs=0.01), options
        assert fetch_current(url, "events?unchecked=true")["total"] == 3
        assert call_api(url, "events?species=unicorn")[0] == 400


def test_open_views_follow_changes_made_by_another_process(empty_project, browser):
    store_results(empty_project, ("a/1.JPG", 0, "deer"))
    with (
        serve_project(empty_project) as url,
        open_page(browser, url) as plots_page,
        open_page(browser, url) as groups_page,
    ):
        plots_page.goto(f"{url}#plots")
        groups_page.goto(f"{url}#groups")
        expect(plots_page.locator("main")).to_contain_text("1 event at")
        expect(groups_page.locator("main")).to_contain_text("Every animal has a name")

        # These boxes have no embeddings, so no group can hold them.
        store_results(
            empty_project,
            ("a/2.JPG", 600, "deer"),
            ("a/3.JPG", 600.5, "animal"),
            ("a/4.JPG", 1200, "animal"),
        )
        rows = empty_project.export_detections()
        assert [row["file"] for row in rows if not row["species"]] == ["a/3.JPG", "a/4.JPG"]
        expect(plots_page.locator("main")).to_contain_text("2 events at")
        expect(groups_page.locator("main")).to_contain_text("has no name in 2 pictures")
