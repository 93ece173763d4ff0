"""Tests of the removal of metadata from exported images."""

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from mmwsl.images import read_image
from mmwsl.results.writers.image_copies import copy_image

SECOND_FRAME = Image.new("RGB", (8, 8))


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", dict(progressive=True, restart_marker_blocks=2)),
        ("JPEG", dict(keep_rgb=True)),
        ("MPO", dict(save_all=True, append_images=[SECOND_FRAME])),
        ("PNG", {}),
    ],
)
def test_copy_image_removes_metadata_and_keeps_pixels(format, options, tmp_path):
    suffix = ".png" if format == "PNG" else ".jpg"
    source, destination = tmp_path / f"source{suffix}", tmp_path / f"copy{suffix}"
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "private"}
    text.add_text("Author", "private")
    metadata = dict(exif=exif, xmp=b"private", comment=b"\xff\xd9private", pnginfo=text)
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    Image.fromarray(pixels).save(source, format, **metadata, **options)
    source.write_bytes(source.read_bytes() + b"private trailer")
    copy_image(source, destination)
    assert b"private" not in destination.read_bytes()
    assert np.array_equal(read_image(destination), read_image(source))
