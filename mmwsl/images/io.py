"""Decoding of image files and arrays to 8-bit RGB."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from mmwsl.images.discovery import UNKNOWN_CONTENTS
from mmwsl.images.formats import PILLOW_FORMATS, RAW_SUFFIXES, UNSUPPORTED_SUFFIXES
from mmwsl.images.jpeg import END_MARKER, is_jpeg_truncated
from mmwsl.images.levels import Levels, ValueRange, convert_to_uint8, measure_value_range
from mmwsl.images.resize import limit_long_side
from mmwsl.utils.errors import InputError

MAX_PIXELS = 100 * 10**6
# JPEG reduction factor -> OpenCV flag, largest factor first.
_JPEG_REDUCTION_FLAGS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


def read_image(
    source: str | Path | np.ndarray,
    min_long_side: int | None = None,
    *,
    levels: Levels = None,
    strict: bool = True,
) -> np.ndarray:
    """Decode an image file, or convert an array, to 8-bit RGB.

    As in an image viewer, the EXIF orientation is applied and transparency is composited on white.
    An RGB or grayscale JPEG has exactly the pixel values that mmcv's `LoadImageFromFile` decodes.

    Args:
        source: An image file, or a uint8 array: (H, W) or (H, W, 1) grayscale, (H, W, 3) RGB or
            (H, W, 4) RGBA.
        min_long_side: The minimum length of the long side, in pixels. If set, a JPEG is decoded
            faster at the smallest of the scales 1/8, 1/4, 1/2 and 1 that satisfies it. Other
            sources are not affected.
        levels: For a file with more than 8 bits per channel, the sample values that become black
            and white; see `mmwsl.images.levels`. With None, they are derived from this image.
        strict: Also reject a JPEG that is truncated but has an end marker. This takes a second
            decoding pass, which a file that has been checked before does not need.

    Returns:
        An (H, W, 3) uint8 RGB array.

    Raises:
        InputError: If the file is missing, unreadable, damaged, in an unsupported format or larger
            than 100 megapixels, or if the array has an unsupported dtype or shape.
    """
    if isinstance(source, np.ndarray):
        return _convert_to_rgb(source)
    with _open_image(Path(source)) as image:
        if image.format in ("JPEG", "MPO"):
            encoded = Path(source).read_bytes()
            if (strict or not encoded.endswith(END_MARKER)) and is_jpeg_truncated(encoded):
                raise OSError("the JPEG data is truncated")
            if image.mode in ("RGB", "L"):
                flag = _select_jpeg_flag(max(image.size), min_long_side)
                if (pixels := cv2.imdecode(np.frombuffer(encoded, np.uint8), flag)) is not None:
                    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        if _has_high_bit_depth(image):
            pixels = convert_to_uint8(_decode_samples(image, Path(source)), levels)
            if image.mode == "RGBA":
                pixels = np.dstack([pixels, np.asarray(image.getchannel("A"))])
            return _convert_to_rgb(pixels)
        _load_upright(image)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return _convert_to_rgb(np.array(image.convert(mode)))


def has_high_bit_depth(path: str | Path) -> bool:
    """Check from its header whether an image has more than 8 bits per channel.

    Args:
        path: The image file.

    Returns:
        Whether the `levels` of `read_image` apply to it.

    Raises:
        InputError: If the header cannot be read.
    """
    with _open_image(Path(path)) as image:
        return _has_high_bit_depth(image)


def read_value_range(path: str | Path) -> ValueRange | None:
    """Measure the sample values of an image with more than 8 bits per channel.

    Args:
        path: The image file.

    Returns:
        The range, or None for an 8-bit image, which is not decoded.

    Raises:
        InputError: If the file cannot be read.
    """
    with _open_image(Path(path)) as image:
        if not _has_high_bit_depth(image):
            return None
        return measure_value_range(_decode_samples(image, Path(path)))


def read_downscaled_image(
    source: str | Path | np.ndarray, max_side: int, *, levels: Levels = None, strict: bool = True
) -> tuple[np.ndarray, tuple[int, int]]:
    """Read an image with a limited long side, decoding a large JPEG at a reduced scale.

    Args:
        source: An image file or array, as for `read_image`.
        max_side: The maximum length of the long side, in pixels.
        levels: As for `read_image`.
        strict: As for `read_image`.

    Returns:
        The downscaled (H, W, 3) uint8 RGB array, and the (width, height) of the full-resolution
        image after its EXIF orientation is applied.

    Raises:
        InputError: If `read_image` rejects `source`.
    """
    image = read_image(source, max_side, levels=levels, strict=strict)
    height, width = image.shape[:2]
    if not isinstance(source, np.ndarray) and max(height, width) >= max_side:
        # The header has the full-resolution size, and the decoded array has the orientation.
        with Image.open(source, formats=PILLOW_FORMATS) as header:
            short_side, long_side = sorted(header.size)
        if height == width and short_side != long_side:
            # The reduced decode was rounded to a square, so it does not show the orientation.
            height, width = read_image(source, strict=False).shape[:2]
        else:
            height, width = (long_side, short_side) if height > width else (short_side, long_side)
    return limit_long_side(image, max_side), (width, height)


@contextmanager
def _open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Open and check an image's header, and convert any error of the block to `InputError`."""
    _check_file_exists(path)
    unsupported_message = f"{path} is in an unsupported format; convert it to JPEG or PNG"
    try:
        with path.open("rb") as file:
            signature = file.read(10)
            image = Image.open(file, formats=PILLOW_FORMATS)
            if _is_raw_preview(image, path, signature):
                raise InputError(f"{unsupported_message}. Only its embedded preview is decodable")
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} exceeds the limit of {MAX_PIXELS // 10**6} megapixels; downscale it"
        ) from error
    except UnidentifiedImageError as error:
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
            raise InputError(unsupported_message) from error
        raise InputError(f"{path} is not an image, or is damaged") from error
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: permission denied") from error
    except Exception as error:  # Pillow's decoders raise many exception types.
        raise InputError(f"{path} is not an image, or is damaged: {error}") from error


