"""Prediction on an image that is far larger than the training images, in overlapping tiles."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import torch
from torchvision.ops import batched_nms

from mmwsl.ops.tiling import split_axis
from mmwsl.structures.prediction import Prediction

_OVERLAP_FRACTION = 0.25
_MARGIN_FRACTION = 0.02  # Of the tile side. Both tiles keep a box whose center is this near a seam.
_NMS_IOU = 0.5


def predict_in_tiles(
    predict: Callable[[np.ndarray], Prediction], image: np.ndarray, tile_side: int
) -> Prediction:
    """Predict each tile, and merge the results.

    Seams lie in the middle of the overlaps. A tile contributes the mask between its seams, and the
    boxes that are centered there, so an object smaller than the overlap is never cut.

    Args:
        predict: Predicts one (h, w, 3) tile.
        image: The (H, W, 3) image.
        tile_side: The maximum side of a tile, in pixels.

    Returns:
        The prediction for `image`. A tag's probability is its maximum over the tiles.
    """
    height, width = image.shape[:2]
    mask, tile_tags, detections = None, [], []
    margin = _MARGIN_FRACTION * tile_side
    for (rows, top, bottom), (columns, left, right) in product(
        _list_tiles(height, tile_side), _list_tiles(width, tile_side)
    ):
        tile = predict(image[rows, columns])
        tile_tags.append(tile.tags)
        x, y = columns.start, rows.start
        if tile.mask is not None:
            mask = np.zeros((height, width), tile.mask.dtype) if mask is None else mask
            mask[top:bottom, left:right] = tile.mask[top - y : bottom - y, left - x : right - x]
        if tile.boxes is not None:
            boxes = tile.boxes + np.array([x, y, x, y], np.float32)
            centers = (boxes[:, :2] + boxes[:, 2:]) / 2
            is_inside = (centers + margin >= (left, top)) & (centers - margin <= (right, bottom))
            fields = boxes, np.asarray(tile.scores), np.asarray(tile.labels)
            detections.append([field[is_inside.all(axis=1)] for field in fields])
    merged = replace(
        tile, size=(width, height), tags=np.max(tile_tags, axis=0), mask=mask, foreground=None
    )
    if not detections:
        return merged
    boxes, scores, labels = map(np.concatenate, zip(*detections))
    kept = batched_nms(*map(torch.from_numpy, (boxes, scores, labels)), _NMS_IOU).numpy()
    return replace(merged, boxes=boxes[kept], scores=scores[kept], labels=labels[kept])


def _list_tiles(length: int, tile_side: int) -> list[tuple[slice, int, int]]:
    """Return each tile along one axis, with the seams before and after it."""
    tiles = split_axis(length, tile_side, int(_OVERLAP_FRACTION * tile_side))
    seams = [0, *((first.stop + second.start) // 2 for first, second in pairwise(tiles)), length]
    return list(zip(tiles, seams, seams[1:]))
