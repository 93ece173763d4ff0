"""torchvision's NMS and RoI ops as substitutes for the compiled ops that mmcv-lite lacks."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from torch import Tensor
from torchvision import ops


def patch_mmcv_ops() -> None:
    """Provide `mmcv._ext` if mmcv has none. A compiled mmcv is not changed.

    mmdet and mmseg import `mmcv.ops`, which fails without that extension module.
    """
    if find_spec("mmcv._ext") is not None:
        return
    sys.modules["mmcv._ext"] = TorchvisionExtension()
    from mmcv.ops.roi_align import RoIAlignFunction
    from mmcv.ops.roi_pool import RoIPoolFunction

    # At import, mmcv binds each autograd function's `apply` to two module-level names.
    for name, autograd_function, substitute in (
        ("roi_align", RoIAlignFunction, roi_align),
        ("roi_pool", RoIPoolFunction, ops.roi_pool),
    ):
        autograd_function.apply = staticmethod(substitute)
        setattr(sys.modules["mmcv.ops"], name, substitute)
        setattr(sys.modules[f"mmcv.ops.{name}"], name, substitute)


class TorchvisionExtension(ModuleType):
    """A substitute for `mmcv._ext`. Any op but `nms` raises when it is called, not on import."""

    def __init__(self) -> None:
        super().__init__("mmcv._ext")
        self.__spec__ = ModuleSpec(self.__name__, loader=None)

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        """Run non-maximum suppression with the signature of mmcv's compiled op.

        Args:
            boxes: (N, 4) xyxy boxes.
            scores: (N,) scores.
            iou_threshold: A box is suppressed if its IoU with a higher-scoring box exceeds this.
            offset: 0 or 1, added to each box's width and height.

        Returns:
            The indices of the kept boxes, by descending score.
        """
        boxes = boxes.float()
        offset_boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return ops.nms(offset_boxes, scores.float(), iou_threshold)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def raise_unavailable(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(f"the op {name} needs a compiled mmcv; this is mmcv-lite")

        return raise_unavailable


def roi_align(
    features: Tensor,
    rois: Tensor,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    """Run torchvision's RoIAlign with the signature of `mmcv.ops.roi_align`.

    Args:
        features: (N, C, H, W) feature maps.
        rois: (R, 5) rows of a batch index and an xyxy box in image coordinates.
        output_size: The (height, width) of each pooled region.
        spatial_scale: The factor from image coordinates to feature-map coordinates.
        sampling_ratio: Sampling points per bin along each axis. 0 adapts it to the RoI's size.
        pool_mode: Only 'avg' is supported.
        aligned: Whether to shift the boxes by half a pixel, as Detectron2 does.

    Returns:
        (R, C, height, width) pooled features.

    Raises:
        NotImplementedError: If `pool_mode` is not 'avg'.
    """
    if pool_mode != "avg":
        raise NotImplementedError("roi_align with max pooling needs a compiled mmcv")
    return ops.roi_align(features, rois, output_size, spatial_scale, sampling_ratio, aligned)
