"""The choice of the original among cameras that hold the same images."""

import pytest

from camtrap.analysis.originals import OriginalSelector
from camtrap.db.copies import FileRecord


@pytest.mark.parametrize(
    ("camera_numbers", "copy_name", "copy_numbers", "other_numbers"),
    [
        pytest.param([1, 2, 3, 4], "Best", [2, 3], [], id="subset"),
        pytest.param([1, 5, 6, 9], "Best", [5, 6], [], id="blanks deleted"),
        pytest.param([1, 2, 3], "Best", [2, *range(500, 600, 7)], [], id="mostly unread cards"),
        pytest.param([1, 2, 3], "All", [1, 2, 3, 101, 102, 900], [101, 102], id="all cameras"),
        pytest.param([1, 2, 3, 4], "Lions", [1, 2], [3, 4], id="sorted by species"),
        pytest.param([1, 2, 3], "Backup/north", [1, 2, 3], [], id="backup"),
    ],
)
def test_the_original_is_selected_even_if_the_copy_is_older(
    camera_numbers, copy_name, copy_numbers, other_numbers
):
    def read_files(camera):
        numbers = camera_numbers if camera == "north" else copy_numbers
        stat_signature = "1:9:9" if camera == "north" else "1:1:1"
        return [
            FileRecord(
                id=number,
                media_id=str(number),
                source_directory="/survey",
                directory=camera,
                path=f"{camera}/IMG_{number:04}.JPG",
                stat_signature=stat_signature,
                camera=camera,
                card=1,
                present=True,
                is_copy=None,
                captured_at=f"2024-05-01T12:00:{number % 50:02}",
                is_stream=False,
            )
            for number in numbers
        ]

    shared = {*camera_numbers} & {*copy_numbers} | {*other_numbers}
    selector = OriginalSelector(
        read_files=read_files, shared_media_ids=set(map(str, shared)), is_declared=lambda _: False
    )
    assert selector.select_camera({copy_name, "north"}) == "north"
