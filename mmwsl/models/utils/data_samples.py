"""Access to the tags, masks and geometry in the data samples of mmdet and mmseg.

Inside mmwsl and in mmseg, a mask has 0 for the background and c + 1 for class c. mmdet's has -1 and
c. `pack_mmdet_mask` and `get_predicted_mask` are the only conversions between the two.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.structures import BaseDataElement, PixelData
from torch import Tensor

from mmwsl.utils.errors import InputError

_FLIP_DIMS = dict(horizontal=[-1], vertical=[-2], diagonal=[-2, -1])


def pack_mmdet_mask(mask: Tensor) -> PixelData:
    """Convert a mask to the `pred_sem_seg` of an mmdet data sample.

    Args:
        mask: (H, W) labels with 0 for the background.

    Returns:
        Pixel data whose (1, H, W) `sem_seg` holds class indices, and the ignore index -1 for the
            background.
    """
    return PixelData(sem_seg=mask[None] - 1, metainfo=dict(ignore_index=-1))


def get_predicted_mask(pixels: Any) -> Tensor:
    """Return the mask that a segmentor or a detector predicted.

    Args:
        pixels: The `pred_sem_seg` of a data sample, as `PixelData` or as a dict. mmseg's has the
            key `data`, and mmdet's has `sem_seg`.

    Returns:
        (H, W) labels with 0 for the background.
    """
    return pixels.get("data")[0] if "data" in pixels else pixels.get("sem_seg")[0] + 1


def stack_tags(
    samples: Sequence[BaseDataElement], num_classes: int, device: torch.device
) -> Tensor:
    """Stack the tags of a batch.

    Args:
        samples: N data samples, each with (C,) `tags`.
        num_classes: The C that the caller expects, excluding the background.
        device: The device of the result.

    Returns:
        (N, C) tags: 1 for a present class, 0 for an absent class and -1 for an ignored class.

    Raises:
        InputError: If a sample has no tags, or their length is not `num_classes`.
    """
    if any("tags" not in sample for sample in samples):
        raise InputError(
            "a training sample has no tags: use a tag dataset, such as VOCTagDataset, and list "
            "'tags' in the meta_keys of the pipeline's last transform"
        )
    tags = torch.from_numpy(np.stack([sample.tags for sample in samples]))
    if tags.shape[1] != num_classes:
        raise InputError(f"the data has {tags.shape[1]} classes, but the head has {num_classes}")
    return tags.to(device, non_blocking=True)


def crop_padding(maps: Tensor, sample: BaseDataElement) -> Tensor:
    """Remove the rows and columns of one image's maps that lie entirely in the batch padding.

    Args:
        maps: (..., h, w) maps that span the padded image.
        sample: The image's data sample, with `img_shape`, and with mmdet's `batch_input_shape` or
            mmseg's `padding_size` if the image was padded.

    Returns:
        A view of the top left part of `maps`.
    """
    image_size = sample.img_shape[:2]
    _, right, _, bottom = sample.get("padding_size", (0, 0, 0, 0))
    padded_size = sample.get("batch_input_shape", (image_size[0] + bottom, image_size[1] + right))
    height, width = (
        math.ceil(map_side * image_side / padded_side)
        for map_side, image_side, padded_side in zip(maps.shape[-2:], image_size, padded_size)
    )
    return maps[..., :height, :width]


def build_valid_mask(samples: Sequence[BaseDataElement], maps: Tensor) -> Tensor:
    """Build the mask of the feature-map locations that are not batch padding.

    Args:
        samples: N data samples.
        maps: (N, C, h, w) maps that span the padded images.

    Returns:
        An (N, h, w) bool mask that is True at the locations that `crop_padding` keeps.
    """
    valid = torch.zeros_like(maps[:, 0], dtype=torch.bool)
    for image_mask, sample in zip(valid, samples):
        crop_padding(image_mask, sample).fill_(True)
    return valid


def undo_flip(maps: Tensor, sample: BaseDataElement) -> Tensor:
    """Undo the flip of a test pipeline on one image's maps.

    Args:
        maps: (..., h, w) maps without padding.
        sample: The image's data sample, with `flip` and `flip_direction` if it was flipped.

    Returns:
        (..., h, w) maps in the orientation of the original image.
    """
    return maps.flip(_FLIP_DIMS[sample.flip_direction]) if sample.get("flip") else maps


def map_boxes_to_original(boxes: Tensor, sample: BaseDataElement) -> Tensor:
    """Undo the resize and the flip of a test pipeline on one image's boxes.

    Args:
        boxes: (..., 4) xyxy boxes in the pixels of the model's input.
        sample: The image's data sample, with `ori_shape`, and with `scale_factor`, `flip` and
            `flip_direction` if they apply.

    Returns:
        (..., 4) xyxy boxes in the pixels of the original image, clipped to it.
    """
    height, width = sample.ori_shape[:2]
    # One tensor, so that there is one copy to the device.
    geometry = torch.tensor(
        [sample.get("scale_factor", (1, 1)), (width, height)], dtype=boxes.dtype
    )
    scale_factor, max_coordinates = geometry.repeat(1, 2).to(boxes.device, non_blocking=True)
    direction = sample.flip_direction if sample.get("flip") else None
    x1, y1, x2, y2 = (boxes / scale_factor).unbind(-1)
    if direction in ("horizontal", "diagonal"):
        x1, x2 = width - x2, width - x1
    if direction in ("vertical", "diagonal"):
        y1, y2 = height - y2, height - y1
    return torch.stack([x1, y1, x2, y2], -1).clamp(min=0).minimum(max_coordinates)
