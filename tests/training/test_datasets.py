import pytest

from camtrap.errors import CamtrapError
from camtrap.training.datasets import HoldOut, load_dataset
from tests.support.datasets import write_dataset


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    return load_dataset(write_dataset(directory, unboxed_indices=[2], unlabeled_indices=[3]))


def test_an_image_is_background_only_for_the_boxed_categories(dataset):
    blank, cat = dataset.images[:2]
    assert cat.target.is_exhaustive.tolist() == [True, False, False]
    assert blank.target.is_exhaustive.all()


def test_an_image_without_a_box_or_without_an_annotation_is_not_a_blank(dataset):
    unboxed, unlabeled = dataset.images[2:4]
    assert (unboxed.labels, unlabeled.labels) == ({"animal"}, set())
    assert not unboxed.target.has_supervision
    assert not unlabeled.target.has_supervision


def test_a_hold_out_splits_a_dataset_and_rejects_an_unknown_camera(dataset):
    hold_out = HoldOut(frozenset({"b"}))
    [remaining] = hold_out.remove_from([dataset])
    assert {image.camera for image in remaining.images} == {"7", None}
    assert [image.camera for image in hold_out.select_from(dataset)] == ["b"] * 4
    with pytest.raises(CamtrapError, match="`location` c"):
        HoldOut(frozenset({"c"})).remove_from([dataset])


def test_an_invalid_annotation_file_is_reported_with_the_field(tmp_path):
    (tmp_path / "annotations.json").write_text('{"images": [{"id": 1}]}')
    with pytest.raises(CamtrapError, match=r"annotations.json: images.0.file_name"):
        load_dataset(tmp_path)
