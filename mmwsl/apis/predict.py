"""Batch prediction from image files to an output directory."""

import os
from pathlib import Path

import xxhash

from mmwsl.apis.trained_model import load
from mmwsl.results.writers.predictions import write_results
from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.structures.record import Record


def predict_files(
    run: str | Path,
    records: list[Record],
    out: str | Path,
    visualize: bool = True,
    overwrite: bool = False,
) -> dict[Record, str]:
    """Predict tags, boxes and masks for images, and write them to a directory.

    Args:
        run: The run directory, or "voc" for the shipped model.
        records: The images.
        out: The output directory.
        visualize: Also write a visualization of each prediction.
        overwrite: Replace the results of another command, run or set of images in `out`.

    Returns:
        An error message for each image that was skipped because it could not be read.

    Raises:
        InputError: If no image can be read, or if writing to `out` would lose a file.
    """
    model = load(run)
    images = [SnapshotImage(record, record.path) for record in records]
    failures: dict[Record, str] = {}
    predictions = model.predict_images(images, failures)
    write_results(
        predictions,
        Path(out),
        model.classes,
        visualize=visualize,
        command=f"predict with {describe_run(run, out)}",
        records=records,
        overwrite=overwrite,
    )
    return failures


def describe_run(run: str | Path, out: str | Path) -> str:
    """Identify a run in the manifest of an output directory, without disclosing its path.

    Args:
        run: The run directory, or "voc" for the shipped model.
        out: The output directory.

    Returns:
        The run's name and a hash of its path relative to `out`, so both can be moved together.
    """
    if not os.path.isdir(run):
        return str(run)
    path = Path(run).resolve()
    relative_path = os.path.relpath(path, Path(out).resolve())
    return f"{path.name} #{xxhash.xxh32_hexdigest(os.fsencode(relative_path))}"
