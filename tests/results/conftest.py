"""Fixtures for the tests of visualizations, reports and writers."""

import numpy as np
import pytest
from PIL import Image

from mmwsl.structures.prediction import Prediction
from mmwsl.structures.record import Instance, Record


@pytest.fixture
def make_item(tmp_path):
    """A factory that saves a gray image and returns its (record, prediction) pair.

    Each row of `boxes` is (label, score, x1, y1, x2, y2).
    """

    def build_item(
        image_id="a",
        gt_tags=(),
        tags=(0.9, 0.1),
        boxes=(),
        mask=None,
        classes=("cat", "dog"),
        size=(100, 50),
        file_name=None,
    ):
        path = tmp_path / "images" / (file_name or f"{image_id}.jpg")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", size, (100, 100, 100)).save(path)
        box_fields = {}
        if boxes is not None:
            rows = np.array(boxes, np.float32).reshape(-1, 6)
            box_fields = dict(labels=rows[:, 0].astype(int), scores=rows[:, 1], boxes=rows[:, 2:])
        instances = None if gt_tags is None else tuple(map(Instance, gt_tags))
        prediction = Prediction(classes, size, np.array(tags, np.float32), mask=mask, **box_fields)
        return Record(image_id, path, instances), prediction

    return build_item


@pytest.fixture
def mask():
    """A (50, 100) mask: 30 columns of cat, 40 of background and 30 of dog."""
    return np.repeat([[1, 0, 2]], 50, axis=0).repeat([30, 40, 30], axis=1)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def list_files():
    """A function that returns the relative paths of a directory's files, without the manifest."""

    def list_relative_paths(directory):
        paths = (path for path in directory.rglob("*") if path.is_file())
        return {path.relative_to(directory).as_posix() for path in paths} - {".mmwsl-files"}

    return list_relative_paths