def _check_file_exists(path: Path) -> None:
    """Raise an error that names the cause unless `path` is a regular file."""
    if os.path.isfile(path):
        return
    entry = path.parent if path.name == UNKNOWN_CONTENTS else path
    if os.path.islink(entry) and not os.path.exists(entry):
        raise InputError(f"{entry} is a broken symbolic link to {os.readlink(entry)}")
    is_denied = os.path.isdir(path.parent) and not os.access(path.parent, os.X_OK)
    if is_denied or entry != path:
        raise InputError(f"the directory {path.parent} cannot be read; check its permissions")
    raise InputError(f"the image {path} does not exist")


def _is_raw_preview(image: Image.Image, path: Path, signature: bytes) -> bool:
    """Detect a camera RAW file: a TIFF container whose first image is a preview or a mosaic."""
    if image.format != "TIFF":
        return False
    tags = image.getexif()
    return (
        path.suffix.lower() in RAW_SUFFIXES
        or signature[8:] == b"CR"  # Canon's CR2.
        or ExifTags.Base.DNGVersion in tags
        or bool(tags.get(ExifTags.Base.NewSubfileType, 0) & 1 and ExifTags.Base.SubIFDs in tags)
    )


def _has_high_bit_depth(image: ImageFile.ImageFile) -> bool:
    """Check an image that is not loaded yet. Pillow gives 16-bit color an 8-bit mode."""
    if image.mode.startswith(("I", "F")):
        return True
    is_color = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA")
    return is_color and ";16" in str(image.tile[0][3])


def _load_upright(image: Image.Image) -> None:
    image.load()
    ImageOps.exif_transpose(image, in_place=True)


def _decode_samples(image: Image.Image, path: Path) -> np.ndarray:
    """Return the upright (H, W) or (H, W, 3) RGB samples of a high-bit-depth image."""
    _load_upright(image)
    if image.mode not in ("RGB", "RGBA"):
        return np.asarray(image)
    # Pillow keeps only the high byte of color samples. OpenCV keeps both bytes, but misreads some
    # TIFF layouts, so its result is used only if the two agree.
    high_bytes = np.asarray(image)[..., :3]
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if bgr is not None and np.array_equal(bgr[..., ::-1] // 256, high_bytes):
        return bgr[..., ::-1]
    return high_bytes.astype(np.uint16) << 8


def _select_jpeg_flag(long_side: int, min_long_side: int | None) -> int:
    """Select the OpenCV flag with the largest reduction that preserves `min_long_side`."""
    for factor, flag in _JPEG_REDUCTION_FLAGS.items():
        if min_long_side and long_side >= factor * min_long_side:
            return flag
    return cv2.IMREAD_COLOR


def _convert_to_rgb(array: np.ndarray) -> np.ndarray:
    """Convert a uint8 grayscale, RGB or RGBA array to a contiguous RGB array."""
    image = np.atleast_3d(array)
    has_valid_shape = array.ndim in (2, 3) and image.shape[2] in (1, 3, 4) and array.size
    if not has_valid_shape or array.dtype != np.uint8:
        raise InputError(
            "an image array must be uint8 with shape (H, W), (H, W, 3) or (H, W, 4); "
            f"got {array.dtype} with shape {array.shape}"
        )
    if image.shape[2] == 4:
        foreground = Image.fromarray(np.ascontiguousarray(image))
        composite = Image.new("RGB", foreground.size, "white")
        composite.paste(foreground, mask=foreground)
        return np.array(composite)
    return np.ascontiguousarray(image.repeat(3, axis=2) if image.shape[2] == 1 else image)
