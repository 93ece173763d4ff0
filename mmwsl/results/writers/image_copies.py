"""Copies of images without their metadata, for datasets that will be shared."""

import re
from pathlib import Path

from PIL import ExifTags, Image

from mmwsl.images import read_image
from mmwsl.images.levels import Levels

JPEG_FORMATS = ("JPEG", "MPO")
# In compressed data, FF 00 is an escaped byte and FF D0-D7 are restart markers. FF FF is padding.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_END_OF_IMAGE = b"\xff\xd9"
_METADATA_MARKERS = {*range(0xE0, 0xF0), 0xFE}  # APP0 to APP15, and comments
# The application segments that define the colors, by marker and identifier.
_COLOR_SEGMENTS = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}


def copy_image(source: Path, destination: Path, levels: Levels = None) -> None:
    """Write an image as upright RGB, without EXIF, XMP, IPTC or comments.

    An upright RGB JPEG keeps its compressed data. Any other image is decoded and encoded again.

    Args:
        source: The image file.
        destination: The `.jpg` or `.png` file to write.
        levels: The conversion of a file with more than 8 bits per channel, as for `read_image`.
    """
    use_png = destination.suffix == ".png"
    with Image.open(source) as image:
        can_copy = (
            not use_png
            and image.format in JPEG_FORMATS
            and image.mode == "RGB"
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        )
    if can_copy:
        destination.write_bytes(_strip_jpeg_metadata(source.read_bytes()))
    else:
        options = dict(compress_level=3) if use_png else dict(quality=95, subsampling=0)
        pixels = read_image(source, levels=levels, strict=False)
        Image.fromarray(pixels).save(destination, None, **options)


def _strip_jpeg_metadata(encoded: bytes) -> bytes:
    """Remove the metadata segments, and what follows the image, such as a preview or a video."""
    parts, offset = [], 0
    while match := _JPEG_MARKER.search(encoded, offset):
        parts.append(encoded[offset : match.start()])
        if match[0] == _END_OF_IMAGE:
            return b"".join([*parts, _END_OF_IMAGE])
        marker, start = match[0][1], match.end()
        offset = start + int.from_bytes(encoded[start : start + 2], "big")
        is_color_segment = marker in _COLOR_SEGMENTS and encoded.startswith(
            _COLOR_SEGMENTS[marker], start + 2
        )
        if marker not in _METADATA_MARKERS or is_color_segment:
            parts.append(encoded[match.start() : offset])
    return b"".join([*parts, encoded[offset:]])
