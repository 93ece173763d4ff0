"""Export of pseudo-labeled datasets, and of submissions to the PASCAL VOC evaluation server."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mmwsl.results.writers.csv_table import format_csv
from mmwsl.results.writers.dataset_formats import (
    PROVENANCE,
    BaseWriter,
    CocoWriter,
    MmsegWriter,
    VocServerWriter,
    VocWriter,
    YoloWriter,
)
from mmwsl.results.writers.file_names import (
    UniqueStemAllocator,
    get_relative_file_name,
    is_outside_dataset,
)
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import get_tag_indices, select_pseudo_labels
from mmwsl.structures.record import Record
from mmwsl.utils.constants import EXPORT_FORMATS
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import hash_file
from mmwsl.utils.output_directory import open_output_directory
from mmwsl.utils.text import format_items

_DATASET_WRITERS: dict[str, type[BaseWriter]] = dict(
    coco=CocoWriter, voc=VocWriter, yolo=YoloWriter, mmseg=MmsegWriter
)


def write_dataset(
    items: Iterable[tuple[Record, Prediction]],
    output_directory: str | Path,
    classes: Sequence[str],
    format: str,
    *,
    year: int = 2012,
    split: str = "test",
    command: str = "export",
    overwrite: bool = False,
) -> int:
    """Export predictions in one format. If an error occurs, nothing is written.

    The dataset formats keep only the pseudo-labels of each image's ground-truth tags.
    `voc-server` keeps all predictions.

    Args:
        items: Each image with its prediction. It is iterated once.
        output_directory: A new or empty directory, or one that a previous call wrote.
        classes: The class names.
        format: One of `coco`, `voc`, `yolo`, `mmseg` and `voc-server`.
        year: The year of the VOC challenge. Only `voc-server` uses it.
        split: The VOC split, such as `test` for boxes or `Segmentation/test` for masks. Only
            `voc-server` uses it.
        command: Identifies the command and the model, in addition to the format.
        overwrite: Also replace the results of another command, format or set of images.

    Returns:
        The number of images.

    Raises:
        InputError: If `format` is unknown or does not support the predictions, `items` is empty,
            or the directory cannot be written without losing a file.
    """
    if format not in EXPORT_FORMATS:
        raise InputError(f"unknown `format` {format}; choose from {format_items(EXPORT_FORMATS)}")
    is_dataset = format in _DATASET_WRITERS
    allocate_stem = UniqueStemAllocator(flat=True)
    sources: dict[str, Record] = {}
    tags_without_box = []
    command += f" as {format}" if is_dataset else f" as {format} {year} {split}"
    with open_output_directory(output_directory, command, overwrite=overwrite) as directory:
        if is_dataset:
            writer = _DATASET_WRITERS[format](directory, classes)
        else:
            writer = VocServerWriter(directory, classes, year, split)
        for record, prediction in items:
            directory.check_input_preserved(record.path)
            _check_required_output(prediction, format, writer.required_output)
            name = record.path.name if is_outside_dataset(record) else record.id
            stem = allocate_stem(name.removesuffix(record.path.suffix))
            if is_dataset:
                tags = get_tag_indices(record, classes)
                if format in ("coco", "yolo"):  # These formats store no masks.
                    prediction = replace(prediction, mask=None)
                prediction = select_pseudo_labels(prediction, tags)
                if writer.required_output == "boxes" and prediction.labels is not None:
                    missing_tags = sorted(set(tags) - set(prediction.labels.tolist()))
                    tags_without_box += [f"{classes[tag]} in {stem}" for tag in missing_tags]
            writer.add_sample(stem, record.path, prediction)
            sources[stem] = record
            directory.inputs[stem] = hash_file(record.path)
        if not sources:
            raise InputError("there are no images to export")
        writer.write_summary_files()
        readme_lines = [PROVENANCE, writer.layout_description]
        if is_dataset:
            directory.write_text("sources.csv", _format_sources(sources))
            readme_lines.append("An image has labels only of the classes that it was tagged with.")
            readme_lines.append("sources.csv has each image's path in the source dataset.")
        if tags_without_box:
            listed_tags = ", ".join(tags_without_box)
            readme_lines.append(f"Tags for which the model found no box: {listed_tags}.")
        directory.write_text("README.txt", "\n".join(readme_lines) + "\n")
    return len(sources)


def _format_sources(sources: dict[str, Record]) -> str:
    """Format `sources.csv`. Images outside the dataset are relative to their common directory."""
    names = {stem: get_relative_file_name(record) for stem, record in sources.items()}
    if outside_paths := {
        stem: Path(os.path.abspath(record.path))
        for stem, record in sources.items()
        if is_outside_dataset(record)
    }:
        root = Path(os.path.commonpath([path.parent for path in outside_paths.values()]))
        for stem, path in outside_paths.items():
            names[stem] = path.relative_to(root if root.name else path.parent).as_posix()
    return format_csv([("name", "source"), *names.items()])


def _check_required_output(prediction: Prediction, format: str, required_output: str) -> None:
    """Raise an `InputError` that lists the usable formats if the prediction lacks the output."""
    has_output = dict(boxes=prediction.boxes is not None, masks=prediction.mask is not None)
    if has_output[required_output]:
        return
    usable_formats = [
        name for name, writer in _DATASET_WRITERS.items() if has_output[writer.required_output]
    ]
    hint = f"; it can export {format_items(usable_formats)}" if usable_formats else ""
    raise InputError(
        f"the {format} export needs {required_output}, but the model predicts none{hint}"
    )
