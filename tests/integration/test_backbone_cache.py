"""Eviction of converted backbones from the cache."""

import os
import time

from camtrap.models.runtimes.conversion import evict_unused_backbones
from camtrap.utils.time import SECONDS_PER_DAY


def create_file(path, age_seconds):
    path.touch()
    modified_at = time.time() - age_seconds
    os.utime(path, (modified_at, modified_at))


def test_only_backbones_that_were_unused_for_a_month_are_evicted(tmp_path):
    for name, age_days in (("current", 90), ("recent", 20), ("unused", 40)):
        for suffix in ("xml", "bin"):
            create_file(tmp_path / f"backbone-{name}.{suffix}", age_days * SECONDS_PER_DAY)
    create_file(tmp_path / ".partial-0123456789abcdef.bin", SECONDS_PER_DAY)
    evict_unused_backbones(tmp_path / "backbone-current.xml")
    evict_unused_backbones(tmp_path / "backbone-recent.xml")
    assert [path.stem for path in sorted(tmp_path.iterdir())] == [
        *["backbone-current"] * 2,
        *["backbone-recent"] * 2,
    ]
