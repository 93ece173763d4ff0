"""The output of a trained model for one image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Prediction:
    """The tags, boxes and mask that a model predicts for one image.

    Coordinates are in pixels of the original image, after its EXIF orientation is applied. C is
    the number of classes and N the number of boxes.

    Attributes:
        classes: The C class names.
        size: The width and height of the image.
        tags: (C,) probability that each class is present.
        boxes: (N, 4) continuous xyxy coordinates in descending order of score, including boxes
            with very low scores. None if the model predicts no boxes.
        scores: (N,) box scores from 0 to 1. None if `boxes` is None.
        labels: (N,) indices into `classes`. None if `boxes` is None.
        mask: (H, W) integer labels: 0 for the background, otherwise 1 + the index into `classes`.
            None if the model predicts no masks.
        levels: The run's conversion of high-bit-depth files, for `read_image(path, levels=...)`.
        foreground: (h, w) probabilities of the class-agnostic foreground prior, at a low
            resolution. None if the model has no prior, or the image was predicted in tiles.
    """

    classes: tuple[str, ...]
    size: tuple[int, int]
    tags: np.ndarray
    boxes: np.ndarray | None = None
    scores: np.ndarray | None = None
    labels: np.ndarray | None = None
    mask: np.ndarray | None = None
    levels: Sequence[float] | str | None = None
    foreground: np.ndarray | None = None
