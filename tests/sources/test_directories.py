from PIL import ExifTags

from camtrap.sources.directories import ScanWarnings, walk_source
from tests.support.images import make_scene, save_image

Tag = ExifTags.Base


def test_listing_skips_system_files_and_link_loops(tmp_path):
    for name in ["a/1.JPG", "a/2.jpeg", "a/3.JPG.1", "a/._1.JPG", ".Trashes/4.JPG", "@eaDir/5.JPG"]:
        save_image(make_scene(), tmp_path / name)
    (tmp_path / "a/Thumbs.db").touch()
    (tmp_path / "a/scan.tif").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    warnings = ScanWarnings()
    [(_, stat_signatures)] = walk_source(tmp_path, warnings)
    assert list(stat_signatures) == ["a/1.JPG", "a/2.jpeg", "a/3.JPG.1"]
    assert warnings.unsupported_formats == {"TIF": 1}
