"""The image formats that are decoded, and the formats that are only recognized."""

from PIL import Image

# Pillow's formats, except EPS (which runs Ghostscript), IPTC (which can embed EPS), FITS (whose
# byte order Pillow ignores) and those that it only identifies. Pillow detects the format from the
# content, in this order, so the formats without a magic number are last.
_SAFE_FORMATS = (
    *("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000", "QOI", "PSD"),
    *("BLP", "DCX", "DDS", "FTEX", "ICNS", "MSP", "PIXAR", "SGI", "SUN", "XBM", "XPM", "PCX"),
    *("DIB", "ICO", "CUR", "FLI", "GBR", "IM", "PCD", "TGA"),
)
_FORMAT_BY_SUFFIX = Image.registered_extensions()

PILLOW_FORMATS = tuple(name for name in _SAFE_FORMATS if name in Image.OPEN)
IMAGE_SUFFIXES = tuple(
    suffix
    for name in (*PILLOW_FORMATS, "MPO")
    for suffix, format_name in _FORMAT_BY_SUFFIX.items()
    if format_name == name
)
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq"),
    *(".kdc", ".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2"),
    *(".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
# Image files that are not decoded. AVIF is decoded by Pillow 11.3 and later.
UNSUPPORTED_SUFFIXES = frozenset(
    (
        *RAW_SUFFIXES,
        *(".avif", ".heic", ".heif", ".hif", ".jxl", ".jxr", ".wdp", ".jls", ".exr", ".hdr"),
        *(".pam", ".psb", ".xcf", ".eps", ".ps", ".svg", ".wmf", ".emf", ".fit", ".fits"),
        *(".dcm", ".dicom", ".nii", ".czi", ".lif", ".lsm", ".nd2", ".ndpi", ".svs", ".mrxs"),
    )
).difference(IMAGE_SUFFIXES)
