"""Loading a trained run, and inference with it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import MODELS, DefaultScope
from safetensors import SafetensorError
from safetensors.torch import load_file

from mmwsl.apis.config import get_model_task
from mmwsl.apis.input_size import get_input_size
from mmwsl.apis.tiled_prediction import predict_in_tiles
from mmwsl.images.io import read_downscaled_image, read_image
from mmwsl.images.resize import limit_long_side, resize_mask
from mmwsl.models.utils.data_samples import get_predicted_mask
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.manifest import get_levels
from mmwsl.runs.snapshot import MAX_WORKING_SIDE, SnapshotImage
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import get_tag_indices
from mmwsl.structures.record import Record
from mmwsl.utils.constants import SHIPPED_DIRECTORY
from mmwsl.utils.errors import InputError
from mmwsl.utils.parallel import map_in_threads
from mmwsl.utils.progress import track_progress

# A limit on classes x pixels. mmseg holds several score tensors of that size at a time.
_MAX_PIXEL_SCORES = 4 * 10**7


def load(run: str | Path) -> "TrainedModel":
    """Load a trained model. No code from the run directory is executed.

    Args:
        run: A directory that `fit` wrote, or "voc" for the shipped model of VOC's 20 classes. A
            run in a directory named `voc` takes precedence over the shipped model.

    Returns:
        The model, in evaluation mode.

    Raises:
        InputError: If `run` is not a run, is damaged, or has not finished training.
    """
    is_shipped = run == "voc" and not RunDirectory(run).manifest_path.exists()
    return TrainedModel(SHIPPED_DIRECTORY / "voc" if is_shipped else Path(run))


class TrainedModel:
    """A trained model with its classes and inference pipeline.

    Args:
        directory: The run directory.
        cache: Use the feature cache. It saves time on the images that the run was fitted on.

    Attributes:
        directory: The run directory.
        classes: The class names in label order, without the background.
        levels: The conversion of files with more than 8 bits per channel, for `read_image`.
        model: The MMDetection or MMSegmentation model.
    """

    def __init__(self, directory: Path, cache: bool = False) -> None:
        run = RunDirectory(directory)
        manifest = ConfigDict(run.read_manifest())
        if not run.weights_path.is_file():
            raise InputError(
                f"{directory} has not finished training: run the same `mmwsl fit` again to resume"
            )
        self.directory, self.classes = directory, tuple(manifest.classes)
        self.levels = get_levels(manifest)
        self._tiling = manifest.get("tiling")
        try:
            self._max_side = max(MAX_WORKING_SIDE, get_input_size(manifest.pipeline) or 0)
            if get_model_task(manifest.model) == "segmentation":
                max_pixels = _MAX_PIXEL_SCORES // len(self.classes)
                self._max_side = min(self._max_side, math.isqrt(max_pixels))
            if not cache:
                manifest.model.backbone.pop("cache_gb", None)
            with DefaultScope.overwrite_default_scope(manifest.scope):
                self._pipeline = Compose(manifest.pipeline)
                self.model = MODELS.build(manifest.model)
        except (AttributeError, KeyError, TypeError, ZeroDivisionError) as error:
            raise InputError(f"{run.manifest_path} describes no valid model: {error}") from error
        try:
            self.model.load_state_dict(load_file(run.weights_path))
        except (SafetensorError, RuntimeError) as error:
            raise InputError(f"{run.weights_path} is damaged, or belongs to another run") from error
        self.model.to(get_device()).eval()

    def predict(self, image: str | Path | np.ndarray) -> Prediction:
        """Predict the tags, boxes and mask of one image.

        Args:
            image: An image file, or a uint8 array: (H, W) grayscale, (H, W, 3) RGB or (H, W, 4)
                RGBA.

        Returns:
            The prediction, in the pixel coordinates of `image`. Its boxes or its mask is None if
            the model does not predict that output.

        Raises:
            InputError: If the image cannot be read.
        """
        return self._prepare_prediction(image)()

    def predict_images(
        self,
        images: Sequence[SnapshotImage],
        failures: dict[Record, str] | None = None,
        limit_to_tags: bool = False,
    ) -> Iterator[tuple[Record, Prediction]]:
        """Predict many images, which are decoded and preprocessed on background threads.

        Args:
            images: The images. Each is read from its `working_path`, and its prediction is scaled
                to its `size` if that is set.
            failures: If given, each unreadable image is skipped, and its error message is added to
                this dictionary.
            limit_to_tags: Restrict each mask to the classes that its record is tagged with.

        Yields:
            The record and the prediction of each readable image, in input order.

        Raises:
            InputError: If an image cannot be read and `failures` is None, or if none can be read.
        """

        def load_inputs(image: SnapshotImage) -> Callable[[], Prediction] | InputError:
            known_tags = None
            if limit_to_tags:
                tag_indices = get_tag_indices(image.record, self.classes)
                known_tags = np.isin(range(len(self.classes)), tag_indices)
            try:
                # An image with a digest was checked when the run was fitted.
                return self._prepare_prediction(
                    image.working_path, image.size, known_tags, strict=not image.digest
                )
            except (InputError, OSError) as error:
                return InputError(str(error))

        results = map_in_threads(load_inputs, images)
        progress = track_progress(results, "Predicting", len(images))
        for image, predict in zip(images, progress, strict=True):
            if not isinstance(predict, InputError):
                yield image.record, predict()
            elif failures is None:
                raise predict
            else:
                failures[image.record] = str(predict)
        if images and failures and all(image.record in failures for image in images):
            listing = "".join(f"\n  {failures[image.record]}" for image in images[:10])
            raise InputError(f"no image can be read:{listing}")

    def _prepare_prediction(
        self,
        source: str | Path | np.ndarray,
        size: tuple[int, int] | None = None,
        known_tags: np.ndarray | None = None,
        strict: bool = True,
    ) -> Callable[[], Prediction]:
        """Read and preprocess an image, and return a function that runs the model on it."""

        def preprocess_image(image: np.ndarray) -> dict:
            image = limit_long_side(image, self._max_side)
            data = self._pipeline(dict(img_path=None, original_rgb=image))
            if known_tags is not None:
                data["data_samples"].set_metainfo(dict(known_tags=known_tags))
            return data

        def predict_tile(tile: np.ndarray) -> Prediction:
            return self._run_model(preprocess_image(tile), (tile.shape[1], tile.shape[0]))

        options: dict[str, Any] = dict(levels=self.levels, strict=strict)
        image, source_size = read_downscaled_image(source, self._max_side, **options)
        if self._tiling and max(source_size) > self._tiling["max_image_side"]:
            image = read_image(source, **options)
            return partial(predict_in_tiles, predict_tile, image, self._tiling["tile_side"])
        return partial(self._run_model, preprocess_image(image), size or source_size)

    @torch.no_grad()
    def _run_model(self, data: dict, size: tuple[int, int]) -> Prediction:
        """Predict one preprocessed image, and scale the result to `size` (width, height)."""
        (sample,) = self.model.test_step(pseudo_collate([data]))
        fields: dict[str, Any] = {}
        if "pred_instances" in sample:
            instances = sample.pred_instances.cpu().numpy()
            scale_factor = np.tile(np.divide(size, sample.ori_shape[::-1]), 2)
            boxes = (instances.bboxes * scale_factor).clip(0, (*size, *size)).astype(np.float32)
            fields.update(boxes=boxes, scores=instances.scores, labels=instances.labels)
        if "pred_sem_seg" in sample:
            mask = get_predicted_mask(sample.pred_sem_seg).cpu().numpy()
            mask = mask.astype(np.min_scalar_type(len(self.classes)))
            fields.update(mask=resize_mask(mask, size))
        if "pred_foreground" in sample:
            fields.update(foreground=sample.pred_foreground.cpu().numpy())
        tags = sample.pred_tags if "pred_tags" in sample else sample.pred_instances.tags
        return Prediction(self.classes, size, tags.cpu().numpy(), levels=self.levels, **fields)
