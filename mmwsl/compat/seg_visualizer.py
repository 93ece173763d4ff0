"""A patch that lets mmseg's visualizer draw a training sample that has tags but no mask."""

from functools import wraps
from typing import Any

import numpy as np
from mmengine.structures import PixelData
from mmseg.visualization import SegLocalVisualizer

_add_stock_datasample = SegLocalVisualizer.add_datasample


def patch_seg_visualizer() -> None:
    """Make `SegLocalVisualizer` draw the plain image of a sample with only tags.

    It otherwise passes None to OpenCV, so mmseg's `browse_dataset.py` fails on a tag dataset.
    Other samples are drawn as before.
    """
    SegLocalVisualizer.add_datasample = _add_datasample


@wraps(_add_stock_datasample)
def _add_datasample(
    self: Any, name: str, image: np.ndarray, data_sample: Any = None, *args: Any, **kwargs: Any
) -> None:
    fields = set(data_sample.all_keys()) if data_sample is not None else set()
    if "tags" in fields and not fields & {"gt_sem_seg", "pred_sem_seg"}:
        ignored_pixels = PixelData(data=np.full((1, *image.shape[:2]), 255)).to_tensor()
        data_sample = data_sample.new(gt_sem_seg=ignored_pixels)
    _add_stock_datasample(self, name, image, data_sample, *args, **kwargs)
