"""Synthetic inputs and helpers for the tests of hierarchical grouping."""

import numpy as np
import pytest
from scipy import ndimage

from mmwsl.proposals.grouping.region_graph import RegionGraph
from mmwsl.proposals.superpixels import superpixels


@pytest.fixture
def small_graph():
    """The graph of four superpixels on a 3 x 4 image."""
    return RegionGraph.from_labels(np.array([[0, 0, 1, 1], [0, 0, 1, 1], [2, 3, 3, 3]], np.int32))


@pytest.fixture
def build_random_graph():
    """Return a function from a seed to the superpixel graph of a noise image."""

    def build_graph(seed):
        image = np.random.default_rng(seed).integers(0, 256, (13, 15, 3), np.uint8)
        graph = RegionGraph.from_labels(superpixels(image, k=0, min_size=4))
        assert len(graph) > 12
        return graph

    return build_graph


@pytest.fixture
def compute_mask_box():
    """Return a function from a bool mask to its xyxy bounding box."""

    def compute_box(mask):
        [(rows, columns)] = ndimage.find_objects(mask.astype(int))
        return [columns.start, rows.start, columns.stop, rows.stop]

    return compute_box


@pytest.fixture
def draw_scene():
    """Return a function that draws a disk and a two-colored bar on noise, with their masks."""

    def draw_image_and_masks(scale_factor=1):
        y, x = np.mgrid[: 120 * scale_factor, : 200 * scale_factor] / scale_factor
        disk = (y - 40) ** 2 + (x - 50) ** 2 < 25**2
        bar = (abs(y - 85) < 15) & (abs(x - 140) < 40)
        image = np.full((*y.shape, 3), (90, 130, 90))
        image[disk] = 220, 40, 40
        image[bar] = 30, 30, 200
        image[bar & (x > 140)] = 230, 220, 30
        noise = np.random.default_rng(0).integers(-20, 21, image.shape)
        return (image + noise).astype(np.uint8), [disk, bar]

    return draw_image_and_masks


@pytest.fixture
def mosaic_image():
    """An image of 15 x 21 randomly colored tiles."""
    tiles = np.random.default_rng(0).integers(0, 256, (15, 21, 3), np.uint8)
    return tiles.repeat(7, axis=0).repeat(7, axis=1)
