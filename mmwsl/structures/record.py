"""The image records and object instances that all dataset readers return."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

BACKGROUND = "background"  # A reserved name that is never a class.
NO_LABEL = "no_label"  # The tag or directory that CVAT exports for an image without tags.
Box = tuple[float, float, float, float]  # Continuous xyxy coordinates, in pixels.


@dataclass(frozen=True, slots=True)
class Instance:
    """One tagged object in an image.

    Args:
        name: The class name.
        box: The ground-truth box in continuous xyxy pixel coordinates, if there is one. It is
            used for evaluation only, never for training.
        difficult: Whether the object is marked `difficult` (VOC) or `iscrowd` (COCO).
    """

    name: str
    box: Box | None = None
    difficult: bool = False


@dataclass(frozen=True, slots=True)
class Record:
    """One image of a dataset, with its annotations.

    Args:
        id: The image's identifier, unique within the dataset.
        path: The image file.
        instances: The tagged objects: empty for a negative image, None for an unlabeled image.
    """

    id: str
    path: Path = field(hash=False)  # Hashing a path caches its parts, which takes about 1 kB.
    instances: tuple[Instance, ...] | None


def make_image_id(path: Path, image_directory: Path) -> str:
    """Derive an image id from a file path.

    Args:
        path: The image file.
        image_directory: The dataset's image directory.

    Returns:
        The POSIX path relative to `image_directory`, or relative to the file system root if the
        file is outside that directory. An id therefore never starts with `../` or `/`.
    """
    path, image_directory = Path(os.path.abspath(path)), Path(os.path.abspath(image_directory))
    base_directory = image_directory if path.is_relative_to(image_directory) else path.anchor
    return path.relative_to(base_directory).as_posix()


def convert_to_voc_boxes(boxes: Any) -> np.ndarray:
    """Convert boxes to the inclusive pixel indices that VOC's metrics expect.

    VOC's metrics add 1 to each width and height, so 1 is subtracted from x2 and y2.

    Args:
        boxes: An array-like of shape (..., 4), in continuous xyxy coordinates.

    Returns:
        A float32 array of the same shape, in zero-based inclusive xyxy coordinates.
    """
    return np.asarray(boxes, np.float32) - np.array([0, 0, 1, 1], np.float32)
