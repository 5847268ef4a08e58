"""Fixtures that load the model, once for the session."""

import pytest

from camtrap.config import Config
from camtrap.domain.options import Device
from tests.support.project import ProjectHarness


@pytest.fixture(scope="session")
def detector():
    # Imported late, so that collecting these tests does not load torch.
    from camtrap.pipeline.factory import Detector

    return Detector.load(Config(device=Device.CPU))


@pytest.fixture(scope="session")
def create_project(tmp_path_factory, detector):
    return lambda: ProjectHarness(tmp_path_factory.mktemp("project"), detector)


@pytest.fixture
def project(create_project):
    return create_project()
