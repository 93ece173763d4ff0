"""Writing of masks as PNG files, and of the class list that names their values."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from mmwsl.structures.record import BACKGROUND
from mmwsl.utils.palette import build_voc_palette
from mmwsl.utils.text import collapse_to_one_line

MAX_8_BIT_CLASSES = 254  # 0 is the background and 255 is the ignore index.


def save_mask(path: Path, mask: np.ndarray, class_count: int) -> None:
    """Save a mask as an 8-bit PNG with the VOC palette, or as a 16-bit grayscale PNG.

    Args:
        path: The PNG file to write.
        mask: (H, W) integer labels, with 0 for the background.
        class_count: The number of classes, excluding the background. More than 254 selects
            16 bits.
    """
    if class_count > MAX_8_BIT_CLASSES:
        image = Image.fromarray(mask.astype(np.uint16))
    else:
        image = Image.fromarray(mask.astype(np.uint8))
        image.putpalette(_get_palette_bytes())
    image.save(path, compress_level=3)


def format_class_list(classes: Sequence[str]) -> str:
    """Format the content of `classes.txt`.

    Args:
        classes: The class names, excluding the background.

    Returns:
        One name per line. The zero-based line number is the mask value, so the background is first.
    """
    return "".join(f"{collapse_to_one_line(name)}\n" for name in (BACKGROUND, *classes))


@cache
def _get_palette_bytes() -> bytes:
    return np.array(build_voc_palette(256), np.uint8).tobytes()
