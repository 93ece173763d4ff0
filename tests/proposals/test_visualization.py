"""Tests of drawing proposals."""

import numpy as np

from mmwsl.proposals import Proposals
from mmwsl.proposals.visualization import draw_proposals


def test_draw_proposals_scales_boxes_and_segments():
    image = np.full((40, 80, 3), 200, np.uint8)
    superpixels = np.zeros((40, 80), np.uint8)
    superpixels[10:30, 40:70] = 1
    regions = Proposals(np.float32([[40, 10, 70, 30]]), None, superpixels, np.array([[0, 1]], bool))
    visualization = draw_proposals(image, regions)
    rows, columns = np.nonzero((visualization[:400] != 200).any(axis=2))
    drawn_box = columns.min(), rows.min(), columns.max(), rows.max()
    np.testing.assert_allclose(drawn_box, [400, 100, 700, 300], atol=2)
    assert (visualization[450, 140, 0], visualization[450, 60, 0]) == (200, 50)


def test_draw_proposals_extreme_shapes_draw_pixels():
    for shape in [(1, 1), (3, 2000), (2000, 3)]:
        boxes = np.float32([[0, 0, *shape[::-1]]])
        regions = Proposals(boxes, None, np.zeros(shape, int), np.ones((1, 1), bool))
        assert draw_proposals(np.zeros((*shape, 3), np.uint8), regions).any()
