"""Tests of resizing label maps and boxes."""

import numpy as np
from scipy import ndimage

from mmwsl.images.resize import upscale_boxes, upscale_label_map


def test_upscale_boxes_matches_upscaled_label_map():
    labels = np.zeros((7, 9), np.int32)
    labels[2:5, 1:8] = 1
    [(rows, columns)] = ndimage.find_objects(upscale_label_map(labels, (100, 31, 3)))
    [box] = upscale_boxes(np.array([[1, 2, 8, 5]]), labels.shape, (100, 31, 3))
    assert box.tolist() == [columns.start, rows.start, columns.stop, rows.stop] == [3, 29, 28, 71]
