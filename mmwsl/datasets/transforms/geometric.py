"""A resize transform for backbones that split the image into patches."""

from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmwsl.images.resize import resize_to_grid


@TRANSFORMS.register_module()
class ResizeToGrid(BaseTransform):
    """Resizes both sides to multiples of a stride, so that a feature map spans the image exactly.

    Ground-truth boxes and masks that are loaded after it stay in the original image's coordinates.

    Args:
        long_side: The target length of the longer side, in pixels, before rounding.
        cell: The backbone's stride or patch size, in pixels.
    """

    def __init__(self, long_side: int, cell: int) -> None:
        self.long_side, self.cell = long_side, cell

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Resize the image and any boxes that are already loaded.

        Args:
            results: The sample, with an (H, W, 3) `img`, and optionally `gt_bboxes`.

        Returns:
            The sample, with `img`, `img_shape`, `scale_factor` and `homography_matrix` updated.
        """
        input_height, input_width = results["img"].shape[:2]
        results["img"] = resize_to_grid(results["img"], self.long_side, self.cell)
        height, width = results["img_shape"] = results["img"].shape[:2]
        results["scale_factor"] = width / input_width, height / input_height
        if "gt_bboxes" in results:
            results["gt_bboxes"].rescale_(results["scale_factor"])
        scale_matrix = np.diag([*results["scale_factor"], 1]).astype(np.float32)
        homography = results.get("homography_matrix", np.eye(3, dtype=np.float32))
        results["homography_matrix"] = scale_matrix @ homography
        return results
