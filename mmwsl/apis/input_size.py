"""The selection of a run's input size from its images and tags."""

import copy
import logging
import math
import statistics
import tempfile
from collections.abc import Sequence

import numpy as np
import torch
from mmengine.config import Config
from torchvision.ops import box_area

from mmwsl.apis.train import train_model
from mmwsl.ops.seed_boxes import extract_component_seeds
from mmwsl.utils.errors import InputError

logger = logging.getLogger(__name__)

MAX_SIZE = 4032
_MAX_AUTOMATIC_SIZE = 2016
_MIN_PATCH_COUNT = 16  # Along the long side of the input.
_MAX_UPSCALING = 1.5  # Beyond this, features describe the interpolation rather than the image.
_PILOT_IMAGE_COUNT, _PILOT_STEP_COUNT, _MAX_PILOT_EPOCHS = 200, 600, 20
_SMALL_OBJECT_SIDE = 5  # In patches: the square root of the area of a box.
_MIN_SMALL_FRACTION = 0.2  # Of the tags whose objects are small, for the size to be doubled.


def get_input_size(pipeline: Sequence[dict]) -> int | None:
    """Get the long side to which a pipeline resizes images.

    Args:
        pipeline: The configs of the transforms.

    Returns:
        The `long_side` of its `ResizeToGrid`, or None if it has no such transform.
    """
    return next((step["long_side"] for step in pipeline if step["type"] == "ResizeToGrid"), None)


def supports_automatic_size(recipe: Config) -> bool:
    """Check whether `fit` selects the input size of a recipe.

    Args:
        recipe: The result of `mmwsl.apis.recipes.load_recipe`.

    Returns:
        Whether it has a `ResizeToGrid`, and a `PriorTagHead` that a `StageHook` trains. Without the
            prior, class maps do not show the size of the objects.
    """
    tag_head = recipe.model.get("mask_head", {}).get("tag_head", {})
    return (
        tag_head.get("type") == "PriorTagHead"
        and _has_resize(recipe)
        and any(hook["type"] == "StageHook" for hook in recipe.get("custom_hooks", ()))
    )


def check_input_size(recipe: Config, size: int) -> None:
    """Check that a recipe can be trained at a given size.

    Args:
        recipe: The result of `mmwsl.apis.recipes.load_recipe`.
        size: The long side of the input, in pixels.

    Raises:
        InputError: If the recipe has no `ResizeToGrid`, or `size` is out of range.
    """
    if not _has_resize(recipe):
        raise InputError("`size` needs a recipe that resizes with ResizeToGrid, such as fast")
    if not (min_size := 4 * _get_patch_size(recipe)) <= size <= MAX_SIZE:
        raise InputError(f"`size` must be from {min_size} to {MAX_SIZE} pixels, not {size}")


def set_input_size(recipe: Config, size: int) -> None:
    """Set the input size of a recipe, and scale the resolution of mask refinement with it.

    Args:
        recipe: The result of `mmwsl.apis.recipes.load_recipe`, which is modified.
        size: The long side of the input, in pixels.
    """
    scale_factor = size / recipe.test_pipeline[_find_resize_index(recipe.test_pipeline)].long_side
    for pipeline in (recipe.train_pipeline, recipe.test_pipeline):
        pipeline[_find_resize_index(pipeline)]["long_side"] = size
    if scale_factor > 1 and "edge_side" in (mask_head := recipe.model.get("mask_head", {})):
        mask_head.edge_side = round(mask_head.edge_side * scale_factor)


def list_candidate_sizes(recipe: Config, image_sides: Sequence[int]) -> list[int]:
    """List the sizes that `fit` may select: the initial one, and its multiples by 2 and 4.

    Args:
        recipe: The result of `mmwsl.apis.recipes.load_recipe`, with a `ResizeToGrid`.
        image_sides: The long side of each training image.

    Returns:
        The sizes in ascending order. None enlarges the median image by more than half, unless the
            input would otherwise be under 16 patches long.
    """
    patch_size = _get_patch_size(recipe)
    max_upscaled_side = _MAX_UPSCALING * statistics.median(image_sides)
    max_size = max(_MIN_PATCH_COUNT, math.ceil(max_upscaled_side / patch_size)) * patch_size
    sizes = [min(get_input_size(recipe.test_pipeline) or max_size, max_size)]
    while 2 * sizes[-1] <= min(max_upscaled_side, _MAX_AUTOMATIC_SIZE):
        sizes.append(2 * sizes[-1])
    return sizes


def has_small_objects(cfg: Config, image_count: int) -> bool:
    """Train the class maps on a sample of the images, and measure the objects in them.

    Args:
        cfg: The training config of a `MaskSeededDetector`, whose first stage trains the tag head.
        image_count: The number of images in its training dataset.

    Returns:
        Whether, for a fifth of the tags or more, the median instance is under 5 patches wide.
    """
    cfg, sample_count = copy.deepcopy(cfg), min(image_count, _PILOT_IMAGE_COUNT)
    dataset = cfg.train_dataloader.dataset
    dataset.indices = np.linspace(0, image_count - 1, sample_count).astype(int).tolist()
    dataset.pipeline = [step for step in dataset.pipeline if step["type"] != "ProposalLoader"]
    hook = next(hook for hook in cfg.custom_hooks if hook["type"] == "StageHook")
    cfg.train_cfg.max_epochs = min(math.ceil(_PILOT_STEP_COUNT / sample_count), _MAX_PILOT_EPOCHS)
    hook.stages = [dict(hook.stages[0], epochs=cfg.train_cfg.max_epochs)]
    cfg.optim_wrapper.accumulative_counts = 1
    cfg.default_hooks.checkpoint = None
    with tempfile.TemporaryDirectory() as cfg.work_dir:
        runner = train_model(cfg)
    model, sides = runner.unwrapped_model.eval(), []
    for batch in runner.train_dataloader:
        batch = model.data_preprocessor(batch)
        features = model.extract_feat(batch["inputs"])
        for index, sample in enumerate(batch["data_samples"]):
            image_features = [level[index, None] for level in features]
            _, pseudo_mask = model.masks.compute_pseudo_mask(image_features, sample)
            sides += _measure_instance_sides(pseudo_mask)
    small_fraction = np.less(sides, _SMALL_OBJECT_SIDE).mean() if sides else 0
    logger.info("%.0f%% of the tags are on small objects at this size", 100 * small_fraction)
    return bool(small_fraction >= _MIN_SMALL_FRACTION)


def _measure_instance_sides(probabilities: torch.Tensor) -> list[float]:
    """Return each class's median instance side in patches, from a (P + 1, 2h, 2w) pseudo-mask."""
    seeds = extract_component_seeds(probabilities.max(dim=0).indices, 0.5, split_instances=True)
    sides = box_area(seeds.boxes).sqrt() / 2
    return [float(sides[seeds.labels == label].median()) for label in seeds.labels.unique()]


def _has_resize(recipe: Config) -> bool:
    return all(map(get_input_size, (recipe.train_pipeline, recipe.test_pipeline)))


def _find_resize_index(pipeline: Sequence[dict]) -> int:
    return [step["type"] for step in pipeline].index("ResizeToGrid")


def _get_patch_size(recipe: Config) -> int:
    return recipe.test_pipeline[_find_resize_index(recipe.test_pipeline)]["cell"]
