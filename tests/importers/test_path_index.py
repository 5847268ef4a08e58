"""Matching paths from another computer."""

import pytest

from camtrap.importers.path_index import IndexedPath, PathIndex, find_suffix_matches


def test_file_of_the_same_name_from_another_camera_does_not_match():
    index = PathIndex(
        [IndexedPath("/cards/north", "DCIM/1.JPG", 1), IndexedPath("/cards/north", "DCIM/2.JPG", 2)]
    )
    results = index.find_paths([r"D:\s\north\DCIM\1.JPG", r"D:\s\south\DCIM\2.JPG"])
    assert [[file.key for file in files] for files in results] == [[1], []]


@pytest.mark.parametrize(
    ("query", "expected"),
    [("1.jpg", [0, 1]), ("/b/1.JPG", [1]), (r"D:\cards\A\1.JPG", [0]), ("/", [])],
)
def test_suffix_match_compares_complete_path_parts(query, expected):
    assert find_suffix_matches(query, ["a/1.JPG", "b/1.JPG", "a/11.JPG"]) == expected
