"""Scoring a trained run, and writing its report."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

import numpy as np

from mmwsl.apis.trained_model import TrainedModel
from mmwsl.datasets import BaseTagDataset
from mmwsl.evaluation.functional.localization import (
    LocalizationCheck,
    describe_localization_problem,
)
from mmwsl.evaluation.functional.per_class_scores import compute_class_scores
from mmwsl.images.resize import compute_limited_size, resize_mask
from mmwsl.results.report.gallery import CARD_SIDE
from mmwsl.results.report.html import write_report
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.record import Record
from mmwsl.utils.fileio import write_json
from mmwsl.utils.text import escape_control_chars

logger = logging.getLogger(__name__)

_MAX_SAMPLED_IMAGES = 1000  # Training images that are searched for the gallery and label errors.


class RecordDataset(BaseTagDataset):
    """Records that are already read, as ground truth for `compute_class_scores`.

    Args:
        records: The images, with their tags and any boxes.
        classes: The class names in label order.
        mask_directory: The directory of the ground-truth masks, if there is one.
    """

    def __init__(
        self, records: list[Record], classes: Sequence[str], mask_directory: Path | None = None
    ) -> None:
        self._records, self.mask_directory = records, mask_directory
        super().__init__(metainfo=dict(classes=classes), test_mode=True)

    def read_records(self) -> list[Record]:
        """Return the records.

        Returns:
            One record per image.
        """
        return self._records


def write_run_report(
    run: RunDirectory,
    train_images: Sequence[SnapshotImage],
    holdout_images: Sequence[SnapshotImage],
    val_dataset: BaseTagDataset | None,
) -> None:
    """Score a run, and write its `scores.json` and `report.html`.

    An image that cannot be read is logged and skipped.

    Args:
        run: A run that has finished training.
        train_images: The training images. Up to 1,000 are sampled for the report.
        holdout_images: The held-out images, whose tags are scored if `val_dataset` is None.
        val_dataset: A dataset in test mode, whose tags, boxes and masks are scored.
    """
    model = TrainedModel(run.path, cache=True)
    failures: dict[Record, str] = {}
    indices = np.random.default_rng(0).permutation(len(train_images))[:_MAX_SAMPLED_IMAGES]
    sampled_images = [train_images[index] for index in sorted(indices)]
    holdout_predictions = list(_predict_previews(model, holdout_images, failures))

    scored_images, scores = holdout_images, {}
    if val_dataset is not None:
        scored_images = [
            SnapshotImage(record, record.path) for record in val_dataset.list_image_records()
        ]
        scores = compute_class_scores(model.predict_images(scored_images, failures), val_dataset)
    elif any(image.record.instances for image in holdout_images):
        ground_truth = RecordDataset([image.record for image in holdout_images], model.classes)
        scores = compute_class_scores(holdout_predictions, ground_truth)
    write_json(run.scores_path, scores)

    subset_name = "held-out" if holdout_images else "validation"
    preview_count = len(holdout_images) + len(sampled_images)
    summary = {
        "Recipe": run.read_manifest()["fitted_on"]["recipe"],
        "Trained on": f"the tags of {len(train_images):,} images",
        "Scored on": f"{len(scored_images) - len(failures):,} {subset_name} images",
        "Gallery and suspected label errors": f"from {preview_count:,} images",
    }
    check, previews = LocalizationCheck(model.classes), []
    for record, prediction in chain(
        holdout_predictions, _predict_previews(model, sampled_images, failures)
    ):
        check.add_image(record, prediction)
        previews.append((record, replace(prediction, foreground=None)))
    write_report(
        run.report_path,
        previews,
        model.classes,
        title=run.path.name,
        summary=summary,
        curves=run.read_loss_curves(),
        scores={f"{title}, {subset_name} images": values for title, values in scores.items()},
        held_out_ids={image.record.id for image in holdout_images},
        localization_problems=_record_localization(run, check),
    )
    for error in failures.values():
        logger.warning("Not scored: %s", error)


def _record_localization(run: RunDirectory, check: LocalizationCheck) -> dict[str, str]:
    """Write `localization.json`, and log and return the problem of each class that has one."""
    content, problems = {}, {}
    for name, statistics in check.compute_statistics().items():
        if problem := describe_localization_problem(statistics):
            problems[name] = problem
            logger.warning("%s is probably not localized: %s", escape_control_chars(name), problem)
        values = {key: value for key, value in asdict(statistics).items() if math.isfinite(value)}
        content[name] = dict(values, problem=problem)
    write_json(run.localization_path, content)
    return problems


def _predict_previews(
    model: TrainedModel, images: Sequence[SnapshotImage], failures: dict[Record, str]
) -> Iterator[tuple[Record, Prediction]]:
    """Predict in the coordinates of the working files, with masks at the gallery's resolution."""
    working_images = [
        replace(image, record=replace(image.record, path=image.working_path), size=None)
        for image in images
    ]
    for record, prediction in model.predict_images(working_images, failures):
        size = compute_limited_size(prediction.size, CARD_SIDE)
        mask = None if prediction.mask is None else resize_mask(prediction.mask, size)
        yield record, replace(prediction, mask=mask)
