"""Adapting a config to a user's classes and dataset size."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmwsl.apis.config import get_model_task, load_config
from mmwsl.images.levels import Levels, check_levels
from mmwsl.registry import check_module_types
from mmwsl.utils.constants import RECIPES
from mmwsl.utils.errors import InputError

CONFIG_DIRECTORY = Path(__file__).parents[1] / ".mim/configs"
_MAX_ASPECT_RATIO = 10
NO_PRIOR_RECIPE = CONFIG_DIRECTORY / "fast/fast_vit-s_no-prior_voc07.py"
_REFERENCE_IMAGE_COUNT = 2500  # The number of images for which a config's schedule is unchanged.
_LOADING_TRANSFORMS = ("LoadImageFromFile", "KeepOriginal", "LoadAnnotations", "LoadPhoto")


def load_recipe(recipe: str | Path) -> Config:
    """Load and check a recipe. This needs no data, so `fit` does it first.

    Args:
        recipe: The name of a shipped recipe, or the path of a config file.

    Returns:
        The config. Its `train_pipeline` and `test_pipeline` load images with `LoadPhoto`.

    Raises:
        InputError: If the recipe is unknown, lacks a dataloader, uses a proposal store, or names a
            type that a run may not contain.
    """
    if recipe not in RECIPES and not str(recipe).endswith(".py"):
        raise InputError(
            f"there is no recipe {recipe!r}: choose {', '.join(RECIPES)} or a config file"
        )
    cfg = load_config(CONFIG_DIRECTORY / RECIPES[str(recipe)] if recipe in RECIPES else recipe)
    if not all(cfg.get(f"{stage}_dataloader") for stage in ("train", "test")):
        raise InputError(
            f"{recipe} is not a recipe: it needs a train_dataloader and a test_dataloader. The "
            "config.py of a run is for tools/train.py"
        )
    for stage in ("train", "test"):
        cfg[f"{stage}_pipeline"] = _adapt_pipeline(cfg[f"{stage}_dataloader"].dataset.pipeline)
    check_module_types([cfg.model, cfg.test_pipeline])
    return cfg


def get_recipe_levels(cfg: Config) -> Levels:
    """Get the `levels` that a recipe sets on the `LoadPhoto` of its training dataset.

    Args:
        cfg: The result of `load_recipe`.

    Returns:
        The levels, or None if `fit` is to measure them.
    """
    pipeline = cfg.train_dataloader.dataset.pipeline
    levels = next((t.get("levels") for t in pipeline if t["type"] == "LoadPhoto"), None)
    check_levels(levels)
    return levels


def set_loading_options(cfg: Config, **options: Any) -> None:
    """Set arguments of the `LoadPhoto` that loads the training images.

    Args:
        cfg: The result of `build_recipe_config`, which is modified.
        **options: The arguments.
    """
    for pipeline in (cfg.train_pipeline, cfg.train_dataloader.dataset.pipeline):
        pipeline[0].update(options)


def build_recipe_config(
    recipe: str | Path | Config, classes: Sequence[str], dataset_cfg: dict, image_count: int
) -> Config:
    """Build a config that trains a recipe on a dataset, without validation or test loops.

    Args:
        recipe: The argument of `load_recipe`, or its result, which is modified.
        classes: The class names in label order, without the background.
        dataset_cfg: The config of the training dataset, without its classes and pipeline.
        image_count: The number of training images, to which the schedule is scaled.

    Returns:
        The config.

    Raises:
        InputError: If `load_recipe` rejects the recipe.
    """
    cfg = recipe if isinstance(recipe, Config) else load_recipe(recipe)
    is_segmentor = get_model_task(cfg.model) == "segmentation"
    if is_segmentor:
        cfg.model.decode_head.num_classes = len(classes) + 1  # mmseg counts the background.
    else:
        cfg.model.roi_head.num_classes = len(classes)

    for suffix in ("dataloader", "evaluator", "cfg"):
        cfg[f"val_{suffix}"] = cfg[f"test_{suffix}"] = None
    for key in ("tta_model", "tta_pipeline"):
        cfg.pop(key, None)
    cfg.train_dataloader.dataset = dict(
        dataset_cfg,
        segmentation=is_segmentor,
        metainfo=dict(classes=tuple(classes)),
        pipeline=cfg.train_pipeline,
    )
    # On macOS and Windows, worker processes would execute the calling script again.
    cfg.train_dataloader.update(num_workers=0, persistent_workers=False)
    _scale_schedule(cfg, image_count)
    return cfg


def _adapt_pipeline(pipeline: Sequence[dict]) -> list[dict]:
    """Replace a pipeline's loading transforms with `LoadPhoto`."""
    transforms = [t for t in pipeline if t["type"] not in _LOADING_TRANSFORMS]
    if any(transform.get("store") for transform in transforms):
        raise InputError(
            "a recipe cannot use a proposal store: the store would have no proposals for new images"
        )
    # With `keep_ratio`, the short side of an elongated image could shrink below the few feature-map
    # locations that a network needs.
    keeps_ratio = any(transform.get("keep_ratio") for transform in transforms)
    max_aspect = _MAX_ASPECT_RATIO if keeps_ratio else None
    return [dict(type="LoadPhoto", max_aspect=max_aspect), *transforms]


def _scale_schedule(cfg: Config, image_count: int) -> None:
    """Scale the epochs so that the number of optimizer steps grows sublinearly with `image_count`.

    A small dataset needs more epochs, but fewer steps than a large one. A staged config also
    accumulates fewer images per step, which is cheaper than adding epochs. Both follow a square
    root: from about 200 images upward, single-image steps give worse masks.
    """
    hooks: list[Any] = [hook for hook in cfg.get("custom_hooks", ()) if hook.type == "StageHook"]
    stages = [stage for hook in hooks for stage in hook.stages]
    step_ratio = (
        image_count / _REFERENCE_IMAGE_COUNT
    )  # Steps per epoch, relative to the tuned schedule.
    if stages and step_ratio < 1:
        tuned_count = cfg.optim_wrapper.get("accumulative_counts", 1)
        cfg.optim_wrapper.accumulative_counts = math.ceil(tuned_count * math.sqrt(step_ratio))
        step_ratio *= tuned_count / cfg.optim_wrapper.accumulative_counts

    def scale_epochs(epochs: int) -> int:
        return max(1, round(epochs / math.sqrt(step_ratio)))

    for stage in stages:
        stage.epochs = scale_epochs(stage.epochs)
    stage_epochs = sum(stage.epochs for stage in stages)
    cfg.train_cfg.max_epochs = stage_epochs or scale_epochs(cfg.train_cfg.max_epochs)
    for scheduler in cfg.get("param_scheduler") or ():
        if "milestones" in scheduler:
            scheduler.milestones = [scale_epochs(epoch) for epoch in scheduler.milestones]
