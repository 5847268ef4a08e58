import pytest

from tests.support.datasets import write_dataset


@pytest.fixture(scope="package")
def dataset_directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))
