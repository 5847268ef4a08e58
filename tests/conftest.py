from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import ProjectHarness

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the real images in ../shared/data")
    return directory


@pytest.fixture
def empty_project(tmp_path):
    """A project without a detector, whose database the test writes directly."""
    return ProjectHarness(tmp_path, None)
