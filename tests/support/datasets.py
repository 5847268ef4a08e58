"""Writes a small dataset in the COCO Camera Traps format."""

import json

import numpy as np

from tests.support.images import SIZE, make_scene, save_image

_LOCATIONS = [7] * 6 + ["b"] * 4 + [None] * 3
_CATEGORIES = [{"id": 0, "name": "Empty"}, {"id": 1, "name": "cat"}]


def get_cat_box(index):
    """Return the cat's box in image `index`. Every fourth image is blank."""
    return (0.05 + 0.3 * (index % 3), 0.4, 0.25, 0.3) if index % 4 else None


def write_dataset(directory, unboxed_indices=(), unlabeled_indices=()):
    """Write two cameras and three photographs, with the times only in the annotations."""
    images, annotations = [], []
    for index, location in enumerate(_LOCATIONS):
        box = get_cat_box(index)
        save_image(make_scene(index, box), directory / f"images/{index}.jpg", None)
        images.append(
            {"id": index, "file_name": f"{index}.jpg", "width": SIZE[0], "height": SIZE[1]}
            | {"location": location, "datetime": f"2024:05:01 12:00:{index:02}"}
        )
        annotation = {"image_id": index, "category_id": int(bool(box))}
        if box and index not in unboxed_indices:
            annotation["bbox"] = (np.array(box) * (SIZE * 2)).tolist()
        if index not in unlabeled_indices:
            annotations.append(annotation)
    content = {"images": images, "annotations": annotations, "categories": _CATEGORIES}
    (directory / "annotations.json").write_text(json.dumps(content))
    return directory
