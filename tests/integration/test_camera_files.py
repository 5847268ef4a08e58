import csv

from PIL import ExifTags

from camtrap.media.decoding import decode_file

Tag = ExifTags.Base


def test_files_from_real_cameras(project, shared_data):
    directory = shared_data / "camera_files"
    project.run(directory / "images")
    rows = {row["file"]: row for row in project.export_image_rows()}
    with (directory / "expected.csv").open() as file:
        for expected in csv.DictReader(file):
            row = rows.pop(expected["file"])
            assert (row["category"] == "unreadable") == ("truncated" in row["file"])
            if row["failure"]:
                continue
            media = next(decode_file(directory / "images" / row["file"]))
            assert (media.width, media.height) == (int(expected["width"]), int(expected["height"]))
            if "banner only" not in expected["time_stored_in"]:
                assert row["captured_at"] == expected["capture_time"], row["file"]
            sequence = row["sequence_number"] and "{sequence_number} of {sequence_length}"
            assert sequence.format(**row) == expected["sequence"], row["file"]
            assert row["temperature_c"] == expected["temperature_c"], row["file"]
            assert bool(row["time_warning"]) == ("WRONG CLOCK" in expected["notes"]), row["file"]
    assert not rows
