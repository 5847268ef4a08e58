import io
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from skimage import data

from tests.support import browser as browser_support
from tests.support.browser import fetch_current, open_page, serve_project
from tests.support.commands import read_csv, send_request
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.results import make_detection, select_columns, store_results

browser = browser_support.browser


def submit_field(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def test_new_directory_is_labelled_corrected_and_exported(project, browser):
    with (
        project.run_daemon(settle_after_seconds=0.2) as pipeline,
        serve_project(project, pipeline) as url,
        open_page(browser, url) as page,
    ):
        main, toast = page.locator("main"), page.locator("#toast")
        expect(main).to_contain_text(str(project.source_directory))
        for index in range(3):
            save_image(
                make_scene(index, (0.1 + 0.2 * index, *CAT_BOX[1:])),
                project.source_directory / f"<b>ridge/{index}.JPG",
                9000 * index,
            )
        save_image(make_scene(3), project.source_directory / "<b>ridge/3.JPG", 90_000)
        expect(main).to_contain_text("4 pictures · 3 with animals")
        expect(page.locator("h3")).to_have_text("<b>ridge")

        page.get_by_role("link", name="Name", exact=True).click()
        expect(page.locator(".tile")).to_have_count(3)
        submit_field(page, "Name the ticked", "wildcat")
        expect(toast).to_contain_text("wildcat")
        expect(main).to_contain_text("Every animal has a name")

        page.goto(f"{url}#review?order=newest")
        expect(main).to_contain_text("2.JPG")
        expect(main).to_contain_text("Most attention in the month")
        page.keyboard.press("b")
        expect(main).to_contain_text("1.JPG")
        page.keyboard.press("u")
        expect(main).to_contain_text("2.JPG")
        page.keyboard.press("r")
        page.keyboard.type("lynx\n")
        expect(main).to_contain_text("1.JPG")
        submit_field(page, "Set count", "3")
        expect(main).to_contain_text("count 3")
        page.keyboard.press("a")
        expect(main).to_contain_text("0.JPG")
        page.keyboard.press("a")
        expect(main).to_contain_text("Nothing is left")

        page.get_by_role("link", name="Audit").click()
        expect(main).to_contain_text("3.JPG")
        page.keyboard.press("d")
        stage = page.locator(".stage").bounding_box()
        page.mouse.move(stage["x"] + 0.5 * stage["width"], stage["y"] + 50)
        page.mouse.down()
        page.mouse.move(stage["x"] + 0.7 * stage["width"], stage["y"] + 150)
        page.mouse.up()
        submit_field(page, "Add box", "vole")
        expect(page.locator(".box")).to_contain_text("vole")
        page.reload()
        expect(main).to_contain_text("25.0%")

        page.get_by_role("link", name="Export").click()
        with page.expect_download() as download:
            page.locator("#detections button").click()
        rows = read_csv(download.value.path())
    assert select_columns(rows, "species", "count", "labelled_by") == [
        ("wildcat", "", "person"),
        ("wildcat", "3", "person"),
        ("lynx", "", "person"),
        ("vole", "", "person"),
    ]
    assert float(rows[3]["x"]) == pytest.approx(0.5, abs=0.01)


def test_zones_search_and_suppressed_boxes_work_at_phone_width(empty_project, browser):
    rock = make_detection("animal", confidence=0.02)._replace(single_frame_confidence=0.8)
    store_results(empty_project, ("a/1.JPG", 0, "deer", "person"), ("a/2.JPG", 3000, rock))
    with serve_project(empty_project) as url, open_page(browser, url, width=390) as page:
        page.goto(f"{url}#review")
        expect(page.locator("main")).to_contain_text("deer next to person")
        page.get_by_role("button", name="Zones").click()
        for x, y in ((5, 120), (120, 120), (120, 250), (5, 250)):
            page.locator(".stage").click(position={"x": x, "y": y})
        submit_field(page, "Save zone", "salt lick")
        expect(page.locator("main")).to_contain_text("deer in salt lick")
        page.get_by_role("link", name="Search").click()
        submit_field(page, "Search", "deer in salt-lick")
        expect(page.locator("a.card")).to_have_count(1)
        page.get_by_role("link", name="Suppressed").click()
        page.get_by_role("button", name="Restore").click()
        expect(page.locator("#toast")).to_contain_text("Restored")
        for view, text in (
            ("plots", "Timeline"),
            ("exports", "Camtrap DP"),
            ("overview", "2 pictures"),
        ):
            page.goto(f"{url}#{view}")
            expect(page.locator("main")).to_contain_text(text)
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert select_columns(empty_project.export_detections()[-1:], "category", "labelled_by") == [
        ("animal", "person")
    ]


def test_people_are_blurred_by_default_and_similar_visits_are_listed(project):
    save_image(Image.fromarray(data.astronaut()), project.source_directory / "a/person.JPG")
    for number, camera in enumerate("bc"):
        save_image(make_scene(number, CAT_BOX), project.source_directory / f"{camera}/cat.JPG")
    project.run()
    project.import_labels("file,species\nperson.JPG,blank")
    person, cat, _ = (row["media_id"] for row in project.export_detections())
    with serve_project(project) as url:

        def measure_face_sharpness(query):
            _, content = send_request(f"{url}api/pictures/{person}/image{query}", text=False)
            pixels = np.asarray(Image.open(io.BytesIO(content)).convert("L"), float)
            return np.abs(np.diff(pixels[70:170, 180:270])).mean()

        assert measure_face_sharpness("") < measure_face_sharpness("?show_people=true") / 4
        box = "&".join(f"box={value}" for value in CAT_BOX)
        visits = fetch_current(url, f"pictures/{cat}/similar?{box}")["visits"]
        assert [visit["camera"] for visit in visits] == ["b", "c"]


def test_directory_export_is_downloaded_as_a_zip(project):
    save_image(make_scene(0, CAT_BOX), cat := project.source_directory / "a/cat.JPG")
    project.run()
    with serve_project(project) as url:
        images, table = (
            ZipFile(io.BytesIO(send_request(f"{url}api/exports/{query}", text=False)[1]))
            for query in ("images", "detections?with_record=true")
        )
    assert images.read("images/animal/a_cat.JPG") == cat.read_bytes()
    assert table.namelist() == ["detections.csv", "detections.csv.about.json"]
    assert b"a/cat.JPG" in table.read("detections.csv")
