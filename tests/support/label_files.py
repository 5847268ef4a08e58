"""MegaDetector's JSON for tests."""

import json

DETECTION = {"category": "1", "conf": 0.97, "bbox": [0.7, 0.1, 0.1, 0.1]}


def write_batch(project, *images, **fields):
    return project.write_file("results.json", json.dumps({"images": images, **fields}))
