"""Recognition of the data that a run has started training on, so that it resumes unchanged."""

import logging
from collections.abc import Sequence

from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.scan import ImageScan, compute_fingerprint
from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.structures.record import Record
from mmwsl.utils.text import format_items

logger = logging.getLogger(__name__)

# The only suffixes that were discovered when the runs without `levels` were fitted.
_FIRST_RELEASE_SUFFIXES = ".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"


def select_run_records(records: Sequence[Record], run: RunDirectory) -> list[Record]:
    """Omit the images that an older run was fitted without because of their format.

    Args:
        records: The dataset's records.
        run: The run directory.

    Returns:
        The remaining records. For a new or current run, these are all records.
    """
    manifest = run.read_trained_manifest()
    if manifest is None or "levels" in manifest:
        return list(records)
    trained_ids = {image.record.id for image in run.read_trained_images()}
    omitted_ids = {
        record.id for record in records if record.path.suffix.lower() not in _FIRST_RELEASE_SUFFIXES
    } - trained_ids
    if omitted_ids:
        logger.warning(
            "Skipping %d images, because %s was fitted before their formats were supported: %s",
            *(len(omitted_ids), run.path, format_items(sorted(omitted_ids), 3)),
        )
    return [record for record in records if record.id not in omitted_ids]


def is_no_prior_run(run: RunDirectory) -> bool:
    """Check whether a run was started when the default recipe had no foreground prior.

    Args:
        run: The run directory.

    Returns:
        Whether it has trained with a recipe named "fast" on a `FrozenTimmTrunk`.
    """
    manifest = run.read_trained_manifest()
    return (
        manifest is not None
        and manifest["fitted_on"].get("recipe") == "fast"
        and manifest["model"].get("backbone", {}).get("type") == "FrozenTimmTrunk"
    )


def order_run_images(scan: ImageScan, run: RunDirectory) -> tuple[list[SnapshotImage], str]:
    """Order the images for the holdout selection and for training, and identify them.

    Args:
        scan: The scanned dataset.
        run: The run directory.

    Returns:
        The images sorted by id, and their fingerprint. If the run has started training on these
        images, they have its stored order and fingerprint instead.
    """
    fingerprint = compute_fingerprint(scan.images)
    if manifest := run.read_trained_manifest():
        stored_fingerprint = manifest["fitted_on"].get("data")
        trained_images = run.read_trained_images()
        if stored_fingerprint == scan.ordered_fingerprint:
            return scan.images, stored_fingerprint
        if "levels" not in manifest and compute_fingerprint(trained_images) == fingerprint:
            image_by_id = {image.record.id: image for image in scan.images}
            return [image_by_id[image.record.id] for image in trained_images], stored_fingerprint
    return sorted(scan.images, key=lambda image: image.record.id), fingerprint
