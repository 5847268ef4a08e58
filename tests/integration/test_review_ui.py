"""Fast and concurrent input in the web UI, in Chromium."""

from playwright.sync_api import expect

from tests.support import browser as browser_support
from tests.support.browser import call_api, open_page, serve_project
from tests.support.commands import read_csv, wait_until
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.results import make_detection, select_columns, store_results

browser = browser_support.browser
HOUR = 3600


def store_events(empty_project, event_count):
    store_results(
        empty_project, *((f"a/{index}.JPG", 600 * index, "deer") for index in range(event_count))
    )


def wait_for_file(page, name):
    expect(page.locator("main")).to_contain_text(f"/{name}.JPG")


def get_names(empty_project):
    return [row["species"] or row["category"] for row in empty_project.export_detections()]


def test_typing_after_enter_fires_no_shortcut(empty_project, browser):
    store_events(empty_project, 3)
    with serve_project(empty_project) as url, open_page(browser, url) as page:
        page.goto(f"{url}#review?order=newest")
        wait_for_file(page, 2)
        page.keyboard.type("rlynx\nbob")
        wait_for_file(page, 1)
        page.keyboard.type("cat\n")
        wait_for_file(page, 0)
        page.keyboard.type("puma\n")
        expect(page.locator("main")).to_contain_text("Nothing is left")
        page.keyboard.type("turkey")  # The field is gone, and U would undo.
        expect(page.locator("#toast")).to_contain_text("Press Esc")
    assert get_names(empty_project) == ["puma", "bobcat", "lynx"]


def test_action_applies_once_to_the_event_on_screen(empty_project, browser):
    store_events(empty_project, 4)
    with serve_project(empty_project) as url, open_page(browser, url) as page:
        page.goto(f"{url}#review?order=newest")
        wait_for_file(page, 3)
        held_requests = []
        page.route("**/api/labels", lambda route: held_requests.append(route))
        page.keyboard.type("bbajrfox\n")
        expect(page.locator("#notices")).to_contain_text("Not stored: “fox”")
        wait_until(lambda: page.title() and held_requests)  # A call lets Playwright dispatch.
        page.keyboard.press("Escape")
        held_requests[0].continue_()
        page.unroute("**/api/labels")
        wait_for_file(page, 2)
        assert get_names(empty_project) == ["deer", "deer", "deer", "blank"]

        page.get_by_role("button", name="Blank").hover()
        for click_count in (1, 2):  # The second click arrives after the next event is shown.
            page.mouse.down(click_count=click_count)
            page.mouse.up(click_count=click_count)
            wait_for_file(page, 1)
        for _ in range(2):  # The second keydown is a repeat.
            page.keyboard.down("b")
            wait_for_file(page, 0)
        page.keyboard.up("b")
        page.keyboard.press("u")
        wait_for_file(page, 1)
        assert get_names(empty_project) == ["deer", "deer", "blank", "blank"]
        page.keyboard.type("uu")
        wait_for_file(page, 3)
        page.keyboard.press("a")
        wait_for_file(page, 2)
    assert select_columns(empty_project.export_detections(), "species", "labelled_by") == [
        *[("deer", "model")] * 3,
        ("deer", "person"),
    ]


def test_double_click_restores_one_box(empty_project, browser):
    rock = make_detection("animal", confidence=0.02)._replace(single_frame_confidence=0.8)
    store_results(empty_project, ("a/0.JPG", 0, rock), ("a/1.JPG", 600, rock))
    with serve_project(empty_project) as url, open_page(browser, url) as page:
        page.goto(f"{url}#suppressed")
        buttons = page.get_by_role("button", name="Restore")
        buttons.first.dblclick(delay=100)
        expect(buttons).to_have_count(1)
        page.keyboard.press("u")
        expect(buttons).to_have_count(2)
    assert get_names(empty_project) == ["blank", "blank"]


