"""Training a model on tagged images, and writing its run directory."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmengine.config import Config
from mmengine.dataset import Compose

from mmwsl.apis.input_size import check_input_size
from mmwsl.apis.inspection import find_tag_problems
from mmwsl.apis.recipes import (
    NO_PRIOR_RECIPE,
    get_recipe_levels,
    load_recipe,
)
from mmwsl.apis.report import RecordDataset, write_run_report
from mmwsl.apis.run_setup import RunSetup, set_training_options
from mmwsl.apis.train import train_model
from mmwsl.apis.trained_model import TrainedModel
from mmwsl.engine.checkpoints import find_last_checkpoint
from mmwsl.evaluation.functional.ground_truth import check_ground_truth
from mmwsl.images.levels import Levels
from mmwsl.readers import collect_class_names
from mmwsl.readers.options import ReaderOptions
from mmwsl.readers.tagged_dataset import read_tagged_data
from mmwsl.readers.voc import find_voc_directory
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.holdout import select_holdout_ids
from mmwsl.runs.manifest import get_levels
from mmwsl.runs.resume import is_no_prior_run, order_run_images, select_run_records
from mmwsl.runs.scan import ImageScan, measure_levels, scan_images
from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.parallel import map_in_threads
from mmwsl.utils.progress import track_progress
from mmwsl.utils.text import escape_control_chars, format_items

if TYPE_CHECKING:
    from typing_extensions import Unpack

logger = logging.getLogger(__name__)

MAX_CLASSES = 1000
_MAX_VAL_OVERLAP = 0.01  # Public datasets have a few duplicates across their splits.


def fit(
    data: str | Path,
    out: str | Path,
    *,
    tags: str | Path | None = None,
    split: str | None = None,
    images: str | Path | None = None,
    recipe: str | Path = "fast",
    val: str | Path | None = None,
    val_split: str | None = None,
    skip_bad: bool = False,
    size: int | None = None,
    seed: int = 0,
    **reader_options: "Unpack[ReaderOptions]",
) -> TrainedModel:
    """Train a model on image tags, score it, and write the run and its `report.html`.

    Repeating the call resumes from the last checkpoint. A different trained run in `out` is never
    overwritten.

    Args:
        data: A directory with a tag table, a directory with one subdirectory per class, a VOC
            directory, a COCO file, or a tag table beside its images.
        out: The run directory.
        tags: A tag table for the images in `data`, instead of its `tags.csv`.
        split: The image list of a VOC directory. Defaults to trainval, then train, then all
            annotated images.
        images: The image directory, if `data` is a file and the images are not found near it.
        recipe: The name of a shipped recipe, or the path of a config file.
        val: A dataset to score, including its boxes and masks. With None, 10% of the images are
            held out, and their tags are scored.
        val_split: The image list to score, if `val` is a VOC directory.
        skip_bad: Skip missing and unreadable images of `data` and `val` instead of raising.
        size: The long side, in pixels, to which images are resized. With None, the default recipe
            selects it from the sizes of the images and of their objects.
        seed: The random seed of the holdout selection and of training, from 0 to 2**32 - 1.
        **reader_options: The parameters of `mmwsl.readers.options.ReaderOptions`, such as
            `encoding`. They apply to both `data` and `val`.

    Returns:
        The trained model.

    Raises:
        InputError: If the data or a parameter is invalid, or if `out` holds a different run or
            other files, or is in use by another call.
    """
    if val_split and val is None:
        raise InputError("`val_split` requires `val`: it names an image list of that VOC directory")
    if not 0 <= seed < 2**32:
        raise InputError(f"`seed` must be from 0 to {2**32 - 1}, not {seed}")
    recipe_cfg = load_recipe(recipe)
    if size is not None:
        check_input_size(recipe_cfg, size)
    run = RunDirectory(Path(out).absolute())
    with run.lock():
        if recipe == "fast" and is_no_prior_run(run):
            recipe_cfg = load_recipe(NO_PRIOR_RECIPE)
        dataset = read_tagged_data(data, tags, split, images, **reader_options)
        logger.info("%s", dataset.describe_source())
        if val is not None:
            # `tags` equal to `data` confirms that directories are classes, in `val` as well.
            val_tags = val if tags and Path(tags).is_dir() and Path(val).is_dir() else None
            val_data = read_tagged_data(val, val_tags, val_split, **reader_options)
            logger.info("Validation: %s", val_data.describe_source())

        records = select_run_records(dataset.records, run)
        levels = get_recipe_levels(recipe_cfg) or _select_levels(records, run)
        scan = scan_images(records, run, levels)
        _check_scan_errors(scan, skip_bad, "images")
        run_images, fingerprint = order_run_images(scan, run)
        classes = _collect_classes(run_images, data)
        if val is None:
            val_dataset = None
            train_images, holdout_images = _split_images(run_images, run, seed)
        else:
            val_records = _check_val_images(val_data.records, run_images, levels, skip_bad)
            voc_directory = find_voc_directory(Path(val))
            mask_directory = voc_directory / "SegmentationClass" if voc_directory else None
            val_dataset = RecordDataset(val_records, classes, mask_directory)
            check_ground_truth(val_dataset.metainfo, "boxes", "masks")
            train_images, holdout_images = run_images, []

        setup = RunSetup(
            run, recipe_cfg, classes, train_images, holdout_images, levels, seed,
            dict(data=fingerprint, recipe=Path(recipe).name),
        )  # fmt: skip
        cfg, manifest = setup.prepare_run(size)
        if not run.weights_path.exists():
            run.write_weights(_train_run(run, cfg, setup.train_images), manifest)
        write_run_report(run, setup.train_images, setup.holdout_images, val_dataset)
        return TrainedModel(run.path)


def _select_levels(records: Sequence[Record], run: RunDirectory) -> Levels:
    """Return the levels of a run that has started training, or else measure them."""
    if manifest := run.read_trained_manifest():
        return get_levels(manifest)
    if levels := measure_levels(records):
        logger.info("Mapping sample values %g to %g to 8 bits", levels[0], levels[-1])
    return levels


def _check_scan_errors(scan: ImageScan, skip_bad: bool, description: str) -> None:
    """Raise on unreadable images, or log them if `skip_bad` is set and other images remain."""
    if not scan.errors:
        return
    listing = "".join(f"\n  {error}" for error in scan.errors)
    if not skip_bad or not scan.images:
        total_count = len(scan.images) + len(scan.errors)
        advice = "" if skip_bad else "; fix them, or skip them with `skip_bad`"
        raise InputError(
            f"{len(scan.errors)} of {total_count} {description} cannot be used{advice}:{listing}"
        )
    logger.warning("Skipping %d %s:%s", len(scan.errors), description, listing)


def _collect_classes(images: Sequence[SnapshotImage], data: str | Path) -> tuple[str, ...]:
    """Return the class names, and log the problems of the tags."""
    records = [image.record for image in images]
    classes = collect_class_names(records)
    if not 0 < len(classes) <= MAX_CLASSES:
        raise InputError(f"{data} has {len(classes)} classes; fit supports 1 to {MAX_CLASSES:,}")
    for problem in find_tag_problems(records):
        logger.warning("%s", escape_control_chars(problem))
    return classes


def _split_images(
    images: Sequence[SnapshotImage], run: RunDirectory, seed: int
) -> tuple[list[SnapshotImage], list[SnapshotImage]]:
    """Return the training images and the held-out images."""
    image_ids = {image.record.id for image in images}
    holdout_ids = run.read_previous_holdout_ids(image_ids) or select_holdout_ids(images, seed)
    train_images = [image for image in images if image.record.id not in holdout_ids]
    holdout_images = [image for image in images if image.record.id in holdout_ids]
    return train_images, holdout_images


def _check_val_images(
    records: Sequence[Record], train_images: Sequence[SnapshotImage], levels: Levels, skip_bad: bool
) -> list[Record]:
    """Return the readable validation images that lack a training image's bytes or pixels."""
    scan = scan_images(records, None, levels)
    _check_scan_errors(scan, skip_bad, "images of `val`")
    train_ids = {
        digest: image.record.id
        for image in train_images
        for digest in (image.digest, image.pixel_digest)
    }
    overlap = {
        image.record.id: f"{image.record.id} = {train_id}"
        for image in scan.images
        if (train_id := train_ids.get(image.digest) or train_ids.get(image.pixel_digest))
    }
    listing = format_items(list(overlap.values()), 3)
    if len(overlap) > _MAX_VAL_OVERLAP * len(scan.images):
        raise InputError(
            f"{len(overlap)} images of `val` are also training images "
            f"({listing}), so their scores would be misleading. Use disjoint "
            "images; for a dataset with splits, set `split` and `val_split`"
        )
    if overlap:
        logger.warning("Not scoring %d copies of training images: %s", len(overlap), listing)
    readable_ids = {image.record.id for image in scan.images} - overlap.keys()
    return [record for record in records if record.id in readable_ids]


def _train_run(
    run: RunDirectory, cfg: Config, train_images: Sequence[SnapshotImage]
) -> dict[str, Any]:
    """Train from the last checkpoint, if there is one, and return the final state dict."""
    run.read_loss_curves()  # A damaged file would otherwise fail at the end of the next epoch.
    set_training_options(cfg)
    checkpoint = find_last_checkpoint(run.training_directory)
    cfg.update(work_dir=str(run.training_directory))
    cfg.update(resume=bool(checkpoint), load_from=checkpoint or cfg.get("load_from"))
    for transform in cfg.train_pipeline:
        if transform["type"] == "ProposalLoader":
            _cache_proposals(train_images, Compose([cfg.train_pipeline[0], transform]))
    return train_model(cfg).unwrapped_model.state_dict()


def _cache_proposals(images: Sequence[SnapshotImage], pipeline: Compose) -> None:
    """Fill the proposal cache on all cores; the first epoch would compute proposals serially."""
    samples = map_in_threads(lambda image: pipeline(dict(img_path=image.working_path)), images)
    for _ in track_progress(samples, "Proposals", len(images)):
        pass
