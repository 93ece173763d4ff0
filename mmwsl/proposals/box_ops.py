"""IoU and non-maximum suppression for NumPy boxes.

Boxes are continuous xyxy coordinates, so a box's width is `x2 - x1`.
"""

import numpy as np

from mmwsl.ops.jit import compile_kernel


def compute_box_iou(boxes1: np.ndarray, boxes2: np.ndarray) -> np.ndarray:
    """Compute the pairwise intersection over union of two sets of boxes.

    Args:
        boxes1: (N, 4) xyxy boxes, or one (4,) box.
        boxes2: (M, 4) xyxy boxes, or one (4,) box.

    Returns:
        (N, M) float64 IoUs. A box with no area has an IoU of 0 with every box.
    """
    boxes1 = np.asarray(boxes1, np.float64).reshape(-1, 1, 4)
    boxes2 = np.asarray(boxes2, np.float64).reshape(1, -1, 4)
    top_left = np.maximum(boxes1[..., :2], boxes2[..., :2])
    bottom_right = np.minimum(boxes1[..., 2:], boxes2[..., 2:])
    intersection = (bottom_right - top_left).clip(min=0).prod(axis=-1)
    areas1 = (boxes1[..., 2:] - boxes1[..., :2]).prod(axis=-1)
    areas2 = (boxes2[..., 2:] - boxes2[..., :2]).prod(axis=-1)
    union = areas1 + areas2 - intersection
    return np.divide(intersection, union, out=np.zeros_like(intersection), where=intersection > 0)


def nms_sorted_boxes(boxes: np.ndarray, iou_threshold: float, max_count: int) -> np.ndarray:
    """Apply greedy non-maximum suppression to boxes that are already ranked.

    Args:
        boxes: (N, 4) xyxy boxes, best first.
        iou_threshold: A box is suppressed if its IoU with a kept box is strictly greater.
        max_count: The maximum number of boxes to keep.

    Returns:
        The int64 indices of the kept boxes, in ascending order.
    """
    boxes = np.ascontiguousarray(boxes, np.float32).reshape(-1, 4)
    return _run_nms(boxes, np.float32(iou_threshold), min(int(max_count), len(boxes)))


@compile_kernel()
def _run_nms(boxes: np.ndarray, iou_threshold: np.float32, max_count: int) -> np.ndarray:
    kept_indices = np.empty(max_count, np.int64)
    # One array per coordinate and no early exit, so that the inner loop is vectorized.
    kept_boxes = np.empty((4, max_count), np.float32)
    left, top, right, bottom = kept_boxes[0], kept_boxes[1], kept_boxes[2], kept_boxes[3]
    zero = np.float32(0)
    kept_count = 0
    for index in range(len(boxes)):
        if kept_count == max_count:
            break
        x1, y1, x2, y2 = boxes[index]
        area = (x2 - x1) * (y2 - y1)
        is_suppressed = False
        for k in range(kept_count):
            width = max(min(x2, right[k]) - max(x1, left[k]), zero)
            height = max(min(y2, bottom[k]) - max(y1, top[k]), zero)
            union = area + (right[k] - left[k]) * (bottom[k] - top[k]) - width * height
            is_suppressed |= width * height > iou_threshold * union
        if not is_suppressed:
            kept_boxes[:, kept_count] = boxes[index]
            kept_indices[kept_count] = index
            kept_count += 1
    return kept_indices[:kept_count]
