import pytest

from camtrap.analysis.options import QueryFilter
from camtrap.services import search
from tests.support.results import make_detection, store_results

ZONES = '[cameras.a.zones]\n"salt lick" = [[0, 0.6], [0.5, 0.6], [0.5, 1], [0, 1]]\n'
INSIDE_ZONE = (0.1, 0.4, 0.2, 0.3)
OUTSIDE_ZONE = (0.7, 0.4, 0.2, 0.3)


def search_all_pages(config, query_filter):
    files = []
    cursor = search.FIRST_CURSOR
    while cursor:
        page = search.search_page(config, query_filter, cursor=cursor)
        assert page.next_cursor != cursor
        files += [hit.file for hit in page.hits]
        cursor = page.next_cursor
    return files


@pytest.mark.parametrize("timeout_seconds", [0, 60], ids=["slow machine", "fast machine"])
def test_paged_search_and_command_agree_with_the_export(
    empty_project, monkeypatch, timeout_seconds
):
    monkeypatch.setattr(search, "_PAGE_TIMEOUT_SECONDS", timeout_seconds)
    deer = make_detection("deer", (0.3, 0.5, 0.1, 0.2))
    person = make_detection("person", (0.42, 0.5, 0.1, 0.2))
    store_results(
        empty_project,
        ("a/1.JPG", 0, make_detection("animal", OUTSIDE_ZONE)),
        ("a/2.JPG", 0.1, make_detection("deer", INSIDE_ZONE)),
        ("b/1.JPG", 0, deer, person),
        ("b/2.JPG", 60, deer),
    )
    empty_project.settings = empty_project.write_file("camtrap.toml", ZONES)
    config = empty_project.load_config()
    for relation, expected in {
        "deer entering salt lick": ["a/2.JPG"],
        "animal in salt lick": ["a/2.JPG"],
        "person next to deer": ["b/1.JPG"],
        "next to person": ["b/1.JPG"],
    }.items():
        query_filter = QueryFilter(relation=relation)
        rows = empty_project.export_table("relations", relation=relation)
        assert [row["file"] for row in rows] == expected
        assert search_all_pages(config, query_filter) == expected
        hits = search.search_media(config, query_filter, empty_project)
        assert [hit.file for hit in hits] == expected


def test_pages_hold_each_frame_once_and_newest_first(empty_project, monkeypatch):
    monkeypatch.setattr(search, "_PAGE_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(search, "_BATCH_MEDIA_COUNT", 1)
    deer = make_detection("deer", (0.3, 0.5, 0.1, 0.2))
    person = make_detection("person", (0.42, 0.5, 0.1, 0.2))
    minutes_by_file = {"a/3.JPG": 30, "a/2.JPG": 20, "a/1.JPG": 10, "a/0.JPG": None, "b/1.JPG": 40}
    store_results(
        empty_project, *((file, minutes, deer, person) for file, minutes in minutes_by_file.items())
    )
    query_filter = QueryFilter(relation="deer next to person")
    assert search_all_pages(empty_project.load_config(), query_filter) == list(minutes_by_file)
