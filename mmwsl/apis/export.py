"""Exporting a run's predictions as a labeled dataset, or as a VOC server submission."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmwsl.apis.predict import describe_run
from mmwsl.apis.trained_model import TrainedModel, load
from mmwsl.readers import read_dataset
from mmwsl.readers.voc import find_voc_directory
from mmwsl.results.writers.export import write_dataset
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import hash_file
from mmwsl.utils.text import format_items

_DEFAULT_VOC_YEAR = 2012


def export_labels(run: str | Path, format: str, out: str | Path, overwrite: bool = False) -> None:
    """Write pseudo-labels for the images that a run was fitted on, restricted to their tags.

    Args:
        run: The run directory.
        format: "coco", "voc", "yolo" or "mmseg".
        out: The output directory.
        overwrite: Replace the results of another command, run or set of images in `out`.

    Raises:
        InputError: If the run has no snapshot, or if any of its images has moved or changed.
    """
    run_directory = RunDirectory(run)
    if not run_directory.train_snapshot_path.exists():
        load(run)  # Raises a more specific error if `run` is not a finished run.
        raise InputError(f"{run} lists no training images to export; use `mmwsl predict`")
    model = TrainedModel(run_directory.path, cache=True)
    images = run_directory.read_images()
    _check_images_unchanged(images)
    # If a downscaled copy has been deleted, the original is decoded instead.
    images = [
        image if image.working_path.is_file() else replace(image, working_path=image.record.path)
        for image in images
    ]
    predictions = model.predict_images(images, limit_to_tags=True)
    command = f"export of {describe_run(run, out)}"
    write_dataset(
        predictions, Path(out), model.classes, format, command=command, overwrite=overwrite
    )


def export_voc_submission(
    run: str | Path,
    data: str | Path,
    split: str,
    year: int | None,
    out: str | Path,
    overwrite: bool = False,
) -> None:
    """Write the files that the VOC evaluation server accepts. The split's tags are not used.

    Args:
        run: The run directory, or "voc" for the shipped model.
        data: The VOC directory.
        split: The image list to predict, such as "test".
        year: The year of the challenge. With None, it is taken from a directory name such as
            `VOC2007`, and is otherwise 2012.
        out: The output directory.
        overwrite: Replace the results of another command, run or set of images in `out`.
    """
    images = [SnapshotImage(record, record.path) for record in read_dataset(data, split)]
    model = load(run)
    year_match = re.search(r"VOC(\d{4})$", str(find_voc_directory(Path(data).absolute())))
    year = year or (int(year_match[1]) if year_match else _DEFAULT_VOC_YEAR)
    predictions = model.predict_images(images)
    command = f"export of {describe_run(run, out)}"
    write_dataset(
        predictions,
        Path(out),
        model.classes,
        "voc-server",
        year=year,
        split=split,
        command=command,
        overwrite=overwrite,
    )


def _check_images_unchanged(images: Sequence[SnapshotImage]) -> None:
    if missing_paths := [image.record.path for image in images if not image.record.path.is_file()]:
        raise InputError(
            f"{len(missing_paths)} of the run's images have moved: {format_items(missing_paths)}. "
            "Run the same `mmwsl fit` on their new directory; it does not train again"
        )
    changed_paths = [
        image.record.path for image in images if hash_file(image.record.path) != image.digest
    ]
    if changed_paths:
        raise InputError(
            f"{len(changed_paths)} of the run's images have changed since it was fitted: "
            f"{format_items(changed_paths)}. Fit a new run, or use `mmwsl predict`"
        )
