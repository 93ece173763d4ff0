"""Tests of the visualization of predictions."""

import numpy as np

from mmwsl.results.drawing import draw
from mmwsl.utils.palette import get_class_color


def test_draw_large_image_scales_boxes_and_shows_top_box_per_tag(make_item):
    boxes = [(0, 0.02, 100, 100, 300, 300), (0, 0.01, 400, 100, 500, 300)]
    boxes += [(1, 0.29, 600, 100, 700, 300), (1, 0.31, 800, 100, 900, 300)]
    _, prediction = make_item(boxes=boxes, size=(2560, 400))
    image = np.zeros((400, 2560, 3), np.uint8)
    visualization = draw(image, prediction)
    assert visualization.shape == (200, 1280, 3)
    outline_columns = [x for start in (50, 146, 400, 446) for x in range(start, start + 4)]
    assert np.flatnonzero(visualization[100].any(axis=1)).tolist() == outline_columns
    assert tuple(visualization[100, 400]) == get_class_color(1)
    assert not image.any()


def test_draw_mask_tints_only_foreground(make_item, mask):
    _, prediction = make_item(boxes=None, mask=mask)
    visualization = draw(np.zeros((50, 100, 3), np.uint8), prediction)
    assert visualization[45, 85].tolist() == [
        round(0.4 * channel) for channel in get_class_color(1)
    ]
    assert not visualization[45, 50].any()


def test_draw_non_ascii_name_and_single_pixel_image_renders(make_item):
    def draw_class(name, size):
        boxes, mask = [(0, 1, 0, 0, *size)], np.ones(size[::-1], int)
        _, prediction = make_item(classes=(name,), tags=[1], boxes=boxes, mask=mask, size=size)
        return draw(np.zeros((*size[::-1], 3), np.uint8), prediction)

    assert not np.array_equal(draw_class("ж", (100, 50)), draw_class("ю", (100, 50)))
    assert draw_class("é\nx", (1, 1)).shape == (1, 1, 3)
