"""The preparation of a run directory for training: its input size, config and manifest."""

import copy
import json
import logging
import multiprocessing
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import xxhash
from mmengine.config import Config

from mmwsl.apis.input_size import (
    get_input_size,
    has_small_objects,
    list_candidate_sizes,
    set_input_size,
    supports_automatic_size,
)
from mmwsl.apis.recipes import build_recipe_config, set_loading_options
from mmwsl.images.levels import Levels
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.manifest import build_manifest
from mmwsl.runs.snapshot import MAX_WORKING_SIDE, SnapshotImage

logger = logging.getLogger(__name__)

_SCHEDULE_KEYS = ("train_pipeline", "train_cfg", "optim_wrapper", "param_scheduler", "custom_hooks")
_MAX_UNTILED_RATIO = 1.25  # Of an image's long side to that of the largest training image.


@dataclass
class RunSetup:
    """Everything that defines a run, except its input size.

    Attributes:
        run: The locked run directory.
        recipe: The result of `mmwsl.apis.recipes.load_recipe`.
        classes: The class names in label order.
        train_images: The training images.
        holdout_images: The held-out images.
        levels: The conversion of images with more than 8 bits per channel.
        seed: The random seed.
        fitted_on: The data fingerprint and the recipe's name, for the manifest.
    """

    run: RunDirectory
    recipe: Config
    classes: Sequence[str]
    train_images: Sequence[SnapshotImage]
    holdout_images: Sequence[SnapshotImage]
    levels: Levels
    seed: int
    fitted_on: dict[str, Any]

    def prepare_run(self, size: int | None) -> tuple[Config, dict[str, Any]]:
        """Select the input size, and write the run's manifest, config and snapshots.

        A run that has started training keeps its size. For a new one, each candidate size is tried
        in ascending order until the objects are no longer small.

        Args:
            size: The long side of the input, or None to select it.

        Returns:
            The training config and the manifest.

        Raises:
            InputError: If the directory holds a different trained run.
        """
        if size is not None or not supports_automatic_size(self.recipe):
            return self._write_run(size)
        if stored := self.run.read_trained_manifest():
            size = get_input_size(stored["pipeline"])
        else:
            *smaller_sizes, size = list_candidate_sizes(self.recipe, self._list_image_sides())
            for candidate in smaller_sizes:
                logger.info("Measuring the objects at an input size of %d", candidate)
                cfg, _ = self._write_run(candidate)
                set_training_options(cfg)
                if not has_small_objects(cfg, len(self.train_images)):
                    size = candidate
                    break
            logger.info("Input size: %d pixels; `size` overrides it", size)
        return self._write_run(size)

    def _write_run(self, size: int | None) -> tuple[Config, dict[str, Any]]:
        """Write the files of the run at `size`, or with None at the recipe's size."""
        run, recipe, tiling = self.run, copy.deepcopy(self.recipe), None
        if size is not None:
            if size > (get_input_size(recipe.test_pipeline) or size):
                # The objects are small, so they would vanish if a larger image were downscaled.
                sides = self._list_image_sides()
                tiling = dict(
                    tile_side=statistics.median_high(sides),
                    max_image_side=round(_MAX_UNTILED_RATIO * max(sides)),
                )
            if size > MAX_WORKING_SIDE:
                self.train_images = _use_original_files(self.train_images)
                self.holdout_images = _use_original_files(self.holdout_images)
            set_input_size(recipe, size)
        dataset_cfg = dict(
            type="TaggedDataset", data_root=str(run.train_snapshot_path), images=str(run.path)
        )
        cfg = build_recipe_config(recipe, self.classes, dataset_cfg, len(self.train_images))
        cfg.update(work_dir=f"work_dirs/{run.path.name}", randomness=dict(seed=self.seed))
        fitted_on = self.fitted_on | dict(
            schedule=_hash_schedule(cfg), seed=self.seed, held_out=len(self.holdout_images)
        )
        if size is not None:  # The pipeline no longer shows a change of the recipe's size.
            fitted_on["recipe_size"] = get_input_size(self.recipe.test_pipeline)
        manifest = build_manifest(cfg, self.classes, fitted_on, self.levels, tiling)
        run.init_run(manifest)
        if self.levels is not None:
            set_loading_options(cfg, levels=self.levels)
        run.write_config(cfg)
        run.write_snapshots(self.train_images, self.holdout_images, self.classes)
        return cfg, manifest

    def _list_image_sides(self) -> list[int]:
        images = *self.train_images, *self.holdout_images
        return [max(image.size) for image in images if image.size]


def set_training_options(cfg: Config) -> None:
    """Set the options that apply when `fit` trains, and that the stored config omits.

    Args:
        cfg: The training config, which is modified.
    """
    set_loading_options(cfg, strict=False)
    cfg.log_level = "ERROR"
    # mmengine would set the caller's start method to "fork", which is no longer Python's default.
    cfg.merge_from_dict({"env_cfg.mp_cfg.mp_start_method": multiprocessing.get_start_method()})
    cfg.custom_hooks = [*cfg.get("custom_hooks", ()), dict(type="ProgressHook")]


def _use_original_files(images: Sequence[SnapshotImage]) -> list[SnapshotImage]:
    return [replace(image, working_path=image.record.path) for image in images]


def _hash_schedule(cfg: Config) -> str:
    """Hash the settings that affect training but are not stored in the manifest."""
    options = cfg.to_dict()
    schedule = [options.get(key) for key in _SCHEDULE_KEYS]
    return xxhash.xxh3_64_hexdigest(json.dumps(schedule).encode())
