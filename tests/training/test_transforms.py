from random import Random

import numpy as np
import pytest
from PIL import Image

from camtrap.training.datasets import load_dataset
from camtrap.training.transforms.copy_paste import Cutout, Pose, paste_cutout
from camtrap.training.transforms.geometric import build_mosaic, crop_near_object, flip_sample
from camtrap.training.transforms.inpainting import remove_objects
from camtrap.training.transforms.sample import load_sample
from tests.support.datasets import write_dataset


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    dataset = load_dataset(write_dataset(tmp_path_factory.mktemp("dataset")))
    return [load_sample(image) for image in dataset.images[:3]]


def locate_red_pixels(sample):
    red, green, _ = np.asarray(sample.image, int).transpose(2, 0, 1)
    rows, columns = np.nonzero(red > green + 15)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / sample.pixel_scale


def test_boxes_match_the_pixels_after_every_transform(samples):
    blank, cat, _ = samples
    cutout = Cutout(Image.new("RGBA", (30, 20), "brown"), 0)
    pasted = paste_cutout(blank, Pose(cutout, x=0.9, y=0.7, size=0.3, brightness=1))
    for sample in (
        pasted,
        flip_sample(cat),
        build_mosaic([blank, blank, blank, cat], 2),
        *(crop_near_object(pasted, Random(seed)) for seed in range(5)),
    ):
        assert sample.target.boxes[0] == pytest.approx(locate_red_pixels(sample), abs=0.03)


def test_inpainting_turns_a_frame_into_a_blank(samples):
    blank, cat, other_cat = samples
    inpainted = remove_objects(cat, [cat, other_cat])
    assert not len(inpainted.target.boxes)
    assert np.abs(np.asarray(inpainted.image, int) - blank.image)[..., 0].mean() < 20
