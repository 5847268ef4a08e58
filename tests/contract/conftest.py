import pytest
from safetensors.numpy import load_file, save_file

from tests.contract.harness import FIXTURES, USER_WEIGHTS, Workspace


@pytest.fixture(scope="session")
def pinned_weights(tmp_path_factory):
    """The path of the weights that release 0.3.0 shipped."""
    path = tmp_path_factory.mktemp("weights") / "0.3.0.safetensors"
    patch = load_file(FIXTURES / "shipped-weights-patch.safetensors")
    save_file(load_file(USER_WEIGHTS) | patch, path)
    return path


@pytest.fixture(scope="session")
def shared_survey(tmp_path_factory, pinned_weights):
    """The upgraded 0.3.0 state, without its originals, for tests that do not change it."""
    workspace = Workspace(tmp_path_factory.mktemp("survey"), pinned_weights).extract("state-0.3.0")
    workspace.export("detections")
    return workspace


@pytest.fixture
def survey(shared_survey, tmp_path):
    """A copy of `shared_survey` that a test may change."""
    return shared_survey.copy_to(tmp_path)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """The source directory of the fixture states, at another path than they have stored."""
    return Workspace(tmp_path_factory.mktemp("originals")).extract("images").root / "cards"
