"""Checks of the transforms in a tag dataset's pipeline."""

from collections.abc import Sequence
from itertools import chain, product
from typing import Any

import mmcv.transforms as mmcv_transforms
import mmdet.datasets.transforms as mmdet_transforms
import mmseg.datasets.transforms as mmseg_transforms
from mmengine.dataset import Compose

from mmwsl.datasets import ProposalLoader, ResizeToGrid
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

# Geometric transforms that update `homography_matrix`, with which `ProposalLoader` maps boxes.
_HOMOGRAPHY_TRANSFORMS = (
    ResizeToGrid, mmdet_transforms.Resize, mmdet_transforms.RandomFlip, mmdet_transforms.RandomCrop,
    mmdet_transforms.GeomTransform,
)  # fmt: skip
_GEOMETRIC_TRANSFORMS = (
    *_HOMOGRAPHY_TRANSFORMS, mmcv_transforms.Resize, mmcv_transforms.RandomFlip,
    mmcv_transforms.CenterCrop, mmdet_transforms.Expand, mmdet_transforms.MinIoURandomCrop,
    mmdet_transforms.RandomAffine, mmdet_transforms.RandomCenterCropPad,
    mmdet_transforms.RandomShift, mmseg_transforms.RandomCrop, mmseg_transforms.RandomRotate,
    mmseg_transforms.RandomRotFlip, mmseg_transforms.ResizeToMultiple,
)  # fmt: skip
_MIXING_TRANSFORMS = (
    mmdet_transforms.Mosaic, mmdet_transforms.MixUp, mmdet_transforms.CachedMixUp,
    mmdet_transforms.CopyPaste, mmseg_transforms.RandomMosaic,
)  # fmt: skip
_GROUND_TRUTH_TRANSFORMS = (
    mmdet_transforms.FilterAnnotations, mmdet_transforms.MinIoURandomCrop,
    mmdet_transforms.RandomAffine, mmdet_transforms.RandomCenterCropPad,
    mmdet_transforms.RandomShift, mmseg_transforms.LoadAnnotations, mmseg_transforms.GenerateEdge,
)  # fmt: skip
_SEQUENCE_WRAPPERS = (
    Compose, mmcv_transforms.Compose, mmcv_transforms.RandomApply, mmcv_transforms.KeyMapper,
)  # fmt: skip


def expand_pipeline(pipeline: Any) -> list[list[Any]]:
    """List the sequences of transforms that a pipeline can apply.

    Args:
        pipeline: A built transform, or a list of them.

    Returns:
        One flat list per combination of `TestTimeAug` views and `RandomChoice` branches.
    """
    if isinstance(pipeline, list):
        return [list(chain(*parts)) for parts in product(*map(expand_pipeline, pipeline))]
    if isinstance(pipeline, mmcv_transforms.TestTimeAug):
        return list(chain(*map(expand_pipeline, pipeline.subroutines)))
    if isinstance(pipeline, mmcv_transforms.RandomChoice):
        return list(chain(*map(expand_pipeline, pipeline.transforms)))
    if isinstance(pipeline, _SEQUENCE_WRAPPERS):
        return expand_pipeline(pipeline.transforms)
    return [[pipeline]]


def check_proposal_alignment(transforms: Sequence[Any]) -> None:
    """Check that proposals undergo every geometric transform of their image.

    Args:
        transforms: One result of `expand_pipeline`.

    Raises:
        InputError: If a geometric transform follows `ProposalLoader`, or precedes it and does not
            record a homography.
    """
    loader_indices = [i for i, item in enumerate(transforms) if isinstance(item, ProposalLoader)]
    if not loader_indices:
        return
    untracked = [
        item
        for item in transforms
        if _is_geometric(item) and not isinstance(_unwrap_resize(item), _HOMOGRAPHY_TRANSFORMS)
    ]
    if untracked:
        raise InputError(
            f"{_format_names(untracked)} cannot be used with ProposalLoader: it moves the image "
            "but records no homography_matrix for the proposals. Use mmdet's Resize, RandomFlip, "
            "RandomCrop, Rotate, ShearX or TranslateX"
        )
    if subsequent := list(filter(_is_geometric, transforms[loader_indices[-1] + 1 :])):
        raise InputError(
            f"ProposalLoader must come after {_format_names(subsequent)} in the pipeline"
        )


def check_tag_transforms(transforms: Sequence[Any]) -> None:
    """Check that no transform invalidates the tags of a training sample.

    Args:
        transforms: One result of `expand_pipeline`.

    Raises:
        InputError: If a transform combines several images.
    """
    if mixing := [item for item in transforms if isinstance(item, _MIXING_TRANSFORMS)]:
        raise InputError(
            f"{_format_names(mixing)} cannot be used with a tag dataset: it combines several "
            "images, but keeps the tags of only one"
        )


def list_ground_truth_transforms(transforms: Sequence[Any]) -> list[str]:
    """List the stock transforms that fail on a sample without boxes and masks.

    Args:
        transforms: One result of `expand_pipeline`.

    Returns:
        Their names, each with the argument that causes the requirement if there is one.
    """
    loads_boxes = any(isinstance(item, mmdet_transforms.LoadAnnotations) for item in transforms)
    names = []
    for item in transforms:
        name = type(item).__name__
        if isinstance(item, _GROUND_TRUTH_TRANSFORMS):
            names.append(name)
        elif isinstance(item, mmdet_transforms.LoadAnnotations) and (
            item.with_mask or item.with_seg
        ):
            names.append(f"{name} with with_mask or with_seg")
        elif isinstance(item, mmseg_transforms.RandomCrop) and item.cat_max_ratio < 1:
            names.append(f"{name} with cat_max_ratio={item.cat_max_ratio}")
        elif (
            isinstance(item, mmdet_transforms.RandomCrop)
            and loads_boxes
            and not item.allow_negative_crop
        ):
            names.append(f"{name} with allow_negative_crop=False after LoadAnnotations")
    return names


def _unwrap_resize(transform: Any) -> Any:
    """Return the `Resize` that `RandomResize` and similar transforms delegate to."""
    return getattr(transform, "resize", transform)


def _is_geometric(transform: Any) -> bool:
    """Check whether a transform moves pixels."""
    if isinstance(transform, mmdet_transforms.Albu):
        return _has_spatial_augmentation(transform.aug)
    return isinstance(_unwrap_resize(transform), _GEOMETRIC_TRANSFORMS)


def _has_spatial_augmentation(augmentation: Any) -> bool:
    """Check an albumentations transform or composition. Only spatial ones apply to masks."""
    children = getattr(augmentation, "transforms", ())
    return hasattr(augmentation, "apply_to_mask") or any(map(_has_spatial_augmentation, children))


def _format_names(transforms: Sequence[Any]) -> str:
    return format_items([type(item).__name__ for item in transforms])
