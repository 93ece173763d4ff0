"""Transforms that load images and region proposals."""

from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmwsl.images import read_image
from mmwsl.images.io import has_high_bit_depth
from mmwsl.images.levels import Levels, check_levels
from mmwsl.images.original import convert_bgr_to_rgb, get_original_image
from mmwsl.proposals.methods import resolve_settings
from mmwsl.proposals.source import ProposalSource
from mmwsl.utils.errors import InputError


@TRANSFORMS.register_module()
class LoadPhoto(BaseTransform):
    """Loads any file that `read_image` supports, oriented as an image viewer displays it.

    It combines `LoadImageFromFile` and `KeepOriginal`.

    Args:
        max_aspect: The maximum ratio of the long side to the short side. A thinner image is
            stretched to this ratio, and the result is treated as the original image. This is for
            `mmwsl fit`, whose models rescale their predictions to the file's size.
        levels: For files with more than 8 bits per channel, the sample values that become black
            and white, such as (0, 4095). With None, each image is scaled from its own bit depth.
        strict: Reject a JPEG that is truncated but has an end marker. `mmwsl fit` disables this,
            because it checks each file once before training.
    """

    def __init__(
        self, max_aspect: float | None = None, levels: Levels = None, strict: bool = True
    ) -> None:
        check_levels(levels)
        self.max_aspect, self.levels, self.strict = max_aspect, levels, strict

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Load the image.

        Args:
            results: The sample, with `img_path`. An existing `original_rgb` is used in place of
                the file.

        Returns:
            The sample, with an (H, W, 3) BGR `img`, `original_rgb`, `img_shape` and `ori_shape`.
        """
        source = results.get("original_rgb", results["img_path"])
        image = read_image(source, levels=self.levels, strict=self.strict)
        height, width = image.shape[:2]
        if self.max_aspect and max(height, width) > self.max_aspect * min(height, width):
            min_side = round(max(height, width) / self.max_aspect)
            image = cv2.resize(image, (max(width, min_side), max(height, min_side)))
        results["original_rgb"] = image
        results["img"] = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        results["img_shape"] = results["ori_shape"] = image.shape[:2]
        return results


@TRANSFORMS.register_module()
class KeepOriginal(BaseTransform):
    """Keeps the untransformed image for `ProposalLoader` and the smoothing priors.

    It must directly follow the loading transform. Without it, the file is decoded twice, and an
    array input, which has no file, cannot be resized.

    `LoadImageFromFile` keeps only the high byte of 16-bit samples, which makes 12-bit data black.
    Such a file is decoded again, as by `LoadPhoto`.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Store an RGB copy of the image.

        Args:
            results: The sample, with an (H, W, 3) BGR `img`.

        Returns:
            The sample, with `original_rgb`.
        """
        image, path = results["img"], results.get("img_path")
        if path and "original_rgb" not in results and image.dtype == np.uint8:
            with suppress(InputError):  # The loading transform supports other formats and backends.
                if has_high_bit_depth(path) and (rgb := read_image(path)).shape == image.shape:
                    results["img"] = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        results["original_rgb"] = convert_bgr_to_rgb(results["img"])
        return results


@TRANSFORMS.register_module()
class ProposalLoader(BaseTransform):
    """Loads region proposals, which mmdet packs as `data_sample.proposals`.

    It must follow the pipeline's resize, flip and crop, and precede any padding. It maps the boxes
    with the homography that those transforms record, and drops duplicates and the boxes that a
    crop removes. Missing scores become zeros. An image with no box left gets the whole-image box.

    Args:
        method: One of `mmwsl.proposals.METHODS`. Its proposals are computed once and cached.
        settings: The settings of `method`.
        store: A proposal store written by `mmwsl proposals`, used in place of `method`.
        min_size: Boxes with a side shorter than this, in pixels of the original image, are dropped.
        max_proposals: The number of top-ranked boxes to keep after filtering. None keeps all.
    """

    def __init__(
        self,
        method: str = "edge-boxes",
        settings: dict[str, Any] | None = None,
        store: str | None = None,
        min_size: float = 0,
        max_proposals: int | None = None,
    ) -> None:
        if max_proposals and max_proposals > resolve_settings(method, {})["max_proposals"]:
            settings = dict(max_proposals=max_proposals) | dict(settings or {})
        self.source = ProposalSource(method, settings, store)
        self.min_size, self.max_proposals = min_size, max_proposals

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Load the image's proposals, and map them to the transformed image.

        Args:
            results: The sample, with `img_shape`, and `original_rgb`, `img_path` or an
                untransformed `img`.

        Returns:
            The sample, with (N, 4) xyxy `proposals` and (N,) `proposals_scores`; N is at least 1.
        """
        proposals = self.source.fetch_proposals(
            get_original_image(results), results.get("img_path")
        )
        proposals = proposals.filter_boxes(self.min_size)
        scores = proposals.scores
        if scores is None:
            scores = np.zeros(len(proposals), np.float32)
        height, width = results["img_shape"][:2]
        boxes = _warp_boxes(proposals.boxes, results.get("homography_matrix"))
        boxes = boxes.clip(0, [width, height] * 2)
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        indices = np.flatnonzero(has_area)[: self.max_proposals]
        if len(indices):
            results["proposals"] = boxes[indices].astype(np.float32)
            results["proposals_scores"] = scores[indices]
        else:
            results["proposals"] = np.array([[0, 0, width, height]], np.float32)
            results["proposals_scores"] = np.zeros(1, np.float32)
        return results


def _warp_boxes(boxes: np.ndarray, homography: np.ndarray | None) -> np.ndarray:
    """Return the bounding boxes of (N, 4) xyxy `boxes` after a (3, 3) `homography`."""
    if homography is None or not len(boxes):
        return boxes
    # The shape is (4, N, 2), not (N, 4, 2), because NumPy is slow to reduce a short inner axis.
    corners = np.stack([boxes[:, xy] for xy in ([0, 1], [2, 1], [2, 3], [0, 3])])
    corners = cv2.perspectiveTransform(np.ascontiguousarray(corners), homography)
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)], axis=1)
