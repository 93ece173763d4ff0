"""The pass in which `fit` validates, hashes and downscales its input images."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import xxhash

from mmwsl.images.io import read_downscaled_image, read_value_range
from mmwsl.images.levels import Levels, ValueRange, compute_levels
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.snapshot import MAX_WORKING_SIDE, SnapshotImage, get_distinct_tags
from mmwsl.structures.record import Instance, Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import write_atomically
from mmwsl.utils.hashing import hash_array
from mmwsl.utils.parallel import map_in_threads
from mmwsl.utils.progress import track_progress

_JPEG_OPTIONS = cv2.IMWRITE_JPEG_QUALITY, 95


@dataclass(frozen=True)
class ImageScan:
    """The result of `scan_images`.

    Args:
        images: The readable images in input order, as `read_snapshot` would return them: with
            absolute paths and distinct tags, and without boxes.
        errors: A message that names the file, for each missing or undecodable image.
        ordered_fingerprint: A hash of the readable images' ids, tags and bytes, in input order.
            Older runs store it in place of the result of `compute_fingerprint`.
    """

    images: list[SnapshotImage]
    errors: list[str]
    ordered_fingerprint: str


def measure_levels(records: Sequence[Record]) -> list[float] | None:
    """Compute the conversion to 8 bits for a dataset. Only the header of an 8-bit image is read.

    Args:
        records: The images. Unreadable ones are left for `scan_images` to report.

    Returns:
        The levels, or None if no image has more than 8 bits per channel.
    """

    def measure_record(record: Record) -> ValueRange | None:
        try:
            return read_value_range(record.path)
        except InputError:
            return None

    results = map_in_threads(measure_record, records)
    ranges = list(filter(None, track_progress(results, "Measuring", len(records), leave=False)))
    return compute_levels(ranges) if ranges else None


def scan_images(
    records: Sequence[Record], run: RunDirectory | None, levels: Levels = None
) -> ImageScan:
    """Decode and hash each image, and stage a downscaled copy of each large one.

    With the copies, no epoch decodes a large image. An image that is unchanged since the run
    started training is not decoded. Only about one file per thread is in memory at a time.

    Args:
        records: The images to scan.
        run: The run directory, inside its `lock` block. With None, no copies are written.
        levels: The conversion of images with more than 8 bits per channel.

    Returns:
        The readable images, and the errors of the others.
    """
    previous_images = {image.record.id: image for image in run.read_trained_images()} if run else {}

    def scan_record(record: Record) -> tuple[SnapshotImage, bytes] | str:
        previous = previous_images.get(record.id)
        try:
            return _reuse_image(record, previous) or _decode_image(record, run, levels)
        except InputError as error:
            return str(error)

    images, errors, fingerprint = [], [], xxhash.xxh3_128()
    for result in track_progress(map_in_threads(scan_record, records), "Preparing", len(records)):
        if isinstance(result, str):
            errors.append(result)
            continue
        image, content = result
        fingerprint.update(json.dumps([image.record.id, get_distinct_tags(image.record)]).encode())
        fingerprint.update(content)
        images.append(_normalize_image(image))
    return ImageScan(images, errors, fingerprint.hexdigest())


def compute_fingerprint(images: Iterable[SnapshotImage]) -> str:
    """Hash the ids, tags and bytes of a dataset's images.

    Args:
        images: The images, with their digests.

    Returns:
        A digest that depends on neither the order nor the location of the images.
    """
    entries = [(image.record.id, get_distinct_tags(image.record), image.digest) for image in images]
    return xxhash.xxh3_128_hexdigest(json.dumps(sorted(entries)).encode())


def _normalize_image(image: SnapshotImage) -> SnapshotImage:
    """Reduce an image's record to what a snapshot stores."""
    tags = get_distinct_tags(image.record)
    instances = tuple(Instance(name, None, difficult) for name, difficult in tags)
    record = Record(image.record.id, image.record.path.absolute(), instances)
    return replace(image, record=record, working_path=image.working_path.absolute())


def _reuse_image(
    record: Record, previous: SnapshotImage | None
) -> tuple[SnapshotImage, bytes] | None:
    """Return the image and its bytes if `previous` is still valid for it, without decoding."""
    if previous is None:
        return None
    working_path = previous.working_path if previous.is_downscaled else record.path
    with suppress(OSError):  # `_decode_image` reports the cause.
        if record.path.is_file() and working_path.is_file():
            content = record.path.read_bytes()
            if xxhash.xxh3_128_hexdigest(content) == previous.digest:
                return replace(previous, record=record, working_path=working_path), content
    return None


def _decode_image(
    record: Record, run: RunDirectory | None, levels: Levels
) -> tuple[SnapshotImage, bytes]:
    """Return the image and its bytes, and stage its downscaled copy if it needs one."""
    # Decoding comes first, as it rejects an oversized file from its header alone.
    pixels, size = read_downscaled_image(record.path, MAX_WORKING_SIDE, levels=levels)
    content = record.path.read_bytes()
    digest = xxhash.xxh3_128_hexdigest(content)
    pixel_digest = hash_array(pixels)
    image = SnapshotImage(record, record.path, size, digest, pixel_digest)
    if run and image.is_downscaled:
        image = replace(image, working_path=run.get_downscaled_path(digest))
        _, encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), _JPEG_OPTIONS)
        with write_atomically(run.staging_directory / image.working_path.name) as temp_path:
            temp_path.write_bytes(encoded.data)
    return image, content
