"""Tests for decoding image files and arrays."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from mmwsl import InputError
from mmwsl.images import read_image
from mmwsl.images.io import read_downscaled_image
from mmwsl.images.resize import limit_long_side

NOISE = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
SUFFIXES = ["jpg", "png", "webp", "tif", "bmp"]
EXIF_ORIENTATION_TAG = 0x0112


def save_image(directory, image, suffix, **options):
    """Save a Pillow image under a non-ASCII file name, and return the path."""
    path = directory / f"é.{suffix}"
    image.save(path, **options)
    return path


def build_exif(orientation):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = orientation
    return exif


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("trailer", [b"", b"appended video data"])
def test_read_image_jpeg_matches_opencv_pixels(tmp_path, mode, trailer):
    path = save_image(tmp_path, Image.fromarray(NOISE).convert(mode), "jpg")
    expected = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    path.write_bytes(path.read_bytes() + trailer)
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize(
    ("mode", "value", "suffix", "expected_rgb"),
    [
        *[("RGB", (200, 100, 50), suffix, (200, 100, 50)) for suffix in SUFFIXES],
        ("1", 1, "png", (255, 255, 255)),
        ("L", 90, "bmp", (90, 90, 90)),
        ("I;16", 0x8000, "png", (128, 128, 128)),
        ("I;16B", 0x4000, "tif", (64, 64, 64)),
        ("F", 0.2, "tif", (51, 51, 51)),
        ("LA", (0, 51), "png", (204, 204, 204)),
        *[("RGBA", (255, 0, 0, 51), suffix, (255, 204, 204)) for suffix in ("png", "webp", "tif")],
        *[("CMYK", (255, 0, 0, 51), suffix, (0, 204, 204)) for suffix in ("jpg", "tif")],
    ],
)
def test_read_image_pillow_mode_converts_to_rgb(tmp_path, mode, value, suffix, expected_rgb):
    image = read_image(save_image(tmp_path, Image.new(mode, (1, 1), value), suffix, lossless=True))
    assert image.dtype == np.uint8 and image.flags.writeable
    np.testing.assert_allclose(image, [[expected_rgb]], atol=2 if suffix == "jpg" else 0)


def test_read_image_transparent_palette_or_array_composites_on_white(tmp_path):
    path = save_image(tmp_path, Image.new("P", (1, 1)), "png", transparency=0)
    assert read_image(path).tolist() == [[[255, 255, 255]]]
    pixels = np.uint8([[[255, 0, 0, 51], [1, 2, 3, 255]]])
    assert read_image(pixels).tolist() == [[[255, 204, 204], [1, 2, 3]]]


@pytest.mark.parametrize("suffix", SUFFIXES[:4])
@pytest.mark.parametrize(("orientation", "corner"), [(6, (0, -1)), (8, (-1, 0)), (5, (0, 0))])
def test_read_image_exif_orientation_transposes_pixels(tmp_path, suffix, orientation, corner):
    image = Image.new("L", (48, 32))
    image.paste(255, (0, 0, 16, 16))
    decoded = read_image(save_image(tmp_path, image, suffix, exif=build_exif(orientation)))
    assert decoded.shape == (48, 32, 3)
    assert decoded[corner].min() > 240 and (decoded[..., 0] > 128).sum() == 16 * 16


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept_fraction", [0, 0.02, 0.8])
def test_read_image_truncated_file_raises(tmp_path, suffix, kept_fraction):
    path = save_image(tmp_path, Image.fromarray(NOISE), suffix)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    with pytest.raises(InputError, match=f"é.{suffix} is not an image, or is damaged"):
        read_image(path)


def test_read_image_24_megapixels_decodes_at_full_size(tmp_path):
    path = save_image(tmp_path, Image.new("L", (6000, 4000)), "jpg")
    assert read_image(path).shape == (4000, 6000, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_read_image_header_over_pixel_limit_raises_before_decoding(tmp_path, side):
    path = save_image(tmp_path, Image.new("RGB", (1, 1)), "bmp")
    data = bytearray(path.read_bytes())
    struct.pack_into("<ii", data, 18, side, side)  # The width and height in the BMP header.
    path.write_bytes(data)
    with pytest.raises(InputError, match="limit of 100 megapixels"):
        read_image(path)


def test_read_image_reduced_jpeg_applies_exif_orientation(tmp_path):
    exif = build_exif(6)  # A rotation by 90 degrees.
    Image.new("RGB", (160, 80), "red").save(tmp_path / "a.jpg", exif=exif)
    shapes = [read_image(tmp_path / "a.jpg", side).shape[:2] for side in (None, 81, 40, 1)]
    assert shapes == [(160, 80), (160, 80), (40, 20), (20, 10)]


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    "size", [(803, 401), (401, 803), (802, 801), (800, 800), (100, 30), (9, 9)]
)
def test_read_downscaled_image_jpeg_returns_original_size(tmp_path, size, orientation):
    Image.linear_gradient("L").resize(size).save(tmp_path / "a.jpg", exif=build_exif(orientation))
    downscaled, original_size = read_downscaled_image(tmp_path / "a.jpg", 100)
    assert original_size == (size if orientation == 1 else size[::-1])
    expected = limit_long_side(read_image(tmp_path / "a.jpg"), 100)
    # The tolerance corresponds to a shift of the gradient by about one pixel.
    assert np.abs(downscaled - expected.astype(int)).max() <= 6


@pytest.mark.parametrize("suffix", ["gif", "jp2", "ppm", "jpe", "tga", "pcx", "sgi", "avif"])
def test_read_image_other_pillow_format_decodes(tmp_path, suffix):
    if f".{suffix}" not in Image.registered_extensions():
        pytest.skip(f"this Pillow has no {suffix} plugin")
    path = save_image(tmp_path, Image.new("RGB", (16, 8), (204, 102, 51)), suffix)
    np.testing.assert_allclose(read_image(path), np.full((8, 16, 3), (204, 102, 51)), atol=3)


def test_read_image_postscript_raises_without_opening(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", "EPS")
    with pytest.raises(InputError, match=r"a\.jpg is not an image, or is damaged$"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(("name", "tags"), [("a.nef", {}), ("a.tif", {50706: b"\1\4\0\0"})])
def test_read_image_raw_file_with_preview_raises(tmp_path, name, tags):
    Image.new("RGB", (16, 12)).save(tmp_path / name, "TIFF", tiffinfo=tags)
    with pytest.raises(InputError, match="unsupported format"):
        read_image(tmp_path / name)


JPEG_OPTIONS = [{}, dict(progressive=True), dict(optimize=True), dict(restart_marker_rows=1)]


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("ending", [b"\xff\xd9", b"\xff\xd9trailer", bytes(5000)], ids=len)
@pytest.mark.parametrize("kept_fraction", [0.55, 0.95])
def test_read_image_truncated_jpeg_with_ending_raises(
    tmp_path, options, mode, ending, kept_fraction
):
    path = save_image(tmp_path, Image.fromarray(NOISE).convert(mode), "jpg", **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)] + ending)
    with pytest.raises(InputError, match="is damaged"):
        read_image(path, min_long_side=1)


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_read_image_complete_jpeg_with_embedded_end_marker_decodes(tmp_path, options, mode):
    rng = np.random.default_rng(0)
    for amplitude in (1, 8, 256) * 5:
        pixels = rng.integers(0, amplitude, (*rng.integers(1, 70, 2), 3), np.uint8)
        image = Image.fromarray(pixels).convert(mode)
        path = save_image(tmp_path, image, "jpg", comment=b"\xff\xda\xff\xd9", **options)
        assert read_image(path).shape == pixels.shape


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bit_depth", [8, 12, 16])
@pytest.mark.parametrize("is_color", [False, True])
def test_read_image_16_bit_file_equals_8_bit_image(tmp_path, suffix, bit_depth, is_color):
    pixels = NOISE if is_color else NOISE[..., :1]
    samples = pixels.astype(np.uint16) << (bit_depth - 8)
    samples[0, 0] = 65535  # A hot pixel.
    cv2.imwrite(path := str(tmp_path / f"a.{suffix}"), samples[..., ::-1])
    expected = read_image(pixels)[1:]
    np.testing.assert_array_equal(read_image(path)[1:], expected)
    np.testing.assert_array_equal(read_image(path, levels=(0, 255 << bit_depth - 8))[1:], expected)
    np.testing.assert_array_equal(
        read_image(path, levels="high-byte")[1:], expected.astype(int) >> 16 - bit_depth
    )
