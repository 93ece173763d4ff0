"""Writing of the output files of `mmwsl predict`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from mmwsl.images import read_image
from mmwsl.results.drawing import MAX_VISUALIZATION_SIDE, draw
from mmwsl.results.writers.coco import write_coco
from mmwsl.results.writers.csv_table import format_csv
from mmwsl.results.writers.file_names import UniqueStemAllocator, get_relative_file_name
from mmwsl.results.writers.masks import format_class_list, save_mask
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import get_predicted_tags
from mmwsl.structures.record import Record
from mmwsl.utils.fileio import hash_file
from mmwsl.utils.output_directory import OutputDirectory, open_output_directory
from mmwsl.utils.output_lock import OutputDirectoryError


def write_results(
    items: Iterable[tuple[Record, Prediction]],
    output_directory: str | Path,
    classes: Sequence[str],
    visualize: bool = True,
    *,
    command: str = "predict",
    records: Sequence[Record] = (),
    overwrite: bool = False,
) -> int:
    """Write `detections.json`, `tags.csv`, `classes.txt`, masks and visualizations.

    The files replace the results of a previous call with the same `command`, if all of its images
    are among `items`. After an error or an interruption, the previous results are kept. If there
    are none, the results of the completed images are written before the exception is re-raised.

    Args:
        items: Each image with its prediction. It is iterated once.
        output_directory: A new or empty directory, or one that a previous call wrote.
        classes: The class names.
        visualize: Whether to write a visualization of each image to `pictures/`.
        command: Identifies the command and the model.
        records: The images of `items`, if known, to reject a conflict before any is predicted.
        overwrite: Also replace the results of another command or of other images.

    Returns:
        The number of images.

    Raises:
        OutputDirectoryError: If the directory is locked, or writing would lose a file.
    """
    completed: dict[str, Prediction] = {}  # by file name; masks are dropped to save memory
    deferred_error = None
    with open_output_directory(output_directory, command, overwrite=overwrite) as directory:
        if records and directory.has_previous_results and not overwrite:
            directory.check_previous_inputs(_hash_readable_images(records))
        allocate_stem = UniqueStemAllocator()
        try:
            for record, prediction in items:
                directory.check_input_preserved(record.path)
                stem = allocate_stem(record.id)
                _write_image_files(directory, stem, record, prediction, visualize)
                # On a name collision, fall back to the absolute path, and then to the ID.
                name = get_relative_file_name(record)
                if name in completed:
                    name = Path(record.path).absolute().as_posix()
                if name in completed:
                    name = record.id
                directory.inputs |= _hash_readable_images([record])
                completed[name] = replace(prediction, mask=None)
        except BaseException as error:
            if (
                not completed
                or directory.has_previous_results
                or isinstance(error, OutputDirectoryError)
            ):
                raise
            deferred_error = error
        if any(prediction.boxes is not None for prediction in completed.values()):
            path = directory.prepare_path("detections.json")
            write_coco(path, list(completed.items()), classes, "Boxes predicted by an mmwsl model")
        directory.write_text("classes.txt", format_class_list(classes))
        directory.write_text("tags.csv", format_csv(_iter_tag_rows(completed, classes)))
    if deferred_error is not None:
        raise deferred_error
    return len(completed)


def _write_image_files(
    directory: OutputDirectory,
    stem: str,
    record: Record,
    prediction: Prediction,
    save_visualization: bool,
) -> None:
    """Stage one image's mask and visualization, and remove both if either fails."""
    paths = []
    try:
        if prediction.mask is not None:
            paths.append(directory.prepare_path(f"masks/{stem}.png"))
            save_mask(paths[-1], prediction.mask, len(prediction.classes))
        if save_visualization:
            paths.append(directory.prepare_path(f"pictures/{stem}.jpg"))
            image = read_image(
                record.path, MAX_VISUALIZATION_SIDE, levels=prediction.levels, strict=False
            )
            Image.fromarray(draw(image, prediction)).save(paths[-1], quality=90, subsampling=0)
    except BaseException:
        for path in paths:
            path.unlink(missing_ok=True)
        raise


def _hash_readable_images(records: Iterable[Record]) -> dict[str, str]:
    digests = {}
    for record in records:
        with suppress(OSError):  # Prediction reports the error.
            digests[record.id] = hash_file(record.path)
    return digests


def _iter_tag_rows(
    predictions: dict[str, Prediction], classes: Sequence[str]
) -> Iterator[list[str]]:
    """Yield the header of `tags.csv`, and then one row per image."""
    fixed_columns = ["image", "tags"]
    class_columns = [
        f"{name} (class)" if name.lower() in fixed_columns else name for name in classes
    ]
    yield fixed_columns + class_columns
    for file_name, prediction in predictions.items():
        tags = "|".join(classes[label] for label in get_predicted_tags(prediction))
        yield [file_name, tags, *(f"{probability:.6g}" for probability in prediction.tags)]
