"""Detection of truncated JPEG data, which libjpeg pads with gray if an end marker follows it."""

import io
import re

from PIL import Image

END_MARKER = b"\xff\xd9"
_SCAN_MARKER = b"\xff\xda"
_ARITHMETIC_CODING_MARKERS = {b"\xff\xc9", b"\xff\xca", b"\xff\xcb"}
# Any marker, but not a stuffed zero, a fill byte or a restart marker.
_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_READ_AHEAD_PADDING = b"\xff\x00" * 8  # libjpeg reads up to 64 bits beyond the last code.
_SCAN_FILLER = bytes(range(1, 255)) * 4


def is_jpeg_truncated(encoded: bytes) -> bool:
    """Check whether the compressed data of a JPEG file ends before its last block.

    Neither OpenCV nor Pillow exposes libjpeg's warning for this, so the test is whether the decoder
    consumes bytes that follow the data.

    Args:
        encoded: The file's content. Bytes after the first image are ignored.

    Returns:
        True if the data is incomplete.
    """
    markers, end = _parse_markers(encoded)
    # Without an end marker, trailing zeros are the preallocated part of an interrupted copy.
    data = encoded.rstrip(b"\0") if end is None else encoded[:end]
    if _ARITHMETIC_CODING_MARKERS.intersection(markers):
        return end is None  # Arithmetic coding may omit trailing zeros from complete data.
    is_progressive = b"\xff\xc2" in markers
    if is_progressive or markers.count(_SCAN_MARKER) > 1:  # These need the end marker to decode.
        return end is None or (
            _decode_pixels(data + END_MARKER) != _decode_pixels(data + _SCAN_FILLER + END_MARKER)
        )
    probe = Image.open(io.BytesIO(data + _READ_AHEAD_PADDING), formats=["JPEG"])
    probe.draft("L", (1, 1))
    try:
        probe.load()
    except OSError:
        return True
    return False


def _parse_markers(encoded: bytes) -> tuple[list[bytes], int | None]:
    """Return the first image's segment markers, and the offset of its end marker."""
    markers: list[bytes] = []
    offset = 2
    while match := _MARKER_PATTERN.search(encoded, offset):
        if match[0] == END_MARKER:
            return markers, match.start()
        markers.append(match[0])
        offset = match.end() + int.from_bytes(encoded[match.end() : match.end() + 2], "big")
    return markers, None


def _decode_pixels(encoded: bytes) -> bytes:
    return Image.open(io.BytesIO(encoded), formats=["JPEG"]).tobytes()
