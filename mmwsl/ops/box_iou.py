"""Pairwise IoU and candidate selection, without synchronizing with the GPU."""

import torch
from torch import Tensor
from torchvision.ops import box_iou

_CHUNK_SIZE = 512  # boxes per call; `box_iou` needs eight times the memory of its result


def compute_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Compute the intersection over union of every pair of boxes, in chunks that limit memory.

    Args:
        boxes1: (R, 4) xyxy boxes.
        boxes2: (S, 4) xyxy boxes.

    Returns:
        The (R, S) IoU matrix. The IoU of two boxes of zero area is 0, not NaN.
    """
    return torch.cat([box_iou(chunk, boxes2).nan_to_num() for chunk in boxes1.split(_CHUNK_SIZE)])


def get_candidate_indices(mask: Tensor) -> Tensor:
    """Return a superset of the indices at which a mask is true.

    The caller must still apply `mask` to the elements that it gathers with these indices.

    Args:
        mask: An (R,) bool mask.

    Returns:
        Ascending indices. On a CPU they are those of the true elements, or index 0 alone if there
            are none. On a GPU they are all R indices, because counting would synchronize.
    """
    if mask.is_cpu and mask.any():
        return mask.nonzero()[:, 0]
    return torch.arange(1 if mask.is_cpu else len(mask), device=mask.device)
