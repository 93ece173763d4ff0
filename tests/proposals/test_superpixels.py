"""Tests of graph-based superpixel segmentation."""

import numpy as np
import pytest
from scipy import ndimage

from mmwsl.images.resize import limit_pixel_count
from mmwsl.proposals.superpixels import superpixels
from mmwsl.utils.errors import InputError


def compute_reference_superpixels(channel, k, min_size):
    """Run the paper's algorithm on one channel, relabeling the whole image at each merge."""
    labels = np.arange(channel.size).reshape(channel.shape)
    edges = [
        (abs(int(channel[y, x]) - int(channel[neighbor])), (y, x), neighbor)
        for y, x in np.ndindex(channel.shape)
        for neighbor in ((y, x + 1), (y + 1, x))
        if neighbor[0] < channel.shape[0] and neighbor[1] < channel.shape[1]
    ]
    internal_differences = np.zeros(channel.size)
    for is_min_size_pass in (False, True):
        for weight, source, target in sorted(edges):
            pair = np.sort([labels[source], labels[target]])
            sizes = np.array([(labels == label).sum() for label in pair])
            if is_min_size_pass:
                should_merge = sizes.min() < min_size
            else:
                should_merge = weight <= min(internal_differences[pair] + k / sizes)
            if should_merge and pair[0] != pair[1]:
                labels[labels == pair[1]] = pair[0]
                internal_differences[pair[0]] = weight
    return np.unique(labels, return_inverse=True)[1].reshape(channel.shape)


@pytest.mark.parametrize("shape", [(14, 17), (1, 40), (40, 1)])
@pytest.mark.parametrize(("k", "min_size"), [(0, 0), (30, 1), (60, 5)])
def test_superpixels_match_reference(shape, k, min_size):
    image = np.zeros((*shape, 3), np.uint8)
    image[..., 0] = np.random.default_rng(k).integers(0, 120, shape)
    expected = compute_reference_superpixels(image[..., 0], k, min_size)
    assert expected.max() > 1
    np.testing.assert_array_equal(superpixels(image, k, 0, min_size), expected)


def test_superpixels_single_channel_step_separates_regions():
    colors = np.array([[0, 0, 0], [90, 0, 0], [90, 90, 0], [90, 90, 90]], np.uint8)
    bands = np.tile(np.arange(4).repeat(10), (10, 1))
    np.testing.assert_array_equal(superpixels(colors[bands], sigma=0), bands)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (2000, 1), (90, 130)])
def test_superpixels_downscaled_image_returns_connected_full_size_labels(shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert limit_pixel_count(image, 500)[..., 0].size <= 500
    labels = superpixels(image, k=5, min_size=4, max_pixels=500)
    assert labels.shape == shape and labels.dtype == np.int32
    assert all(ndimage.label(labels == label)[1] == 1 for label in range(labels.max() + 1))


@pytest.mark.parametrize("name", ["k", "sigma", "min_size", "max_pixels"])
def test_superpixels_negative_setting_raises(name):
    with pytest.raises(InputError, match=name):
        superpixels(np.zeros((4, 4, 3), np.uint8), **{name: -1})