def test_accept_keeps_a_box_that_the_reviewer_drew(empty_project, browser):
    store_events(empty_project, 1)
    with serve_project(empty_project) as url, open_page(browser, url) as page:
        page.goto(f"{url}#review")
        wait_for_file(page, 0)
        page.keyboard.press("d")
        stage = page.locator(".stage")
        stage.drag_to(
            stage, source_position={"x": 400, "y": 50}, target_position={"x": 500, "y": 150}
        )
        page.keyboard.type("vole\n")
        expect(page.locator(".box", has_text="vole")).to_be_visible()
        page.keyboard.press("Escape")
        page.keyboard.press("a")
        expect(page.locator("main")).to_contain_text("Nothing is left")
        expect(page.locator("#notices")).to_be_empty()
    rows = sorted(select_columns(empty_project.export_detections(), "species", "labelled_by"))
    assert rows == [("deer", "person"), ("vole", "person")]


def test_export_holds_what_two_reviewers_entered_while_the_classifier_trains(project, browser):
    for index in range(24):
        box = (0.05 + 0.02 * index, *CAT_BOX[1:])
        camera = "a" if index > 3 else "b"
        save_image(
            make_scene(index, box),
            project.source_directory / f"{camera}/{index:02}.JPG",
            2 * HOUR * index,
        )
    project.run()
    expected = {}

    def enter_name(page, index, name):
        wait_for_file(page, f"{index:02}")
        if name == "blank":
            page.keyboard.press("Escape")
            page.keyboard.press("b")
        else:
            is_typing = page.evaluate("document.activeElement.matches('input')")
            page.keyboard.type(f"{'' if is_typing else 'r'}{name}\n")

    def is_named_by_model(media_id):
        [frame] = call_api(url, f"pictures/{media_id}")[1]["frames"]
        return any(detection["species"] for detection in frame["detections"])

    oldest_media_id = project.export_detections()[0]["media_id"]
    with (
        project.run_daemon() as pipeline,
        serve_project(project, pipeline) as url,
        open_page(browser, url) as first,
        open_page(browser, url) as second,
    ):
        for page in (first, second):
            page.goto(f"{url}#review?order=newest")
            wait_for_file(page, 23)
        names = ["bobcat", "badger", "blank", "brown bear", "jaguar"]
        for index in range(23, 3, -1):
            if index == 21:  # The classifier now renames the boxes of every queued event.
                wait_until(lambda: is_named_by_model(oldest_media_id))
            if index == 12:  # The second reviewer's page still shows the newest event as unnamed.
                enter_name(second, 23, "ocelot")
                expect(second.locator("#notices")).to_contain_text("labelled a/23.JPG as bobcat")
                second.keyboard.press("Escape")
                second.goto(f"{url}#review?order=newest&camera=b")
            if index in (10, 8, 6):
                expected[index // 2 - 2] = "ocelot"
                enter_name(second, index // 2 - 2, "ocelot")
            expected[index] = "bobcat" if index > 21 else names[index % len(names)]
            enter_name(first, index, expected[index])
        expect(first.locator("main")).to_contain_text("b/03.JPG")
        wait_for_file(second, "00")
        expect(first.locator("#notices")).not_to_contain_text("Not stored")

        first.get_by_role("link", name="Export").click()
        with first.expect_download() as download:
            first.locator("#detections button").click()
        rows = read_csv(download.value.path())
    entered = sorted(
        (int(row["file"][2:4]), row["species"] or row["category"], row["labelled_by"])
        for row in rows
        if row["file"] != "b/00.JPG"
    )
    assert entered == [(index, name, "person") for index, name in sorted(expected.items())]


def test_page_reports_the_frames_that_a_blank_label_changed(project, browser):
    for index in (0, 3):
        save_image(
            make_scene(index, CAT_BOX), project.source_directory / f"a/{index}.JPG", HOUR * index
        )
    project.run()
    with (
        project.run_daemon() as pipeline,
        serve_project(project, pipeline) as url,
        open_page(browser, url) as page,
    ):
        page.goto(f"{url}#review?order=newest")
        wait_for_file(page, 3)
        page.keyboard.press("b")
        expect(page.locator("#notices")).to_contain_text("Blank also changed 1 other frame ")
